"""Single numbers that describe a distribution, from its draws, and their ratios."""

from collections.abc import Callable

import numpy as np

from divcore.data.margins import Margins
from divcore.errors import InputError
from divcore.queries import functionals

Statistic = str | Callable[[np.ndarray], float]

# Below this share of the numerator, a denominator is what rounding left of zero.
_ROUNDING = 1e-12


def _variance(draws: np.ndarray) -> np.ndarray:
    return draws.var(axis=1, dtype=np.float64)


def _iqr(draws: np.ndarray) -> np.ndarray:
    return np.diff(functionals.quantile(np.array([0.25, 0.75]))(draws), axis=1)[:, 0]


def _gini(draws: np.ndarray) -> np.ndarray:
    """E|Y - Y'| / (2 E[Y]), for independent Y and Y'."""
    ordered, count = np.sort(draws, axis=1), draws.shape[1]
    if (least := ordered[:, 0].min()) < 0:
        raise InputError(
            f"The Gini needs values that are never negative, and this model draws {least:.4g}. "
            "Use 'sd' or 'iqr'."
        )
    if not ordered[:, -1].all():
        raise InputError("The Gini divides by the mean, and every draw is zero here. Use 'sd' or 'iqr'.")
    weights = (2 * np.arange(count) + 1 - count) / count
    return np.einsum("d,pdo->po", weights, ordered) / ordered.sum(axis=1)


NAMED: dict[str, functionals.Reduce] = {
    "mean": functionals.mean,
    "variance": _variance,
    "sd": lambda draws: np.sqrt(_variance(draws)),
    "iqr": _iqr,
    "gini": _gini,
}


def name_of(statistic: Statistic) -> str:
    return statistic if isinstance(statistic, str) else getattr(statistic, "__name__", "statistic")


def reducer(statistic: Statistic, margins: Margins) -> functionals.Reduce:
    """From (points, draws, outcomes) to (points, outcomes). Refuses what the outcomes' ranges rule out."""
    if callable(statistic):
        return lambda draws: np.apply_along_axis(_checked(statistic), 1, np.sort(draws, axis=1))
    if not isinstance(statistic, str) or statistic not in NAMED:
        raise InputError(
            f"Unknown statistic {statistic!r}. Choose from {', '.join(NAMED)}, or give a function of draws."
        )
    for name, (least, *_) in margins.ranges.items():
        if statistic == "gini" and (least is None or least < 0):
            raise InputError(
                f"The Gini needs values that are never negative, and {name!r} has negative ones. "
                "Use 'sd' or 'iqr'."
            )
    return NAMED[statistic]


def _checked(function: Callable[[np.ndarray], float]) -> Callable[[np.ndarray], float]:
    def value(draws: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            result = np.asarray(function(draws))
        if result.size != 1 or result.dtype.kind not in "biuf" or not np.isfinite(result).all():
            shown = f"{result.size} values" if result.size != 1 else repr(result.item())
            raise InputError(
                f"The function {name_of(function)} must return one finite number, and gave {shown} for "
                f"draws from {draws.min():.4g} to {draws.max():.4g}."
            )
        return float(result.item())

    return value


def ratio_of(statistic: Statistic) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        if (np.abs(below) <= _ROUNDING * np.abs(above)).any():
            raise InputError(over_zero(statistic, "is zero"))
        return above / below

    return ratio


def over_zero(statistic: Statistic, verdict: str) -> str:
    return f"The ratio divides by the {name_of(statistic)} under x0, which {verdict}. Ask for the difference."
