"""A generating method whose equations are known, so that every population has a closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtri

from divcore.data.columns import Columns
from divcore.methods.base import Method


class Roy(Method):
    """X = 1{z + v > 1/2}, or z + v itself, and Y = X (slope + gain v) + v + old + (1 + widening X) e."""

    distributional = generates = accepts_weights = has_intervals = True
    slope, gain, widening, errors = 1.0, 1.0, 0.0, 0.1

    def _fit(self, sample):
        self.instruments = Columns.of(sample.z)
        self.population = self.population.with_instruments(sample.z, sample.weights, 1.0)

    def _even_ranks(self, count):
        return stats.qmc.Sobol(3, seed=0).random(count)

    def _treatments_of(self, units, z):
        latent = z.to_numpy() + ndtri(units.ranks[:, :1])
        return 1.0 * (latent > 0.5) if self.treatments.pairs else latent

    def _outcomes_of(self, units, x):
        v, e = ndtri(units.ranks).T[..., None]
        return (
            x * (self.slope + self.gain * v) + v + units.covariates.to_numpy() + (1 + self.widening * x) * e
        )

    def _draws(self, x, w, draws):
        return self._outcomes_of(self._candidates(self.population, 2**13, {}), x.to_numpy()[:, None])

    def _replicates(self):
        changes = np.random.default_rng(0).normal(0, self.errors, (20, 2))
        for number, (slope, widening) in enumerate(changes):
            yield self._with(_replicate=number, slope=self.slope + slope, widening=self.widening + widening)


@pytest.fixture(scope="session")
def roy():
    """Half the rows are old. The instrument is 1 in a quarter of the young and three quarters of the old."""

    def fit(binary=True, **fitting):
        old, z = np.tile([[0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 0, 1, 1, 1]], 250)
        v, e = np.random.default_rng(0).normal(size=(2, 2000))
        x = 1.0 * (z + v > 0.5) if binary else z + v
        return Roy().fit(x + v + e, x, z, pd.DataFrame({"old": old}), **fitting)

    return fit
