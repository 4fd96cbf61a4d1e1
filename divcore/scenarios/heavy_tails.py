"""An outcome with a few extreme rows."""

from dataclasses import dataclass

from divcore.scenarios.base import Array
from divcore.scenarios.laws import student
from divcore.scenarios.small_sample import SmallSample


class HeavyTails(SmallSample):
    """The small-sample design with eY Student t on 2.5 degrees of freedom."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 5_000

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return super().outcome(x, w, h, student(e, 2.5))
