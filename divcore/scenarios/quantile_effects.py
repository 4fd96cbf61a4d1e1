"""The paper's quantile effects of a binary treatment (section 5.2)."""

from dataclasses import dataclass
from typing import Literal

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import logistic, softplus


class QuantileEffects(Scenario):
    """Z, H and the noises are standard logistic, and X = 1{4Z + 4H > eX}.

    Scenario 1 has Y = softplus(18 + 8X + 6H). Scenario 2 has Y = 2 + (X + 1)^2 + 3(X + 1) + 2H + eY,
    whose effect is 6 at every level.
    """

    @dataclass(frozen=True)
    class Settings:
        n: int = 1_000
        scenario: Literal[1, 2] = 1

    treatments = ("binary",)

    def instrument(self, normal: Array) -> Array:
        return logistic(normal)

    def noise(self, normal: Array) -> Array:
        return logistic(normal)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return 4 * z + 4 * h > e

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        mean = self.exact_mean(x, w)
        return softplus(18 + 8 * x + 6 * h) if mean is None else mean + 2 * h + e

    def exact_mean(self, x: Array, w: Array | None) -> Array | None:
        return 2 + (x + 1) ** 2 + 3 * (x + 1) if self.settings.scenario == 2 else None
