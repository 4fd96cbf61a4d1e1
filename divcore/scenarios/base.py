"""The interface of a simulator: structural equations, from which rows and the truth both follow."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from divcore.data.limits import MAX_ROWS, MIN_ROWS
from divcore.data.sample import Sample, make_sample
from divcore.data.shape import Kind, Shape
from divcore.errors import InputError

Array = np.ndarray
_INTEGRATION_POINTS = 2**14
_CHUNK_CELLS = 1_000_000


class Scenario:
    """X = treatment(Z, W, H, eX) and Y = outcome(X, W, H, eY), with H a hidden confounder.

    A subclass writes those two equations. Their arguments have one entry a column on the first axis, so
    `w[0]` is the first covariate, and the other axes broadcast; several columns are returned as a list.
    Z, W, H and the noises are independent and standard normal, unless `instrument`, `covariate` or `noise`
    maps them to another law.
    """

    @dataclass(frozen=True)
    class Settings:
        n: int = 10_000

    treatments: ClassVar[tuple[Kind, ...]] = ("continuous",)
    outcomes: ClassVar[tuple[Kind, ...]] = ("continuous",)
    mass_point: ClassVar[bool] = False
    covariates: ClassVar[int] = 0
    covariate_levels: ClassVar[tuple[int, ...]] = ()  # k for a category with the values 1 to k, else 0
    instruments: tuple[Kind, ...] = ("continuous",)

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = self.Settings(**settings)
        if not MIN_ROWS <= self.settings.n <= MAX_ROWS:
            raise InputError(f"n is {self.settings.n:,}. Choose from {MIN_ROWS} to {MAX_ROWS:,} rows.")

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Any:
        raise NotImplementedError

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Any:
        raise NotImplementedError

    def instrument(self, normal: Array) -> Array:
        """The instruments, from standard normal values."""
        return normal

    def covariate(self, normal: Array) -> Array:
        """The covariates, from standard normal values."""
        return normal

    def noise(self, normal: Array) -> Array:
        """The confounder and both noises, from standard normal values."""
        return normal

    def exact_mean(self, x: Array, w: Array | None) -> Any:
        """E[Y | do(x), w] in closed form, averaged over W if `w` is None. Without one, we integrate."""
        return None

    def clusters(self) -> Array | None:
        """Each row's cluster. Within one, half the variance of every normal source is shared."""
        return None

    @property
    def shape(self) -> Shape:
        return Shape(
            rows=self.settings.n,
            treatments=self.treatments,
            outcomes=self.outcomes,
            instruments=self.instruments,
            covariates=self.covariates,
            treatment_width=len(self.treatments),
            instrument_width=len(self.instruments),
            covariate_width=self.covariates + sum(levels - 2 for levels in self.covariate_levels if levels),
            clustered=self.clusters() is not None,
            mass_point=self.mass_point,
        )

    def simulate(self, rng: np.random.Generator) -> Sample:
        """Observed rows, with columns Y, X, Z and W (numbered where there are several)."""
        clusters = self.clusters()

        def normal(columns: int) -> Array:
            own = rng.standard_normal((columns, self.settings.n))
            if clusters is None:
                return own
            return (own + rng.standard_normal((columns, clusters.max() + 1))[:, clusters]) / np.sqrt(2)

        z, w, h = (
            self.instrument(normal(len(self.instruments))),
            self.covariate(normal(self.covariates)),
            self.noise(normal(1)),
        )
        x = _stacked(self.treatment(z, w, h, self.noise(normal(len(self.treatments)))), self.settings.n)
        y = _stacked(self.outcome(x, w, h, self.noise(normal(len(self.outcomes)))), self.settings.n)
        covariates = _frame("W", w)
        for name in itertools.compress(covariates, self.covariate_levels):
            covariates[name] = covariates[name].astype(int).astype(str).astype("category")
        return make_sample(_frame("Y", y), _frame("X", x), _frame("Z", z), covariates, clusters=clusters)

    def intervene(self, x: Any, draws: int, rng: np.random.Generator, w: Any = None) -> Array:
        """Draws of Y under do(X = x): (points, draws, outcomes). All points share the same noise."""
        normal = rng.standard_normal((1 + len(self.outcomes) + self.covariates, draws))
        return self._respond(*self._points(x, w), normal)

    def true_mean(self, x: Any, w: Any = None) -> Array:
        """E[Y | do(X = x)]: (points, outcomes). Exact, or by quasi-Monte Carlo to about 1e-3."""
        x, w = self._points(x, w)
        points = x.shape[1]
        exact = self.exact_mean(x, w)
        if exact is not None:
            return _stacked(exact, points).T

        from scipy.stats import qmc

        sources = np.zeros(1 + len(self.outcomes) + self.covariates)
        normal = qmc.MultivariateNormalQMC(sources, seed=0).random(_INTEGRATION_POINTS).T
        step = _CHUNK_CELLS // _INTEGRATION_POINTS
        chunks = [slice(start, start + step) for start in range(0, points, step)]
        means = [self._respond(x[:, at], w if w is None else w[:, at], normal).mean(axis=1) for at in chunks]
        return np.concatenate(means)

    def _points(self, x: Any, w: Any) -> tuple[Array, Array | None]:
        """Columns are taken by position, so that a file's own names serve as well as ours."""
        x = np.asarray(x, dtype=np.float64).reshape(-1, len(self.treatments)).T
        if w is None or self.covariates == 0:
            return x, None
        w = np.asarray(w, dtype=np.float64).reshape(-1, self.covariates).T
        points = max(x.shape[1], w.shape[1])
        return np.broadcast_to(x, (len(x), points)), np.broadcast_to(w, (len(w), points))

    def _respond(self, x: Array, w: Array | None, normal: Array) -> Array:
        h, e, population = np.split(normal[:, None], [1, 1 + len(self.outcomes)])
        y = self.outcome(
            x[..., None],
            self.covariate(population) if w is None else w[..., None],
            self.noise(h),
            self.noise(e),
        )
        return np.moveaxis(_stacked(y, x.shape[1], normal.shape[1]), 0, -1)


def _stacked(columns: Any, *shape: int) -> Array:
    """An equation's result as floats of shape (columns, *shape)."""
    if not isinstance(columns, list | tuple) and np.ndim(columns) <= len(shape):
        columns = [columns]
    parts = [np.broadcast_to(column, (1, *shape)) for column in columns]
    return np.concatenate(parts, dtype=np.float64)


def _frame(letter: str, columns: Array) -> pd.DataFrame:
    names = [letter] if len(columns) == 1 else [f"{letter}{place + 1}" for place in range(len(columns))]
    return pd.DataFrame(columns.T, columns=names)
