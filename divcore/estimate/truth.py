"""A simulator's true interventional law, with the queries of a fitted method."""

from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.errors import InputError
from divcore.queries import functionals
from divcore.scenarios.base import Scenario
from divcore.seeds import derive_seed

REFERENCE_ROWS = 20_000
CURVE_DRAWS = 10_000
ARM_DRAWS = 200_000


class Truth:
    """Results always have a trailing outcome axis. Means are exact; the rest come from seeded draws."""

    def __init__(self, scenario: Scenario, sample: Sample) -> None:
        self.scenario, self.observed = scenario, sample

    @cached_property
    def reference(self) -> Sample:
        """Observed rows that no fit has seen, the same for every seed and sample size."""
        larger = type(self.scenario)(**{**asdict(self.scenario.settings), "n": REFERENCE_ROWS})
        rows = larger.simulate(np.random.default_rng(derive_seed("reference rows")))
        # A file made by this design has its own names for the same columns.
        frames = {role: (getattr(rows, role), getattr(self.observed, role)) for role in "yxw"}
        if any(ours.shape[1] != theirs.shape[1] for ours, theirs in frames.values()):
            raise InputError(
                f"{type(self.scenario).__name__} has other outcomes, treatments or covariates than the data, "
                "so it cannot be their truth. Check the study's `truth` and column roles."
            )
        return replace(
            rows, **{role: ours.set_axis(theirs.columns, axis=1) for role, (ours, theirs) in frames.items()}
        )

    def mean(self, x: pd.DataFrame, w: pd.DataFrame | None = None) -> np.ndarray:
        return self.scenario.true_mean(x, w)

    def sample(self, x: pd.DataFrame, draws: int) -> np.ndarray:
        return self.scenario.intervene(x, draws, np.random.default_rng(derive_seed("true draws")))

    def quantile(self, x: pd.DataFrame, levels: np.ndarray, draws: int = CURVE_DRAWS) -> np.ndarray:
        return self._reduce(x, draws, functionals.quantile(levels))

    def cdf(self, x: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        return self._reduce(x, ARM_DRAWS, functionals.cdf(y))

    def ate(self, x1: pd.DataFrame, x0: pd.DataFrame, w: pd.DataFrame | None = None) -> np.ndarray:
        return self.mean(x1, w) - self.mean(x0, w)

    def qte(self, x1: pd.DataFrame, x0: pd.DataFrame, levels: np.ndarray) -> np.ndarray:
        # Both sides start from one seed, so most Monte Carlo error cancels in the difference.
        return self.quantile(x1, levels, ARM_DRAWS) - self.quantile(x0, levels, ARM_DRAWS)

    def _reduce(self, x: pd.DataFrame, draws: int, reduce: functionals.Reduce) -> np.ndarray:
        return functionals.over_draws(
            lambda points, _, count: self.sample(points, count), x, None, draws, reduce
        )
