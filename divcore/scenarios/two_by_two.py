"""Two instruments, two treatments and two correlated outcomes."""

from dataclasses import dataclass

import numpy as np

from divcore.scenarios.base import Array, Scenario


class TwoByTwo(Scenario):
    """Xj = Zj + H + eXj, Y1 = X1 - X2 + 2H + eY1, Y2 = sin(X1) + 0.5 X2 - H + eY2."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 5_000

    treatments = ("continuous", "continuous")
    outcomes = ("continuous", "continuous")
    instruments = ("continuous", "continuous")

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return z + h + e

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> list[Array]:
        first, second = self.exact_mean(x, w)
        return [first + 2 * h + e[0], second - h + e[1]]

    def exact_mean(self, x: Array, w: Array | None) -> list[Array]:
        return [x[0] - x[1], np.sin(x[0]) + 0.5 * x[1]]
