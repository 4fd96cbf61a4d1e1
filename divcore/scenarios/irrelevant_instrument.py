"""A design in which no effect is identified."""

from dataclasses import dataclass

from divcore.scenarios.base import Array
from divcore.scenarios.small_sample import SmallSample


class IrrelevantInstrument(SmallSample):
    """The small-sample design with Z left out of X."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 2_000

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return h + e
