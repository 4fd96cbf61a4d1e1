"""Nonlinear designs written after DIV's defaults were fixed. Do not tune on them: write new ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from divcore.scenarios.base import Array, Scenario

Formula = Callable[[Array, Array, Array], Array]


class Design(Scenario):
    """5,000 rows of X = first(Z, H, eX) and Y = second(X, H, eY), all four sources standard normal."""

    def __init__(
        self, name: str, first: Formula, second: Formula, mean: Callable[[Array], Array] | None = None
    ) -> None:
        super().__init__(n=5000)
        self.name, self.first, self.second, self.mean = name, first, second, mean

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Any:
        return self.first(z[0], h[0], e[0])

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Any:
        return self.second(x[0], h[0], e[0])

    def exact_mean(self, x: Array, w: Array | None) -> Any:
        return None if self.mean is None else self.mean(x[0])


def shifted(z: Array, h: Array, e: Array) -> Array:
    return 1.2 * z + 0.8 * h + 0.7 * e


def bounded(z: Array, h: Array, e: Array) -> Array:
    return 4 * special.ndtr(z) + h + 0.6 * e


def years(z: Array, h: Array, e: Array) -> Array:
    return np.clip(np.round(12 + 1.8 * z + 1.3 * h + e), 7, 19)


def visits(x: Array) -> Array:
    return 1.5 + 6 * special.expit(3 * (x - 2))


UNSEEN = [
    Design("tent", shifted, lambda x, h, e: np.maximum(0, 3 - 2 * np.abs(x - 0.4)) + 1.2 * h + 0.6 * e),
    Design("floor and cap", bounded, lambda x, h, e: 1.5 * np.clip(x, 1, 3) - h + 0.7 * e),
    Design("two steps", shifted, lambda x, h, e: 2.0 * (x > -0.8) - 1.5 * (x > 1.1) + 0.3 * x - h + 0.8 * e),
    Design(
        "multiplicative",
        bounded,
        lambda x, h, e: (1 + special.expit(2 * x - 4) * 3) * np.exp(0.3 * e - 0.4 * h),
    ),
    Design("spread grows", shifted, lambda x, h, e: np.cos(1.3 * x) + np.exp(0.25 * x) * (h + 0.7 * e)),
    Design("two modes, confounded", bounded, lambda x, h, e: 2 * np.tanh(x - 2) + 3.0 * (h > 0.4) + 0.5 * e),
    Design("two modes, parting", shifted, lambda x, h, e: x + np.sign(e) * np.logaddexp(0, x + 1) + 0.8 * h),
    Design(
        "whole years",
        years,
        lambda x, h, e: np.sqrt(x) + 0.7 * (x >= 13) - 0.5 * (x == 15) + 0.6 * h + 0.4 * e,
    ),
    Design(
        "counts",
        bounded,
        lambda x, h, e: stats.poisson.ppf(special.ndtr(e), visits(x) * np.exp(0.3 * h - 0.045)),
        visits,
    ),
]
