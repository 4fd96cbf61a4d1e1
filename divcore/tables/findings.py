"""The sentences that open the report and the terminal summary."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from divcore.diagnostics.linear_iv import set_text
from divcore.estimate.record import ASSOCIATION, EVERYONE, IDENTIFIED, NOT_IDENTIFIED, WEAK, WHOLE
from divcore.tables import display, text
from divcore.tables.display import ANSWER, CAUTION, DETAIL, with_interval
from divcore.tables.files import select
from divcore.tables.population_findings import PopulationFindings
from divcore.tables.population_text import BEYOND_COMPLIERS
from divcore.tables.specifications import coefficient_sentences

MAX_CONTRASTS = 6

Sentences = Iterator[tuple[str, str]]


def findings_table(tables: Mapping[str, pd.DataFrame], errors: pd.DataFrame) -> pd.DataFrame:
    """Real data first. An `answer` starts a finding; `detail` and `caution` rows continue it."""
    found = []
    for _, dataset in tables["datasets"].sort_values("truth_known", kind="stable").iterrows():
        effects, scored = (select(t, dataset=dataset.dataset) for t in (tables["effects"], errors))
        if effects.empty:
            continue
        is_scored = len(select(scored, method=effects["method"].iloc[0])) > 0
        columns = select(tables.get("columns", pd.DataFrame()), dataset=dataset.dataset, role="outcome")
        codings = {
            row["column"]: row.read_as for _, row in columns.iterrows() if row.read_as.endswith(" as 1")
        }
        sets = select(tables.get("weak_instrument_sets", pd.DataFrame()), dataset=dataset.dataset)
        populations = PopulationFindings(tables, effects)
        sentences = list(_accuracy(scored) if is_scored else _effects(effects, codings, sets, populations))
        if "specifications" in tables:
            sentences += [
                (DETAIL, line) for line in coefficient_sentences(tables["specifications"], dataset.dataset)
            ]
        if not dataset.truth_known and "support" in tables:
            sentences += _extrapolations(effects, select(tables["support"], dataset=dataset.dataset))
        if not dataset.truth_known and "diagnostics" in tables:
            flagged = select(tables["diagnostics"], dataset=dataset.dataset, status="warning")
            sentences += [
                (CAUTION, meaning) for meaning in flagged.drop_duplicates(["check", "subject"])["meaning"]
            ]
        sentences += [*populations.unanswered(), *populations.others()]
        found += [(dataset.dataset, kind, sentence) for kind, sentence in sentences]
    return pd.DataFrame(found, columns=["dataset", "kind", "text"])


def _effects(
    effects: pd.DataFrame, codings: dict[str, str], sets: pd.DataFrame, populations: PopulationFindings
) -> Sentences:
    """`codings` says which word of a yes-or-no outcome counts as 1."""
    lead = effects.iloc[0]
    if lead.status in (NOT_IDENTIFIED, WEAK):
        treatments, outcomes = (" and ".join(effects[role].unique()) for role in ("treatment", "outcome"))
        method = text.method_title(lead.method)
        yield ANSWER, f"The effect of {treatments} on {outcomes} is not identified."
        yield CAUTION, f"The instrument shows no effect on the treatment that {method} can use."
        shown = select(effects, method="2sls", estimand="ate", group=EVERYONE, status=[IDENTIFIED, WEAK])
        for _, row in shown.head(MAX_CONTRASTS).iterrows():
            yield DETAIL, f"For the mean of {row.outcome} and {display.question(row)}, {_beside(row, sets)}."
        return
    contrasts = [rows for _, rows in effects.groupby(display.CONTRAST, sort=False)]
    yield from (compliers := list(populations.compliers()))
    for rows in contrasts[:MAX_CONTRASTS]:
        yield from _effect(rows, sets, populations, bool(compliers))
        if (outcome := rows["outcome"].iloc[0]) in codings:
            yield DETAIL, f"The outcome {outcome} is {codings[outcome]}."
    if len(contrasts) > MAX_CONTRASTS:
        yield DETAIL, f"Another {len(contrasts) - MAX_CONTRASTS} contrasts are in tables/effects.csv."


def _effect(
    rows: pd.DataFrame, sets: pd.DataFrame, populations: PopulationFindings, after_compliers: bool
) -> Sentences:
    averages = select(rows, estimand="ate")
    lead = averages.iloc[0]
    method, move, size = text.method_title(lead.method), display.question(lead), with_interval(lead)
    move += "" if lead.group == EVERYONE else ","
    if lead.status == ASSOCIATION:
        yield (
            ANSWER,
            f"Going by {method}, the mean of {lead.outcome} differs by {size} for {move.rstrip(',')}.",
        )
        yield CAUTION, f"{method} ignores confounding, so this is an association and not an effect."
        return
    everyone = after_compliers and lead.group == EVERYONE
    yield ANSWER, f"Moving {move} changes the mean of {lead.outcome} by {size}{' for everyone' * everyone}."
    yield DETAIL, f"That is the estimate of {method}{_certainty(lead)}."
    if everyone:
        yield DETAIL, BEYOND_COMPLIERS
    yield from display.quantile_sentences(rows, lead)
    yield from populations.tests(lead, population=WHOLE)
    others = [_beside(row, sets) for _, row in select(averages.iloc[1:], method=["2sls", "ols"]).iterrows()]
    if others and lead.group == EVERYONE:  # neither method lets the effect differ between groups
        yield DETAIL, f"For the mean, {'; '.join(others)}."
    pieces = _set_of(lead, sets)
    if pieces and lead.method == "2sls":
        yield DETAIL, f"Its 95% weak-instrument set is {set_text(pieces)}."
    elif pieces and pieces[0][0] <= pieces[0][1] and not any(a <= lead.estimate <= b for a, b in pieces):
        yield (
            CAUTION,
            f"The estimate of {method} lies outside the 95% weak-instrument set for a linear effect, "
            f"{set_text(pieces)}. Either the effect is curved or differs between people, or the estimate "
            "rests on the form of the model and not on the instrument. Report both.",
        )


def _set_of(row: Any, sets: pd.DataFrame) -> list[tuple[float, float]]:
    """The weak-instrument set in the units of this contrast. Groups and joint moves have none."""
    sets = select(sets, outcome=row.outcome)
    if sets.empty or row.group != EVERYONE:
        return []
    if len(pieces := select(sets, treatment=row.treatment)):
        move = float(row.x1) - float(row.x0)
    else:
        # Each level's set is for its effect against the first level, which has none of its own.
        start, end = (select(sets, treatment=f"{row.treatment} = {level}") for level in (row.x0, row.x1))
        if len(start) and len(end):
            return []
        pieces, move = (start, -1) if len(start) else (end, 1)
    return sorted(map(tuple, np.sort(move * pieces[["lower", "upper"]].to_numpy(dtype=float)).tolist()))


def _extrapolations(effects: pd.DataFrame, support: pd.DataFrame) -> Sentences:
    for _, reach in support.iterrows():
        asked = select(effects, treatment=reach.treatment, status=IDENTIFIED)
        values = np.unique(asked[["x0", "x1"]].to_numpy(dtype=float))
        if len(outside := values[(values < reach.lower) | (values > reach.upper)]):
            low, high, *beyond = text.settings([float(reach.lower), float(reach.upper), *outside.tolist()])
            where = f"The data inform {reach.treatment} from {low} to {high}"
            yield CAUTION, f"{where}, so an answer at {' or '.join(beyond)} is an extrapolation."


def _beside(row: Any, sets: pd.DataFrame) -> str:
    name = text.method_title(row.method) + (
        ", which ignores confounding," if row.status == ASSOCIATION else ""
    )
    if row.status == NOT_IDENTIFIED:
        return f"{name} is not identified"
    size = with_interval(row)
    if row.status == WEAK:
        size = f"{display.estimate_parts(row)[0]}, which a weak instrument makes unreliable"
    pieces = _set_of(row, sets) if row.method == "2sls" else []
    return f"{name} gives {size}" + (f", with the weak-instrument set {set_text(pieces)}" if pieces else "")


def _certainty(row: Any) -> str:
    if pd.isna(row.lower):
        return ", fitted without a measure of its sampling error"
    return "; the interval includes zero, so the sign is uncertain" if row.lower <= 0 <= row.upper else ""


def _accuracy(errors: pd.DataFrame) -> Sentences:
    for outcome, rows in errors.groupby("outcome", sort=False):
        lead, others = rows.iloc[0], rows.iloc[1:]
        name, error = text.method_title(lead.method), lead["mean"]
        yield (
            ANSWER,
            f"{name} misses the true mean curve of {outcome} by a squared error of {text.number(error)}.",
        )
        if len(others):
            rival = others.iloc[others["mean"].argmin()]
            rank = "The closest other method is" if rival["mean"] >= error else "The lowest error is that of"
            yield DETAIL, f"{rank} {text.method_title(rival.method)}, at {text.number(rival['mean'])}."
        if lead.seeds < lead.seeds_fitted:
            yield CAUTION, f"{name} was identified on {lead.seeds} of {lead.seeds_fitted} seeds."
