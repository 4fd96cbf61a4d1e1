"""Sentences and display tables about populations, shifts, statistics and tests."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from divcore.estimate.record import AT_RANK, COMPLIERS, EVERYONE, MODEL_FREE, SHIFTED, WHOLE
from divcore.tables import display, text
from divcore.tables.display import Table
from divcore.tables.files import select

POPULATION = ["population", "condition"]
QUESTION = [*POPULATION, *display.CONTRAST]
MAX_COVARIATES = 30
STATISTIC_TITLES = {
    "mean": "Mean",
    "variance": "Variance",
    "sd": "Standard deviation",
    "iqr": "Interquartile range",
    "gini": "Gini",
}
TEST_TITLES = {"no_effect": "No effect", "constant_effect": "Constant effect", "dominance": "Dominance"}
BEYOND_COMPLIERS = (
    "The effect on everyone assumes more: that the fitted model carries over from the compliers to those "
    "whom the instrument never moves. No data can check that."
)


def who(row: Any) -> str:
    """Such as "those with educ up to 11"."""
    if row.population == COMPLIERS:
        return f"the compliers of {row.condition}"
    return f"those with {row.condition}" if row.condition else "everyone"


def move(row: Any) -> str:
    """Such as "moving educ from 12 to 16"."""
    if row.population != SHIFTED:
        return f"moving {text.contrast(row.treatment, row.x0, row.x1, row.held)}"
    return f"adding {text.settings([row.x1])[0]} to each unit's own {row.treatment}"


def question(row: Any) -> str:
    return f"{move(row)}, for {who(row)}{display.in_group(row.group)}"


def at_asked_levels(rows: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    """The rows of population_effects that `effects` has for everyone, without those that trace a figure."""
    if rows.empty:
        return rows
    keys = ["dataset", "outcome", "level"]
    return rows.merge(effects[keys].drop_duplicates(), on=keys)


def effect_tables(rows: pd.DataFrame) -> Iterator[Table]:
    """One for each population and contrast, and one for all the ranks of a contrast."""
    for _, part in rows[rows["population"] != AT_RANK].groupby(QUESTION, sort=False):
        first = part.iloc[0]
        caption = f"Effect on {first.outcome} of {question(first)} ({first.dataset})."
        frame = display.by_method(part, display.effect_labels(part), "Effect on")
        yield Table(frame, caption + display.interval_note(part))
    for _, part in select(rows, population=AT_RANK).groupby(["method", *display.CONTRAST], sort=False):
        first, columns = part.iloc[0], display.effect_labels(part)
        frame = display.by_method(part.assign(method=columns), list(part["condition"]), "Those with")
        caption = (
            f"Effect on {first.outcome} of {move(first)}{display.in_group(first.group)}, by rank of the "
            f"treatment's noise ({first.dataset}, {text.method_title(first.method)})."
        )
        yield Table(frame, caption + display.interval_note(part))


def description_tables(rows: pd.DataFrame) -> Iterator[Table]:
    rows = rows[rows["quantity"] != "beyond_reach"]
    for _, part in rows.groupby(["dataset", "group", *POPULATION], sort=False):
        first, part = part.iloc[0], part.groupby("method", sort=False).head(1 + MAX_COVARIATES)
        labels = [subject or "Share of units" for subject in part["subject"]]
        frame = display.by_method(part, labels, "Mean of")
        everyone = dict(zip(labels, part["everyone"].map(text.number), strict=True))
        frame["Everyone"] = frame.iloc[:, 0].map(everyone)
        caption = f"The share and the covariates of {who(first)}{display.in_group(first.group)}."
        yield Table(frame, caption + display.interval_note(part))


def statistic_tables(rows: pd.DataFrame) -> Iterator[Table]:
    for _, part in rows.groupby(QUESTION, sort=False):
        first, several = part.iloc[0], part["method"].nunique() > 1
        low, high = text.settings([first.x0, first.x1])
        names = {"at_x0": f"At {low}", "at_x1": f"At {high}", "difference": "Difference", "ratio": "Ratio"}
        names |= {"at_x0": "As it is", "at_x1": "Shifted"} if first.population == SHIFTED else {}
        labels = [
            STATISTIC_TITLES.get(name, name) + f", {text.method_title(method)}" * several
            for name, method in zip(part["statistic"], part["method"], strict=True)
        ]
        frame = display.by_method(part.assign(method=part["estimand"].map(names)), labels, "Statistic")
        caption = f"Statistics of {first.outcome} on {question(first)} ({first.dataset})."
        yield Table(frame, caption + display.interval_note(part))


def probability_tables(rows: pd.DataFrame) -> Iterator[Table]:
    for _, part in rows.groupby(["dataset", *POPULATION], sort=False):
        if (first := part.iloc[0]).population == SHIFTED:
            part = part.assign(treatment="the shift of " + part["treatment"])
        yield from display.probability_tables(part, f", for {who(first)}")


def test_sentence(row: Any) -> str:
    rejected, p = row.p_value <= 1 - row.confidence, "p < 0.001"
    p = p if row.p_value < 0.001 else f"p = {row.p_value:.3f}"
    if row.test == "no_effect":
        if rejected:
            return f"The distribution of {row.outcome} changes by more than chance would explain ({p})."
        return f"Chance could explain the whole change in the distribution of {row.outcome} ({p})."
    if row.test == "constant_effect":
        if rejected:
            return f"The effect differs across the distribution: no single shift fits every quantile ({p})."
        return f"The data do not rule out one and the same effect at every quantile ({p})."
    if rejected:
        return f"Part of the distribution moves down, so the new one does not dominate the old ({p})."
    return f"No part of the distribution clearly moves down, though that does not prove dominance ({p})."


def beyond_reach(row: Any, described: pd.DataFrame) -> float:
    """The share of units that this row's shift leaves beyond the instrument's reach."""
    same = {name: row[name] for name in ("dataset", "method", "group", *POPULATION, "treatment", "x1")}
    found = select(described, quantity="beyond_reach", **same)
    return float(found["estimate"].iloc[0]) if len(found) else np.nan


def unanswered(row: Any) -> str:
    what = {"effects": "the effects", "tests": "the tests"}.get(row.question, f"the {row.question}")
    about = "a shift" if row.population == SHIFTED else who(row)
    subject = what if row.population == WHOLE else f"{what} for {about}"
    by = "" if row.method == MODEL_FREE else f"{text.method_title(row.method)} cannot give {subject}"
    return f"{by}{display.in_group(row.group) if row.group != EVERYONE else ''}{'. ' * bool(by)}{row.reason}"
