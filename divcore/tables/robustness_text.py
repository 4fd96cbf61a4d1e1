"""The sentences that need the estimates: on the bounds, on a direct effect, and on influence."""

import math
from collections.abc import Iterator
from typing import Literal

import pandas as pd

from divcore.diagnostics.finding import Finding, not_computed
from divcore.estimate.record import IDENTIFIED
from divcore.robustness import names
from divcore.tables import text
from divcore.tables.files import select


def beyond_bounds(ladder: pd.DataFrame) -> Iterator[Finding]:
    """For each outcome on which an estimate misses the rung below it. A warning if its interval does too."""
    below = ladder.shift()
    rows = ladder.assign(floor=below["lower"], ceiling=below["upper"])[
        ~ladder["assumptions"].isin(names.RUNGS)
    ]
    rows = rows[(rows["least"] > rows["ceiling"]) | (rows["least"] < rows["floor"])]
    rows = rows.assign(apart=(rows["lower"] > rows["ceiling"]) | (rows["upper"] < rows["floor"]))
    for _, row in (
        rows.sort_values("apart", ascending=False, kind="stable").drop_duplicates("outcome").iterrows()
    ):
        what = "the mean" if row.estimand == "ate" else f"the {text.percent(row.level)} quantile"
        side, limit = ("most", row.ceiling) if row.least > row.ceiling else ("least", row.floor)
        meaning = (
            f"The estimate lies outside the bounds: {row.assumptions} changes {what} of {row.outcome} by "
            f"{text.number(row.least)}, where weaker assumptions allow at {side} {text.number(limit)}. "
        )
        meaning += "Doubt the model's form." if row.apart else "Its own sampling error may explain that."
        yield Finding(
            names.AGREEMENT, row.outcome, math.nan, math.nan, "warning" if row.apart else "info", meaning
        )


def direct_effect(response: pd.DataFrame, tipping: pd.DataFrame) -> Iterator[Finding]:
    """For each outcome, on its first contrast."""
    for _, linear in response.drop_duplicates("outcome").iterrows():
        if not linear.strong:
            meaning = (
                "The instrument does not clearly move the treatment's mean, so no tipping point is given."
            )
            yield not_computed(names.DIRECT, linear.outcome, meaning)
            continue
        whole = (
            f"In all, one unit of {linear.instrument} goes with a change of {text.number(linear.whole)} in "
            f"the mean of {linear.outcome}."
        )
        points = select(tipping, estimand="ate", **linear[["outcome", "x0", "x1"]])
        sentences = [_tipping(row, linear) for _, row in points.iterrows()]
        yield not_computed(names.DIRECT, linear.outcome, " ".join([whole, *sentences]))


def _tipping(row: pd.Series, linear: pd.Series) -> str:
    method, about = text.method_title(row.method), "about " * (row.computed == names.APPROXIMATION)
    value, share, result = row.overturned_at, row.overturned_share, "interval"
    if math.isnan(value):
        value, share, result = row.reversed_at, row.reversed_share, "estimate"
    # A share of a whole effect that may be zero would mislead.
    part = f" ({share:.0%} of that)" if linear.reach == linear.whole else ""
    sentence = (
        f"A direct effect of {about}{text.number(value)}{part} brings the {result} of {method} to zero."
    )
    if value == 0:
        sentence = f"The interval of {method} includes zero even with no direct effect."
    if row.refit_gap > linear.critical * math.sqrt(linear.variance):
        sentence += (
            f" But refits of {method} miss the line behind that by up to {text.number(row.refit_gap)}, so go "
            "by the refits, and expect its answer to depend on the form of its model."
        )
    return sentence


def influence(linear: pd.Series, lead: pd.DataFrame, refits: pd.DataFrame) -> Finding:
    """A warning if one cluster moves 2SLS by more than its standard error."""
    cluster, share = linear.check == names.WITHOUT_CLUSTER, f"{100 * linear['value']:.2g}%"
    part = (
        f"its most influential cluster ({share} of rows)"
        if cluster
        else f"the {share} of rows that most support it"
    )
    scale = max(abs(linear.before), linear.error)
    before, after, guess = (
        text.number(linear[name], scale) for name in ("before", "estimate", "approximation")
    )
    if linear.status != IDENTIFIED:
        meaning = f"The influence check fails: without {part}, 2SLS has a weak instrument."
        return Finding(names.INFLUENCE, linear.outcome, math.nan, math.nan, "warning", meaning)
    moved = (linear.estimate - linear.before) / linear.error
    meaning = (
        f"Without {part}, the effect of 2SLS on the mean of {linear.outcome} goes from {before} to {after} "
        f"in a refit (approximated as {guess}), a move of {abs(moved):.1f} standard errors."
    )
    asked = {"estimand": "ate", **linear[["outcome", "treatment", "x0", "x1"]]}
    for (_, was), (_, now) in zip(
        select(lead, **asked).iterrows(), select(refits, **asked).iterrows(), strict=False
    ):
        method = text.method_title(was.method)
        change = f"goes from {text.number(was.estimate, scale)} to {text.number(now.estimate, scale)}"
        meaning += f" Refitted without the same rows, {method} "
        meaning += f"{change}." if now.status == IDENTIFIED else "is not identified."
    if not cluster:
        meaning += " That is the worst case: in a large sample it moves even a sound estimate far."
    status: Literal["warning", "info"] = "warning" if cluster and abs(moved) > 1 else "info"
    meaning = f"One cluster has undue influence. {meaning}" if status == "warning" else meaning
    return Finding(names.INFLUENCE, linear.outcome, moved, math.nan, status, meaning)
