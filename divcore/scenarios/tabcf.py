"""The six designs of TabCF (arXiv:2605.05993)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import line_then_log, uniform


class TabCF(Scenario):
    """Z ~ U(0, 3), a linear or quadratic first stage, and a log, sine or interaction outcome."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 4_000
        first_stage: Literal["linear", "quadratic"] = "linear"
        outcome: Literal["log", "sine", "interaction"] = "log"

    def instrument(self, normal: Array) -> Array:
        return uniform(normal, 0, 3)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        if self.settings.first_stage == "linear":
            return z + h + e
        return 2 * z + 0.25 * z**2 + (1 + 0.15 * z) * (h + e)

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        mean = self.exact_mean(x, w)
        if mean is None:
            return line_then_log(x, h, e)
        return mean + (x - 1 if self.settings.outcome == "interaction" else -3) * h + e

    def exact_mean(self, x: Array, w: Array | None) -> Array | None:
        means = {"sine": 3 * np.sin(2 * x) + 2 * x, "interaction": 1 + 2 * x + np.cos(2 * x), "log": None}
        return means[self.settings.outcome]
