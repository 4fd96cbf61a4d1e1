"""Random worlds in which units select on their gains, with the true law of every population."""

from functools import cached_property

import numpy as np
from scipy import special, stats

from benchmarks.worlds import MonotoneWorld, Traits

UNITS = 2**17


class GainsWorld(MonotoneWorld):
    """Those whose noise takes more treatment also gain more from it, or less."""

    def __init__(self, seed: int, family: str, traits: Traits) -> None:
        super().__init__(seed, family, traits)
        self.gain = self.rng.choice([-1, 1]) * self.rng.uniform(0.3, 0.8)

    def outcome(self, x, z, w, v, e):
        dose = x if self.traits.treatment == "binary" else x / 2.8
        latent = super().outcome(x, z, w, v, e)
        if self.traits.outcome == "positive":
            return latent * np.exp(0.6 * self.gain * np.tanh(dose) * v)
        return latent + self.gain * dose * v

    @cached_property
    def units(self) -> tuple[np.ndarray, ...]:
        return self._sources(
            stats.qmc.MultivariateNormalQMC(np.zeros(4 + self.covariates), seed=0).random(UNITS)
        )

    def taken(self, instrument: float | None = None) -> np.ndarray:
        """Each unit's treatment, at its own instrument or at this one."""
        z, w, v, a, _ = self.units
        return self._typed(self.treatment(z if instrument is None else np.full(UNITS, instrument), w, v, a))

    def under(self, x: float | np.ndarray, rank: float | None = None) -> np.ndarray:
        """Each unit's outcome, with its own noise or with that of this rank."""
        z, w, v, _, e = self.units
        v = v if rank is None else np.full(UNITS, special.ndtri(rank))
        return self.outcome(np.broadcast_to(x, UNITS), z, w, v, e)


class ShapeWorld(GainsWorld):
    """A binary treatment adds `shift` standard deviations, and widens the outcome about its mean."""

    def __init__(self, seed: int, family: str, rows: int, shift: float, widening: float) -> None:
        super().__init__(seed, family, Traits(rows, "binary"))
        z, w, v, _, e = self.units
        untreated = MonotoneWorld.outcome(self, np.zeros(UNITS), z, w, v, e)
        self.centre, self.shift, self.widening = untreated.mean(), shift * untreated.std(), widening

    def outcome(self, x, z, w, v, e):
        untreated = MonotoneWorld.outcome(self, np.zeros(len(x)), z, w, v, e)
        return untreated + x * (self.shift + self.widening * (untreated - self.centre))
