"""A data set's populations, shifts, statistics and tests on the page."""

from collections.abc import Iterator
from itertools import islice

import pandas as pd

from divcore.estimate.record import AT_RANK, COMPLIERS, EVERYONE, MODEL_FREE
from divcore.report import population_figures
from divcore.report.blocks import Block, Figure, Heading, Items, Table, Text
from divcore.report.effect_figures import band_note
from divcore.report.truth_sections import left_out
from divcore.tables import display, population_text, text
from divcore.tables.files import RunTables, select
from divcore.tables.population_text import QUESTION

MAX_TABLES = 12


class PopulationBlocks:
    """`effects` holds those for everyone, as they are shown."""

    def __init__(self, run: RunTables, name: str, effects: pd.DataFrame, illustrated: bool) -> None:
        self.run, self.name, self.everyone, self.illustrated = run, name, effects, illustrated
        self.effects = display.without_binary_quantiles(
            self._rows("population_effects"), run["distributions"]
        )

    def compliers(self) -> Iterator[Block]:
        if (rows := select(self.effects, population=COMPLIERS, group=EVERYONE)).empty:
            return
        yield Heading("For the compliers")
        yield Text(
            "Compliers are the units whose treatment changes with the instrument. The data identify their "
            "distributions if the instrument is valid and moves nobody the other way."
        )
        yield from self._effect_tables(rows)
        for _, row in self._rows("unanswered", method=MODEL_FREE).iterrows():
            yield Text(population_text.unanswered(row))
        if self.illustrated and len(select(rows, estimand="qte")):
            laws = self._rows("population_distributions", population=COMPLIERS, group=EVERYONE)
            beside = " The model-free estimate reweights the rows, and has no model of the outcome."
            yield Figure(
                f"{self.name}_compliers",
                population_figures.compliers(rows, laws),
                "The compliers' quantile effects and distributions."
                + beside * (MODEL_FREE in set(rows["method"]))
                + band_note(rows),
            )
        yield from self._descriptions(self._rows("populations", population=COMPLIERS, group=EVERYONE))
        yield Heading("For everyone")
        yield Text(population_text.BEYOND_COMPLIERS)

    def others(self) -> Iterator[Block]:
        rows, described = _after_the_opening(self.effects), _after_the_opening(self._rows("populations"))
        if len(rows):
            yield Heading("Other populations and policies")
            yield from self._effect_tables(rows)
            yield from self._figures(rows) if self.illustrated else ()
            yield from self._descriptions(described)
            if len(shifts := select(described, quantity="beyond_reach")):
                yield _reach_table(shifts)
        if len(rows := self._rows("population_probabilities")):
            yield from _limited(list(population_text.probability_tables(rows)), "population_probabilities")
        if len(rows := self._rows("statistics")):
            yield Heading("Other statistics")
            yield from _limited(list(population_text.statistic_tables(rows)), "statistics")
        if len(rows := self._rows("tests", method=self.everyone["method"].iloc[0])):
            yield Heading("Is it more than noise?")
            yield from _tests(rows)

    def _rows(self, table: str, **values: object) -> pd.DataFrame:
        return self.run.rows(table, dataset=self.name, **values)

    def _effect_tables(self, rows: pd.DataFrame) -> Iterator[Block]:
        shown = population_text.at_asked_levels(rows, self.everyone)
        yield from _limited(list(population_text.effect_tables(shown)), "population_effects")

    def _descriptions(self, rows: pd.DataFrame) -> Iterator[Block]:
        yield from (
            _limited(list(population_text.description_tables(rows)), "populations") if len(rows) else ()
        )

    def _figures(self, rows: pd.DataFrame) -> Iterator[Block]:
        if len(traced := select(rows[rows["population"] != AT_RANK], estimand="qte")):
            caption = f"Quantile effects within each population.{band_note(traced)}"
            yield Figure(f"{self.name}_populations", population_figures.quantile_effects(traced), caption)
        ranks = select(rows, population=AT_RANK, method=rows["method"].iloc[0]).dropna(subset="rank")
        if ranks["rank"].nunique() > 1:
            yield Figure(
                f"{self.name}_marginal_effects",
                population_figures.marginal_effects(ranks),
                "The marginal treatment effect: the effect on units at each rank of the treatment's noise. A "
                "higher rank takes more treatment, so on a rising curve those who take more gain more."
                + band_note(ranks),
            )


def _after_the_opening(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["population"] != COMPLIERS) | (rows["group"] != EVERYONE)] if len(rows) else rows


def _limited(tables: list[Table], file: str) -> Iterator[Block]:
    yield from tables[:MAX_TABLES]
    if note := left_out(len(tables), MAX_TABLES, file):
        yield Text(f"Tables:{note}")


def _reach_table(rows: pd.DataFrame) -> Table:
    labels = [population_text.question(row) for _, row in rows.iterrows()]
    frame = display.by_method(rows, [label[0].upper() + label[1:] for label in labels], "Policy")
    caption = "The share of units that each shift leaves beyond the instrument's reach."
    return Table(frame, caption + display.interval_note(rows))


def _tests(rows: pd.DataFrame) -> Iterator[Block]:
    level, method = text.percent(1 - rows["confidence"].iloc[0]), text.method_title(rows["method"].iloc[0])
    yield Text(
        f"Each test compares the whole distributions of {method}, from the 5% to the 95% quantile, and is "
        f"read at the {level} level. The tests do not allow for each other."
    )
    entries = []
    for _, part in islice(rows.groupby(QUESTION, sort=False), MAX_TABLES):
        title = population_text.question(part.iloc[0])
        sentences = [population_text.test_sentence(row) for _, row in part.iterrows()]
        entries.append((title[0].upper() + title[1:], " ".join(sentences)))
    yield Items(entries)
    if note := left_out(rows.groupby(QUESTION).ngroups, MAX_TABLES, "tests"):
        yield Text(f"Comparisons:{note}")
