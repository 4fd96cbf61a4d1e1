"""How far an interval reaches on each side of its estimate."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from divcore.data.margins import Margins

# With no event among n rows, a risk of up to 3 / n is plausible.
_RULE_OF_THREE = 3


class Limits(NamedTuple):
    """An interval stays from `least` to `most`, and otherwise reaches at least `grain` to each side."""

    least: Any = -np.inf
    most: Any = np.inf
    grain: Any = 0.0


def standard_errors_wide(confidence: Any, freedom: Any, clusters: Any) -> Any:
    """Student's quantile. Few replicates (`freedom`) or few clusters each limit it; 0 means no limit."""
    limits = np.where(freedom > 0, freedom, np.inf), np.where(clusters > 0, clusters - 1, np.inf)
    return stdtrit(np.minimum(*limits), 0.5 + confidence / 2)


def ends(estimate: Any, margin: Any, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """A straight line can estimate the impossible. Its interval then starts at the range's end."""
    margin = np.maximum(margin, limits.grain)
    lower, upper = estimate - margin, estimate + margin
    lower = np.where(lower >= limits.most, limits.most - margin, lower)
    upper = np.where(upper <= limits.least, limits.least + margin, upper)
    return np.clip(lower, limits.least, limits.most), np.clip(upper, limits.least, limits.most)


def limits_of(
    margins: Margins, query: str, error: np.ndarray, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Limits:
    """For a query with these arguments, in the shape of its standard errors."""
    unknown = [-np.inf, np.inf, 0.0, 0.0]  # in a model saved before ranges were
    low, high, step, gap = np.array([margins.ranges.get(name, unknown) for name in margins.grids], float).T
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    shape, unseen = error.shape, _RULE_OF_THREE / (margins.rows or np.inf)
    error = error[..., None] if len(low) == 1 else error
    if query == "cdf":
        thresholds = np.atleast_1d(margins.positions(kwargs["y"] if "y" in kwargs else args[1])).astype(float)
        certain = (thresholds[:, None] < low) | (thresholds[:, None] >= high)
        limits = Limits(0.0, 1.0, np.where(certain, 0.0, unseen))
    else:
        if query in ("quantile", "qte"):
            # A quantile moves in steps, so replicates that agree do not rule the next step out.
            grain = np.where(error < 1e-6 * gap, gap, step)
        else:
            grain = unseen * np.nan_to_num(high - low, posinf=0)
        limits = (
            Limits(low - high, high - low, grain) if query in ("ate", "qte") else Limits(low, high, grain)
        )
    return Limits(*(np.broadcast_to(part, error.shape).reshape(shape) for part in limits))
