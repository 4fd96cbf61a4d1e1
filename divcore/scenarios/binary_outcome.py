"""A yes-or-no outcome of a continuous treatment."""

from dataclasses import dataclass

import numpy as np

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import uniform


class BinaryOutcome(Scenario):
    """X = Z + H + eX, Y = 1{0.5 X - H + eY > 0}."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 5_000

    outcomes = ("binary",)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return z + h + e

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return 0.5 * x - h + e > 0

    def exact_mean(self, x: Array, w: Array | None) -> Array:
        return uniform(0.5 * x / np.sqrt(2))
