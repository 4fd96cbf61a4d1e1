"""An effect that varies with a covariate."""

from dataclasses import dataclass

import numpy as np

from divcore.scenarios.base import Array, Scenario


class VaryingEffect(Scenario):
    """X = Z + 0.5 W1^2 + H + eX, Y = (1 + 0.5 W1) X + 2 sin(2 W2) - 2H + eY, among ten covariates."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 5_000

    covariates = 10

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return z + 0.5 * w[0] ** 2 + h + e

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return self.exact_mean(x, w) - 2 * h + e

    def exact_mean(self, x: Array, w: Array | None) -> Array:
        return x if w is None else (1 + 0.5 * w[0]) * x + 2 * np.sin(2 * w[1])
