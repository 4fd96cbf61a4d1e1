"""The findings about populations and shifts."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from divcore.estimate.record import AT_RANK, COMPLIERS, EVERYONE, MODEL_FREE, SHIFTED
from divcore.queries.selected import MOST_BEYOND
from divcore.tables import display, population_text, text
from divcore.tables.display import ANSWER, CAUTION, DETAIL, with_interval
from divcore.tables.files import select
from divcore.tables.population_text import POPULATION, QUESTION

MAX_FINDINGS = 6
LEAST_GAP = 0.02  # in the far tails a band from reweighted rows is too narrow to go by

Sentences = Iterator[tuple[str, str]]


class PopulationFindings:
    """Of one data set, from the method that leads in `effects`."""

    def __init__(self, tables: Mapping[str, pd.DataFrame], effects: pd.DataFrame) -> None:
        self.dataset, self.method, self.tables = effects["dataset"].iloc[0], effects["method"].iloc[0], tables
        self.effects = population_text.at_asked_levels(self._rows("population_effects"), effects)

    def compliers(self) -> Sentences:
        yield from self._each(select(self.effects, population=COMPLIERS, group=EVERYONE, method=self.method))

    def others(self) -> Sentences:
        if len(rows := select(self.effects, method=self.method)):
            opening = (rows["population"] == COMPLIERS) & (rows["group"] == EVERYONE)
            yield from self._each(rows[~opening & (rows["population"] != AT_RANK)])
            ranks = select(rows, population=AT_RANK, estimand="ate", group=EVERYONE).sort_values("rank")
            for _, part in list(ranks.groupby(display.CONTRAST, sort=False))[:MAX_FINDINGS]:
                yield from _ranks(part)

    def unanswered(self) -> Sentences:
        for _, row in self._rows("unanswered", method=self.method).head(MAX_FINDINGS).iterrows():
            yield CAUTION, population_text.unanswered(row)

    def tests(self, row: Any, **population: str) -> Sentences:
        """Dominance is left to the report's list of tests."""
        same = {name: row[name] for name in ("method", *display.CONTRAST[1:])} | population
        for _, test in self._rows("tests", test=["no_effect", "constant_effect"], **same).iterrows():
            yield DETAIL, population_text.test_sentence(test)

    def _rows(self, name: str, **values: Any) -> pd.DataFrame:
        return select(self.tables.get(name, pd.DataFrame()), dataset=self.dataset, **values)

    def _each(self, rows: pd.DataFrame) -> Sentences:
        for _, part in list(rows.groupby(QUESTION, sort=False))[:MAX_FINDINGS] if len(rows) else ():
            lead, own = select(part, estimand="ate").iloc[0], part.iloc[0][POPULATION].to_dict()
            subject = f"For {population_text.who(lead)}{display.in_group(lead.group)}"
            change = f"changes the mean of {lead.outcome} by {with_interval(lead)}"
            yield ANSWER, f"{subject}, {population_text.move(lead)} {change}."
            shares = self._rows("populations", method=self.method, group=lead.group, quantity="share", **own)
            for share in shares["estimate"] if len(shares) else ():
                whom = ": those whose treatment the instrument changes" * (lead.population == COMPLIERS)
                yield DETAIL, f"They are {_share(share)} of units{whom}."
            if lead.population == COMPLIERS:
                yield from self._model_free(lead)
            yield from display.quantile_sentences(part, lead)
            yield from self.tests(lead, **own)
            if lead.population == SHIFTED:
                share = population_text.beyond_reach(lead, self._rows("populations"))
                sentence = f"The shift leaves {_share(share)} of them beyond the instrument's reach"
                yield CAUTION if share > MOST_BEYOND else DETAIL, f"{sentence}, where the model extrapolates."

    def _model_free(self, lead: Any) -> Sentences:
        same = {name: lead[name] for name in QUESTION}
        for _, row in select(self.effects, method=MODEL_FREE, estimand="ate", **same).iterrows():
            method = text.method_title(lead.method)
            yield (
                DETAIL,
                (
                    "The data identify their effects if the instrument is valid and has no defiers. "
                    f"That is the estimate of {method}. With no model of the outcome, the mean changes by "
                    f"{with_interval(row)}."
                ),
            )
            if not row.lower <= lead.estimate <= row.upper:
                yield CAUTION, f"The estimate of {method} lies outside the model-free interval. Report both."
        same = {name: lead[name] for name in ("outcome", "group", *POPULATION)}
        own, free = (
            self._rows("population_distributions", method=m, **same) for m in (lead.method, MODEL_FREE)
        )
        if len(free):
            both = own[["x", "y", "estimate"]].merge(free[["x", "y", "band_lower", "band_upper"]])
            gap = max(
                (both["band_lower"] - both["estimate"]).max(), (both["estimate"] - both["band_upper"]).max()
            )
            if gap > LEAST_GAP:
                yield (
                    CAUTION,
                    (
                        f"The distributions from {text.method_title(lead.method)} leave the model-free "
                        f"band, by up to {gap:.2f} in probability. Prefer the model-free quantile effects."
                    ),
                )


def _ranks(rows: pd.DataFrame) -> Sentences:
    low, high = rows.iloc[0], rows.iloc[-1]
    ends = [f"{with_interval(row)} for {population_text.who(row)}" for row in (low, high)][: len(rows)]
    move = population_text.move(low)
    yield (
        ANSWER,
        f"{move[0].upper()}{move[1:]} changes the mean of {low.outcome} by {', and by '.join(ends)}.",
    )
    yield (
        DETAIL,
        (
            "Units of a higher rank take more treatment by themselves. At ranks that the instrument does not "
            "move, the effect rests on the form of the model."
        ),
    )


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.1 <= share <= 0.99 else f"{share:.1%}"
