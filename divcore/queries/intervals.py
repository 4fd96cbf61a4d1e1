"""How far an interval reaches on each side of its estimate."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from divcore.data.margins import Margins

# With no event among n rows, a risk of up to 3 / n is plausible.
_RULE_OF_THREE = 3


class Limits(NamedTuple):
    """An interval stays from `least` to `most`, and otherwise reaches at least `grain` to each side.

    That of a ratio of positive numbers is `logged`: symmetric in its logarithm.
    """

    least: Any = -np.inf
    most: Any = np.inf
    grain: Any = 0.0
    logged: Any = 0.0


def least_freedom(freedom: Any, clusters: Any) -> Any:
    """Few replicates (`freedom`) or few clusters each limit it; 0 means no limit."""
    return np.minimum(np.where(freedom > 0, freedom, np.inf), np.where(clusters > 0, clusters - 1, np.inf))


def standard_errors_wide(confidence: Any, freedom: Any, clusters: Any) -> Any:
    """Student's quantile."""
    return stdtrit(least_freedom(freedom, clusters), 0.5 + confidence / 2)


def ends(estimate: Any, margin: Any, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """A straight line can estimate the impossible. Its interval then starts at the range's end."""
    margin = np.maximum(margin, limits.grain)
    lower, upper = estimate - margin, estimate + margin
    if np.any(logged := (np.asarray(limits.logged) > 0) & (estimate > 0)):
        factor = np.exp(np.minimum(margin / np.where(logged, estimate, np.inf), 50))
        lower, upper = np.where(logged, estimate / factor, lower), np.where(logged, estimate * factor, upper)
    lower = np.where(lower >= limits.most, limits.most - margin, lower)
    upper = np.where(upper <= limits.least, limits.least + margin, upper)
    return np.clip(lower, limits.least, limits.most), np.clip(upper, limits.least, limits.most)


def limits_of(margins: Margins, query: str, error: np.ndarray, given: dict[str, Any]) -> Limits:
    """For a query with these arguments by name, in the shape of its standard errors."""
    if query == "covariate_means":
        return Limits()
    if query in ("share", "beyond_reach"):
        return Limits(0.0, 1.0)
    unknown = [-np.inf, np.inf, 0.0, 0.0]  # in a model saved before ranges were
    low, high, step, gap = np.array([margins.ranges.get(name, unknown) for name in margins.grids], float).T
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    unseen = _RULE_OF_THREE / (margins.rows or np.inf)
    shape, statistic = error.shape, given.get("statistic", "mean")
    error = error[..., None] if len(low) == 1 else error
    if query == "cdf":
        thresholds = np.atleast_1d(margins.positions(given["y"])).astype(float)
        certain = (thresholds[:, None] < low) | (thresholds[:, None] >= high)
        limits = Limits(0.0, 1.0, np.where(certain, 0.0, unseen))
    else:
        grain = unseen * np.nan_to_num(high - low, posinf=0) * (statistic == "mean")
        if query in ("quantile", "qte") or statistic == "iqr":
            # A quantile moves in steps, so replicates that agree do not rule the next step out.
            grain = np.where(error < 1e-6 * gap, gap, step)
        if callable(statistic):
            low, high = np.full_like(low, -np.inf), np.full_like(low, np.inf)
        elif statistic != "mean":
            tops = {"variance": (high - low) ** 2 / 4, "sd": (high - low) / 2, "iqr": high - low}
            low, high = np.zeros_like(low), tops.get(statistic, np.ones_like(low))
        if given.get("ratio"):
            limits = Limits(np.where(low >= 0, 0.0, -np.inf), np.inf, 0.0, 1.0 * (low >= 0))
        elif query in ("ate", "qte", "effect"):
            limits = Limits(low - high, high - low, grain)
        else:
            limits = Limits(low, high, grain)
    return Limits(*(np.broadcast_to(part, error.shape).reshape(shape) for part in limits))
