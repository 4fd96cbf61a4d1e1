"""The demand design of Hartford, Lewis, Leyton-Brown and Taddy (2017), as scaled in shaodaqian/DML-IV."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from divcore.scenarios.base import Array, Scenario

TYPES = 7


def seasonality(time: Array) -> Array:
    return 2 * ((time - 5) ** 4 / 600 + np.exp(-4 * (time - 5) ** 2) + time / 10 - 2)


class Demand(Scenario):
    """X is a price, W1 a time and W2 a type of customer. Their effects on sales multiply."""

    covariates = 2
    covariate_levels = (0, TYPES)

    def covariate(self, normal: Array) -> Array:
        return np.stack([10 * ndtr(normal[0]), np.ceil(TYPES * ndtr(normal[1])).clip(1, TYPES)])

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Any:
        return 25 + (z[0] + 3) * seasonality(w[0]) + h[0]

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Any:
        sensitivity = w[1] * seasonality(w[0])
        return (10 * sensitivity + (sensitivity - 2) * x[0] + 292.1) / 158 + 0.9 * h[0] + 0.19**0.5 * e[0]
