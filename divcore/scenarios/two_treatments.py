"""The paper's two treatments with one binary instrument (section 5.3)."""

import numpy as np

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import coin


class TwoTreatments(Scenario):
    """X1 = Z (2H - 0.5 eX1), X2 = log(2Z + H + eX2 + 7), Y = X1 + 2 X2 + 2H + eY."""

    treatments = ("continuous", "continuous")
    instruments = ("binary",)

    def instrument(self, normal: Array) -> Array:
        return coin(normal)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> list[Array]:
        # The floor binds about once in a million rows, where the logarithm would not exist.
        return [z * (2 * h - 0.5 * e[0]), np.log(np.maximum(2 * z + h + e[1] + 7, 0.1))]

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return self.exact_mean(x, w) + 2 * h + e

    def exact_mean(self, x: Array, w: Array | None) -> Array:
        return x[0] + 2 * x[1]
