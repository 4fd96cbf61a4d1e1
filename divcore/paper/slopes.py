"""Slopes and their errors, read off each seed's average effects."""

import numpy as np
import pandas as pd

from divcore.estimate.record import EVERYONE
from divcore.tables.files import select

FIT = ["dataset", "method", "seed"]


def coefficient_errors(effects: pd.DataFrame, datasets: list[str]) -> pd.DataFrame:
    """The Euclidean error of the vector of slopes, from one contrast a treatment (section 5.3)."""
    rows = _per_unit(effects, datasets)
    squares = rows.assign(value=(rows["value"] - rows["truth"]) ** 2).groupby(FIT)["value"]
    return np.sqrt(squares.sum(min_count=1)).reset_index().assign(metric="coefficient_error")


def slopes(effects: pd.DataFrame, datasets: list[str]) -> pd.DataFrame:
    """The average effect of one unit of the treatment, over each fit's first contrast (section 6.1)."""
    return _per_unit(effects, datasets).drop_duplicates(FIT)[[*FIT, "value"]].assign(metric="slope")


def _per_unit(effects: pd.DataFrame, datasets: list[str]) -> pd.DataFrame:
    rows = select(effects, estimand="ate", group=EVERYONE)
    rows = rows[rows["dataset"].isin(datasets)]
    step = rows["x1"].astype(float) - rows["x0"].astype(float)
    return rows.assign(value=rows["value"] / step, truth=rows["truth"] / step)
