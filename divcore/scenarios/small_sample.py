"""The plainest confounded line, by default on few rows."""

from dataclasses import dataclass

from divcore.scenarios.base import Array, Scenario


class SmallSample(Scenario):
    """X = Z + H + eX, Y = X - 2H + eY."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 200

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return z + h + e

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return x - 2 * h + e

    def exact_mean(self, x: Array, w: Array | None) -> Array:
        return x
