"""The paper's weak instrument (section 5.4)."""

from dataclasses import dataclass

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import softplus, uniform


class WeakInstrument(Scenario):
    """Z ~ U(-3, 3), noises U(-1, 1), X = 0.5 Z (3H + eX + alpha), Y = 0.5 softplus(2X - 3H + eY).

    At alpha = 0 the instrument moves only the spread of X.
    """

    @dataclass(frozen=True)
    class Settings:
        n: int = 10_000
        alpha: float = 1.0

    def instrument(self, normal: Array) -> Array:
        return uniform(normal, -3, 3)

    def noise(self, normal: Array) -> Array:
        return uniform(normal, -1, 1)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return 0.5 * z * (3 * h + e + self.settings.alpha)

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return 0.5 * softplus(2 * x - 3 * h + e)
