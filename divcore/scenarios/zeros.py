"""A binary treatment, and an outcome with a mass at zero."""

from dataclasses import dataclass

import numpy as np

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import coin, uniform


class Zeros(Scenario):
    """Z ~ Bernoulli(0.5), X = 1{3Z - 1.5 + H + eX > 0}, Y = max(0, X + H + eY)."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 5_000

    treatments = ("binary",)
    instruments = ("binary",)
    mass_point = True

    def instrument(self, normal: Array) -> Array:
        return coin(normal)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return 3 * z - 1.5 + h + e > 0

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return np.maximum(0, x + h + e)

    def exact_mean(self, x: Array, w: Array | None) -> Array:
        return x * uniform(x / np.sqrt(2)) + np.exp(-(x**2) / 4) / np.sqrt(np.pi)
