"""Pooling over seeds.

The estimate is the mean over seeds. Its variance is the mean sampling variance within a seed plus the
variance between seeds. Without a sampling variance there is no interval: the spread over seeds is not one.
A variance from few replicates or clusters is itself uncertain, so the interval is then Student's.
A band is the interval at the higher confidence, `band_confidence`, at which a whole curve holds.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from divcore.estimate.record import NOT_IDENTIFIED, WEAK
from divcore.queries.intervals import Limits, ends, standard_errors_wide

POINT = ["dataset", "method", "outcome", "group", "treatment", "held"]
EFFECT = [*POINT, "x0", "x1", "level"]
CURVE = [*POINT, "continuous", "statistic", "level"]
MEASURES = ["estimate", "lower", "upper", "std_error", "seed_sd", "seeds", "confidence", "truth", "status"]


def pool(rows: pd.DataFrame, keys: list[str], averaged: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each combination of `keys`. A single unidentified seed leaves the pool unidentified."""
    rows = rows.assign(variance=rows["std_error"] ** 2, refused=rows["status"] == NOT_IDENTIFIED)
    rows = rows.reindex(columns=rows.columns.union(Limits._fields, sort=False)).fillna(Limits()._asdict())
    rows["weak"] = rows["status"] == WEAK
    banded = ["band_confidence"] * ("band_confidence" in rows)
    pooled = _groups(rows, keys).agg(
        **{name: (name, "mean") for name in (*averaged, *banded)},
        estimate=("value", "mean"),
        within=("variance", "mean"),
        seed_sd=("value", "std"),
        seeds=("value", "size"),
        truth=("truth", "mean"),
        confidence=("confidence", "first"),
        freedom=("freedom", "sum"),
        clusters=("clusters", "first"),
        status=("status", "first"),
        refused=("refused", "any"),
        weak=("weak", "any"),
        least=("least", "min"),
        most=("most", "max"),
        grain=("grain", "max"),
        logged=("logged", "min"),
    )
    pooled.loc[pooled["weak"], "status"] = WEAK
    pooled["std_error"] = np.sqrt(pooled["within"] + pooled["seed_sd"].fillna(0) ** 2)
    pooled.loc[pooled["refused"], ["estimate", "std_error", "seed_sd"]] = np.nan
    pooled.loc[pooled["refused"], "status"] = NOT_IDENTIFIED
    limits, names = Limits(*(pooled[name] for name in Limits._fields)), [*keys, *MEASURES]
    for prefix in ["", *["band_"] * len(banded)]:
        wide = standard_errors_wide(pooled[f"{prefix}confidence"], pooled["freedom"], pooled["clusters"])
        pooled[f"{prefix}lower"], pooled[f"{prefix}upper"] = ends(
            pooled["estimate"], pooled["std_error"] * wide, limits
        )
    return pooled[[*names, *["band_lower", "band_upper"] * len(banded), *averaged]]


def pool_probabilities(rows: pd.DataFrame) -> pd.DataFrame:
    return pool(rows.assign(least=0.0, most=1.0), [*POINT, "x", "threshold", *_level_names(rows)])


def pool_curves(rows: pd.DataFrame) -> pd.DataFrame:
    """Seeds that drew their own rows have their own grids, and are pooled where all of those overlap."""
    parts = [_on_one_grid(part) for _, part in _groups(rows, ["dataset", "method", "treatment"])]
    return pool(pd.concat(parts), [*CURVE, "x"])


def pool_distributions(rows: pd.DataFrame) -> pd.DataFrame:
    measures = [name for name in ("cdf", "density", "true_cdf", "true_density") if name in rows]
    return _groups(rows, [*POINT, "x", "discrete", "y", *_level_names(rows)])[measures].mean()


def summarise_scores(scores: pd.DataFrame, fits: pd.DataFrame) -> pd.DataFrame:
    """Each metric's mean and spread over the seeds that have a score, beside how many seeds were fitted."""
    spread = _groups(scores, ["dataset", "method", "outcome", "metric"]).agg(
        mean=("value", "mean"),
        sd=("value", "std"),
        min=("value", "min"),
        max=("value", "max"),
        seeds=("value", "count"),
    )
    return spread.merge(_groups(fits, ["dataset", "method"]).agg(seeds_fitted=("seed", "size")))


def _level_names(rows: pd.DataFrame) -> list[str]:
    return ["outcome_level"] if "outcome_level" in rows else []


def _groups(rows: pd.DataFrame, keys: list[str]) -> "pd.api.typing.DataFrameGroupBy":
    return rows.groupby(keys, sort=False, dropna=False, as_index=False)


def _on_one_grid(rows: pd.DataFrame) -> pd.DataFrame:
    if not rows["continuous"].all():
        return rows
    x = rows["x"].to_numpy(dtype=float)
    ends = pd.Series(x).groupby(rows["seed"].to_numpy()).agg(["min", "max", "nunique"])
    if len(ends.drop_duplicates()) == 1:
        return rows
    grid = np.linspace(ends["min"].max(), ends["max"].min(), ends["nunique"].max())
    measures = {name: rows[name].to_numpy(dtype=float, copy=True) for name in ("value", "std_error", "truth")}
    moved = x.copy()
    for positions in _groups(rows, [*CURVE, "seed"]).indices.values():
        for values in measures.values():
            values[positions] = np.interp(grid, x[positions], values[positions])
        moved[positions] = grid
    return rows.assign(x=moved, **measures)
