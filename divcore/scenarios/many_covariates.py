"""Twenty covariates, of which three matter."""

from dataclasses import dataclass

from divcore.scenarios.base import Array, Scenario


class ManyCovariates(Scenario):
    """s = 0.5 (W1 + W2 + W3), X = 0.5 Z + s + H + eX, Y = X + s - 3H + eY."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 2_000

    covariates = 20

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return 0.5 * z + 0.5 * w[:3].sum(axis=0) + h + e

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return self.exact_mean(x, w) - 3 * h + e

    def exact_mean(self, x: Array, w: Array | None) -> Array:
        return x if w is None else x + 0.5 * w[:3].sum(axis=0)
