"""One query of a fitted method as labelled rows, with its errors and the level of its band."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from divcore.methods.base import Method
from divcore.queries.intervals import limits_of

# What tells the rows of two contrasts apart.
CONTRAST = ["outcome", "treatment", "held", "x0", "x1"]


def has_errors(method: Method) -> bool:
    return method.has_intervals and getattr(method.settings, "replicates", None) != 0


def ask(
    method: Method,
    query: str,
    labels: pd.DataFrame,
    *args: Any,
    outcomes: Sequence[str] | None = None,
    band: tuple[list[str], float] | None = None,
) -> pd.DataFrame:
    """One row for each outcome and label. `band` has the columns that tell curves apart, and a confidence."""
    outcomes, value = list(outcomes or method.outcomes), getattr(method, query)(*args)
    if not has_errors(method):
        return long(labels, outcomes, value=value, std_error=None, truth=None)
    error, replicates = method.spread(query, *args)
    limits = limits_of(method.margins, query, error, method.named(query, *args))._asdict()
    limits = {name: np.broadcast_to(limit, error.shape) for name, limit in limits.items()}
    rows = long(labels, outcomes, value=value, std_error=error, truth=None, **limits)
    if band and method.answers:
        if replicates is not None:
            replicates = replicates.reshape(len(replicates), len(labels), -1).transpose(0, 2, 1)
            replicates = replicates.reshape(len(replicates), -1)
        levels = np.empty(len(rows))
        for places in rows.groupby(band[0], dropna=False).indices.values():
            own = None if replicates is None else replicates[:, places]
            levels[places] = method.band_confidence(band[1], len(places), own)
        rows["band_confidence"] = levels
    return rows


def along(labels: pd.DataFrame, name: str, values: np.ndarray) -> pd.DataFrame:
    repeated = labels.loc[labels.index.repeat(len(values))].reset_index(drop=True)
    return repeated.assign(**{name: np.tile(values, len(labels))})


def long(labels: pd.DataFrame, outcomes: list[str], **arrays: np.ndarray | None) -> pd.DataFrame:
    """One row for each outcome and label, from arrays whose last axis runs over outcomes."""
    rows = pd.concat([labels] * len(outcomes), ignore_index=True)
    rows.insert(0, "outcome", np.repeat(outcomes, len(labels)))
    shape = len(labels), len(outcomes)
    return rows.assign(
        **{name: np.nan if a is None else np.reshape(a, shape).T.ravel() for name, a in arrays.items()}
    )
