"""Whether each published figure replicates."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from divcore.paper.claims import Claim, claims
from divcore.paper.published import COLONIAL_STANDARD_ERROR
from divcore.tables.files import select
from divcore.tables.inputs import Skipped

ERROR_FACTOR = 1.5
EXACT_SHARE = 0.001
AGREEMENT_ERRORS = 2
RULE = (
    f"An error is replicated when our mean over seeds is within a factor of {ERROR_FACTOR} of the published "
    f"one, and otherwise better or worse. A deterministic result must match to {EXACT_SHARE:.1%}. "
    "For the colonial origins data the authors give no number for DIV, only that it agrees with the original "
    f"study: its slope between the quartiles must be within {AGREEMENT_ERRORS} standard errors of 2SLS."
)
COLUMNS = [
    *("experiment", "dataset", "method", "metric", "published"),
    *("ours", "sd", "lowest", "highest", "seeds", "ratio", "verdict", "reason"),
]


def verdict(claim: Claim, ours: float) -> str:
    ratio = ours / claim.value
    if claim.rule == "error":
        return "worse" if ratio > ERROR_FACTOR else "better" if ratio < 1 / ERROR_FACTOR else "replicated"
    margin = (
        EXACT_SHARE * claim.value if claim.rule == "exact" else AGREEMENT_ERRORS * COLONIAL_STANDARD_ERROR
    )
    return "replicated" if abs(ours - claim.value) <= margin else "differs"


def verdict_table(
    scores: pd.DataFrame, fits: pd.DataFrame, sources: dict[str, str], skipped: list[Skipped]
) -> pd.DataFrame:
    """One row for each published figure that the run measured, or set out to and could not."""
    reasons = {(skip.dataset, skip.method): skip.reason for skip in skipped}
    rows = []
    for claim in _with_reference(claims(), set(fits["method"])):
        key = {"dataset": claim.dataset, "method": claim.method}
        row = {"experiment": claim.experiment, **key, "metric": claim.metric, "published": claim.value}
        if reason := reasons.get((claim.dataset, "")) or reasons.get((claim.dataset, claim.method)):
            rows.append(row | {"seeds": 0, "verdict": "not run", "reason": reason})
        elif fitted := len(select(fits, **key)):
            values = select(scores, **key, metric=claim.metric)["value"].dropna()
            rows.append(row | _judged(claim, values, fitted, sources[claim.dataset]))
    return pd.DataFrame(rows, columns=COLUMNS)


def _with_reference(published: list[Claim], methods: set[str]) -> Iterator[Claim]:
    """The published DIV is the yardstick of both our estimator and the authors' recipe."""
    for claim in published:
        yield claim
        if claim.method == "div" and "div_reference" in methods:
            yield replace(claim, method="div_reference")


def _judged(claim: Claim, values: pd.Series, fitted: int, source: str) -> dict[str, Any]:
    row = {"ours": values.mean(), "sd": values.std(), "lowest": values.min(), "highest": values.max()}
    row |= {"seeds": len(values), "ratio": np.nan}
    if source != claim.source:
        return row | {"verdict": "other data", "reason": f"This run used {source}, not {claim.source}."}
    if values.empty:
        return row | {
            "verdict": "not identified",
            "reason": "The instrument showed no effect on the treatment.",
        }
    missing = fitted - len(values)
    reason = f"{missing} of {fitted} seeds gave no answer, and are left out." if missing else ""
    if claim.rule == "agreement":
        reason = f"The published slope beside DIV is that of 2SLS. {reason}".strip()
    return row | {
        "ratio": row["ours"] / claim.value,
        "verdict": verdict(claim, row["ours"]),
        "reason": reason,
    }
