"""Rows that come in clusters, so that intervals which ignore them are too narrow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from divcore.errors import InputError
from divcore.scenarios.base import Array
from divcore.scenarios.small_sample import SmallSample


class Clustered(SmallSample):
    """The small-sample design, with half the variance of Z, H and each noise shared within a cluster."""

    @dataclass(frozen=True)
    class Settings:
        n: int = 1_000
        cluster_size: int = 10

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if not 1 <= self.settings.cluster_size <= self.settings.n / 2:
            raise InputError(f"cluster_size is {self.settings.cluster_size}. Choose from 1 to half of n.")

    def clusters(self) -> Array:
        return np.arange(self.settings.n) // self.settings.cluster_size
