"""The paper's six designs for interventional means (section 5.1)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import coin, line_then_log, uniform


class MeanDesign(Scenario):
    """X = Z + H + eX, with Z ~ Bernoulli(0.5) or U(0, 3), and a linear, log or sine outcome."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 10_000
        outcome: Literal["linear", "log", "sine"] = "linear"
        instrument: Literal["binary", "continuous"] = "continuous"

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.instruments = (self.settings.instrument,)

    def instrument(self, normal: Array) -> Array:
        return coin(normal) if self.settings.instrument == "binary" else uniform(normal, 0, 3)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return z + h + e

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        mean = self.exact_mean(x, w)
        return line_then_log(x, h, e) if mean is None else mean - 3 * h + e

    def exact_mean(self, x: Array, w: Array | None) -> Array | None:
        return {"linear": x, "sine": 3 * np.sin(1.5 * x) + 2 * x, "log": None}[self.settings.outcome]
