"""Tables as a reader sees them, with every cell a string. The report and the LaTeX files share them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from divcore.estimate.record import EVERYONE, NOT_IDENTIFIED, WEAK
from divcore.tables import text
from divcore.tables.files import select

CONTRAST = ["dataset", "outcome", "group", "treatment", "x0", "x1", "held"]
ANSWER, DETAIL, CAUTION = "answer", "detail", "caution"  # the kinds of sentence in a finding
WEAK_NOTE = (
    "With a weak instrument neither the estimate nor its interval holds: go by the weak-instrument set."
)
SPREAD_NOTE = "mean over seeds, standard deviation in parentheses."


@dataclass(frozen=True)
class Table:
    """A line break in a cell sets a second line, such as an interval, under the first."""

    frame: pd.DataFrame
    caption: str = ""


def estimate_parts(row: Any) -> tuple[str, str, str]:
    """A pooled estimate and its interval's ends, to the same decimals; the ends are empty if it has none."""
    scale = np.fmax(abs(row.estimate), (row.upper - row.lower) / 2)
    if row.upper > row.lower:
        scale = min(scale, 10 * (row.upper - row.lower))
    return text.number(row.estimate, scale), text.number(row.lower, scale), text.number(row.upper, scale)


def with_interval(row: Any) -> str:
    value, lower, upper = estimate_parts(row)
    signed = f"+{value}" if row.estimate > 0 else value
    return (
        f"{signed} ({text.percent(row.confidence)} interval {lower} to {upper})" if lower != upper else signed
    )


def quantile_sentences(rows: pd.DataFrame, lead: Any) -> Iterator[tuple[str, str]]:
    """On the outer quantile effects of the method whose mean effect is `lead`."""
    quantiles = [row for _, row in select(rows, estimand="qte", method=lead.method).iterrows()]
    if len(quantiles) > 1 and np.allclose([q.estimate for q in quantiles], lead.estimate, rtol=1e-3, atol=0):
        yield DETAIL, "The fitted model shifts every quantile by that same amount."
    elif len(quantiles) > 1:
        low, high = (
            f"{text.percent(q.level)} quantile by {with_interval(q)}" for q in (quantiles[0], quantiles[-1])
        )
        yield DETAIL, f"The same move changes the {low} and the {high}."


def question(row: Any) -> str:
    """Such as "p401k from 0 to 1, in the group married"."""
    return text.contrast(row.treatment, row.x0, row.x1, row.held) + in_group(row.group)


def in_group(group: str) -> str:
    return "" if group == EVERYONE else f", in the group {group}"


def without_binary_quantiles(rows: pd.DataFrame, distributions: pd.DataFrame) -> pd.DataFrame:
    """The mean says all there is about a two-valued outcome, so its quantiles are left to the CSV files."""
    if rows.empty or distributions.empty:
        return rows
    values = distributions.groupby(["dataset", "outcome"])["y"].nunique()
    binary = pd.MultiIndex.from_frame(rows[["dataset", "outcome"]]).isin(values.index[values == 2])
    return rows[~binary | rows["level"].isna()]


def effect_tables(effects: pd.DataFrame) -> Iterator[Table]:
    """For each contrast: the average and quantile effects, one column a method."""
    for _, rows in effects.groupby(CONTRAST, sort=False):
        first = rows.iloc[0]
        caption = f"Effect on {first.outcome} of moving {question(first)} ({first.dataset})."
        yield Table(by_method(rows, effect_labels(rows), "Effect on"), caption + interval_note(rows))


def effect_labels(rows: pd.DataFrame) -> list[str]:
    return ["Mean" if np.isnan(level) else f"{text.percent(level)} quantile" for level in rows["level"]]


def probability_tables(probabilities: pd.DataFrame, whom: str = "") -> Iterator[Table]:
    for (dataset, outcome, group), rows in probabilities.groupby(["dataset", "outcome", "group"], sort=False):
        labels = [
            f"{outcome} at most {_threshold(row)}, if {row.treatment} = {x}"
            + (f" (with {row.held})" if row.held else "")
            for (_, row), x in zip(rows.iterrows(), text.settings(rows["x"]), strict=True)
        ]
        caption = f"Probabilities under each treatment{whom}{in_group(str(group))} ({dataset})."
        yield Table(by_method(rows, labels, "Probability of"), caption + interval_note(rows))


