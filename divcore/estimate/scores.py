"""Errors of a fit against a known truth. docs/results.md defines each metric."""

import numpy as np
import pandas as pd

from divcore.data.margins import levels_of
from divcore.estimate.layout import Layout
from divcore.estimate.record import EVERYONE, Estimate
from divcore.estimate.truth import Truth
from divcore.methods.base import Method

MEAN_POINTS = 200
DISTRIBUTION_POINTS = 40
DISTRIBUTION_DRAWS = 25_000
DISTANCE_LEVELS = (np.arange(200) + 0.5) / 200
COVARIATE_ROWS = 200


def add_scores(estimate: Estimate, method: Method, truth: Truth, layout: Layout, levels: list[float]) -> None:
    """Score every outcome, with treatments spread as they are in the design."""
    errors = _mean_errors(method, truth)
    if method.distributional:
        errors |= _distribution_errors(method, truth, np.array(levels))
    if method.covariates.names:
        errors |= _conditional_effect_error(method, truth, layout)
    effects = estimate.tables["effects"]
    for position, outcome in enumerate(method.outcomes):
        found = {metric: float(values[position]) for metric, values in errors.items()}
        rows = effects[(effects["outcome"] == outcome) & (effects["group"] == EVERYONE)]
        gaps = (rows["value"] - rows["truth"]).abs().groupby(rows["estimand"]).mean()
        estimate.add_scores(
            found | {f"{estimand}_mae": float(gap) for estimand, gap in gaps.items()}, outcome
        )


def _test_points(truth: Truth, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Distinct treatment values and their shares: even quantiles of one, or fresh rows of several."""
    x = truth.reference.x
    if len(x.columns) == 1:
        x = x.sort_values(x.columns[0]).iloc[((np.arange(count) + 0.5) / count * len(x)).astype(int)]
    shares = x.iloc[:count].groupby(list(x.columns), observed=True).size()
    return shares.index.to_frame(index=False), shares.to_numpy() / count


def _mean_errors(method: Method, truth: Truth) -> dict[str, np.ndarray]:
    x, shares = _test_points(truth, MEAN_POINTS)
    true = truth.mean(x)
    squared = (method.mean(x).reshape(true.shape) - true) ** 2
    central = np.ones(len(x), dtype=bool)
    for name, column in truth.reference.x.items():
        if levels_of(column) is None:
            central &= x[name].between(*column.quantile([0.05, 0.95])).to_numpy()
    return {
        "mean_mse": shares @ squared,
        "mean_mse_central": np.average(squared[central], axis=0, weights=shares[central]),
    }


def _distribution_errors(method: Method, truth: Truth, levels: np.ndarray) -> dict[str, np.ndarray]:
    x, shares = _test_points(truth, DISTRIBUTION_POINTS)
    both = np.concatenate([levels, DISTANCE_LEVELS])
    true = truth.quantile(x, both, DISTRIBUTION_DRAWS)
    gaps = np.tensordot(shares, np.abs(method.quantile(x, both).reshape(true.shape) - true), axes=1)
    # In one dimension the Wasserstein-1 distance is the area between two quantile functions.
    return {"quantile_mae": gaps[: len(levels)].mean(axis=0), "wasserstein": gaps[len(levels) :].mean(axis=0)}


def _conditional_effect_error(method: Method, truth: Truth, layout: Layout) -> dict[str, np.ndarray]:
    w = truth.reference.w.iloc[:COVARIATE_ROWS]
    x1, x0 = (side.x.iloc[[0] * len(w)].reset_index(drop=True) for side in (layout.end, layout.start))
    true = truth.ate(x1, x0, w)
    gaps = method.ate(x1, x0, w).reshape(true.shape) - true
    return {"conditional_ate_rmse": np.sqrt((gaps**2).mean(axis=0))}