def score_tables(summary: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Table]:
    """For each metric: one row a data set, one column a method."""
    refused = fits["status"].isin([NOT_IDENTIFIED, WEAK]).groupby([fits["dataset"], fits["method"]]).all()
    summary = summary.assign(label=score_labels(summary))
    for metric, rows in summary[summary["metric"].isin(text.METRIC_TITLES)].groupby("metric", sort=False):
        cells: dict[str, dict[str, str]] = {}
        methods = [method for method in fits["method"].unique() if method in set(rows["method"])]
        for (dataset, label), part in rows.groupby(["dataset", "label"], sort=False):
            scored = {row.method: _score_cell(row) for row in part.itertuples()}
            notes = {method: NOT_IDENTIFIED if refused.get((dataset, method)) else "" for method in methods}
            cells[str(label)] = {m: f"{scored.get(m, '')}\n{notes[m]}".strip() for m in methods}
        frame = pd.DataFrame(list(cells.values()), index=list(cells))
        yield Table(_titled(frame, "Data"), f"{text.METRIC_TITLES[str(metric)]}: {SPREAD_NOTE}")


def distribution_scores(summary: pd.DataFrame) -> Table:
    """The errors that only a method with a whole distribution has, side by side."""
    titles = {
        "wasserstein": "Wasserstein distance",
        "quantile_mae": "Quantile curves",
        "qte_mae": "Quantile effects",
    }
    cells: dict[tuple[str, str], dict[str, str]] = {}
    row: Any
    for row in summary.assign(label=score_labels(summary))[summary["metric"].isin(titles)].itertuples():
        labels = {"Data": row.label, "Method": text.method_title(row.method)}
        cells.setdefault((row.label, row.method), labels)[titles[row.metric]] = _score_cell(row)
    frame = pd.DataFrame(list(cells.values()), columns=["Data", "Method", *titles.values()]).fillna("")
    return Table(frame, f"Distance to the true distribution, and absolute errors of quantiles: {SPREAD_NOTE}")


def score_labels(summary: pd.DataFrame) -> pd.Series:
    """The data set's name, followed by the outcome's where it has several."""
    named = summary["outcome"].fillna("")
    several = named.where(named != "").groupby(summary["dataset"]).transform("nunique") > 1
    return summary["dataset"].where(~several, summary["dataset"] + ": " + named)


def league(table: pd.DataFrame) -> Table:
    frame = pd.DataFrame(
        {
            "Method": table["method"].map(text.method_title),
            "Error, times the best": table["relative_error"].map(text.number),
            "Best on": table["best_on"].astype(str) + " of " + table["compared_on"].astype(str),
            "CPU seconds a fit": table["fit_seconds"].map(text.number),
        }
    )
    return Table(
        frame,
        "Squared error of the mean curve as a multiple of the lowest on the same data (geometric mean over "
        "the data sets that a method answered), and the median time of a fit.",
    )


def by_method(rows: pd.DataFrame, labels: list[str], heading: str) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    truths = {label: text.number(true) for label, true in zip(labels, rows.get("truth", ()), strict=False)}
    if any(truths.values()):
        cells["Truth"] = truths
    for label, row in zip(labels, rows.itertuples(), strict=True):
        value, lower, upper = estimate_parts(row)
        cell = NOT_IDENTIFIED if row.status == NOT_IDENTIFIED else value
        cell += (f"\n[{lower}, {upper}]" if lower else "") + (f"\n{WEAK}" if row.status == WEAK else "")
        cells.setdefault(str(row.method), {})[label] = cell
    return _titled(pd.DataFrame(cells).reindex(list(dict.fromkeys(labels))), heading)


def _titled(frame: pd.DataFrame, heading: str) -> pd.DataFrame:
    titled = frame.fillna("").rename(columns=text.method_title)
    return titled.reset_index(names=heading, allow_duplicates=True)


def interval_note(rows: pd.DataFrame) -> str:
    if rows["lower"].isna().all():
        return ""
    note = f" {text.percent(rows['confidence'].iloc[0])} intervals in brackets."
    return f"{note} {WEAK_NOTE}" if (rows["status"] == WEAK).any() else note


def _score_cell(row: Any) -> str:
    spread = f"\n({text.number(row.sd, 10 * row.sd)})" if row.seeds > 1 else ""
    partial = f"\n{row.seeds} of {row.seeds_fitted} seeds identified" if row.seeds < row.seeds_fitted else ""
    return text.number(row.mean) + spread + partial


def _threshold(row: Any) -> str:
    level = getattr(row, "outcome_level", None)
    return level if isinstance(level, str) else f"{row.threshold:.12g}"
