"""A robust F test that holds its level when a few rows or clusters carry the instruments.

With orthonormal instruments U, cluster g has the leverage matrix L = U_g'U_g. Its score is divided by the
root of one less its leverage (CR2), and the k slopes get Hotelling's test with
k (k + 1) / sum_g [tr(L)^2 + tr(L^2)] effective clusters. That count falls further if weights, or noise shared
within clusters, would make the scores more uneven than the leverages. Without clusters each row is one.
"""

import math

import numpy as np
from scipy import linalg, special

from divcore.data.margins import effective_count
from divcore.diagnostics.adjustment import Projection, cluster_sums, orthonormal
from divcore.diagnostics.clustering import meats

# With this many effective clusters an instrument, the usual HC1 or CR1 test is right, and is used as it is.
AMPLE_UNITS = 80
_LEAST_FREEDOM = 0.5
_ALONE = 0.95
# The share of the noise that a cluster is taken to have in common, for counting effective clusters only.
_SHARED_NOISE = 0.2


class Wald:
    """Tests that orthonormal instruments, adjusted for `spent` regressors, have no slope on a target.

    With a `second` way of clustering, tests add the covariances of both ways, and so reject too seldom.
    """

    def __init__(
        self,
        basis: np.ndarray,
        weights: np.ndarray,
        clusters: np.ndarray | None,
        spent: int,
        second: np.ndarray | None = None,
    ) -> None:
        self.second = second
        self.basis, self.weights, self.clusters, self.spent = basis, weights, clusters, spent
        rows, self.width = basis.shape
        traces, squares = _leverages(basis, clusters)
        self._traces = traces
        self.units = units = len(traces)
        self.effective_units = self.width * (self.width + 1) / max((traces**2 + squares).sum(), 1e-300)
        self.effective_units *= min(effective_count(self._score_variances()) / effective_count(traces), 1)
        self._usual = math.sqrt((rows - 1) / max(rows - spent - self.width, 1) * units / (units - 1))
        self.ample = self.effective_units >= AMPLE_UNITS * max(self.width, 1)
        if self.ample:
            self.freedom: float = units - 1 if clusters is not None else rows - spent - self.width
            self._inflation, self._hotelling = np.full(units, self._usual), 1.0
        else:
            self.freedom = min(self.effective_units, units, rows - spent) - self.width
            # Where an instrument is constant in a cluster, the intercept absorbs that cluster's noise too.
            absorbed = (squares + self._shared() / weights.sum()) / np.maximum(traces, 1e-300)
            left = np.maximum(1 - absorbed, 1e-12)
            self._inflation = np.sqrt(rows / max(rows - spent, 1) / left)
            self._hotelling = self.freedom / max(self.freedom + self.width - 1, _LEAST_FREEDOM)

    @classmethod
    def of(
        cls,
        instruments: np.ndarray,
        adjustment: Projection,
        clusters: np.ndarray | None,
        own: float = 1e-10,
        second: np.ndarray | None = None,
    ) -> "Wald":
        """Drops directions of the standardised `instruments` with under `own` of their variance left."""
        root = np.sqrt(adjustment.weights / adjustment.weights.sum())[:, None]
        basis = orthonormal(adjustment.residuals(instruments) * root, math.sqrt(own))
        return cls(basis, adjustment.weights, clusters, adjustment.rank, second)

    def shared_out(self) -> "Wald":
        """Without the directions that one cluster has to itself, as a level with one row does.

        They are fitted exactly, so nothing shows their noise, and a test would take it for an effect.
        """
        alone = _ALONE * (1 - self.spent / len(self.basis))
        own = [np.empty((0, self.width))]
        for unit in np.flatnonzero(self._traces > alone):
            block = self.basis[[unit]] if self.clusters is None else self.basis[self.clusters == unit]
            _, lengths, directions = np.linalg.svd(block, full_matrices=False)
            own.append(directions[lengths**2 > alone])
        if not (found := np.vstack(own)).size:
            return self
        rest = self.basis @ linalg.null_space(found)
        return Wald(rest, self.weights, self.clusters, self.spent + len(found), self.second)

    @property
    def testable(self) -> bool:
        return self.width > 0 and self.freedom >= _LEAST_FREEDOM

    def regression(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes, and scores whose cross product is their covariance. `target` includes the weights' root."""
        slopes = self.basis.T @ target
        rows = self.basis * (target - self.basis @ slopes)[:, None]
        scores = cluster_sums(rows, self.clusters) * self._inflation[:, None]
        if self.second is not None:
            scores = np.vstack([scores, cluster_sums(rows, self.second) * self._usual])
        return slopes, scores

    def usual(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes, and their HC1, CR1 or two-way covariance."""
        slopes = self.basis.T @ target
        usual, positive = meats(
            self.basis * (target - self.basis @ slopes)[:, None], self.clusters, self.second
        )
        return slopes, (usual if (np.linalg.eigvalsh(usual) > 0).all() else positive) * self._usual**2

    def critical(self, level: float) -> float:
        """The quadratic form of the slopes above which the test rejects."""
        return float(special.fdtri(self.width, self.freedom, level)) * self.width / self._hotelling

    def usual_f(self, target: np.ndarray) -> float:
        """The HC1 or CR1 statistic, as other software reports it."""
        return _quadratic_form(*self.usual(target)) / max(self.width, 1)

    def p_value(self, target: np.ndarray) -> float:
        """NaN where too few rows or clusters carry the instruments."""
        if not self.testable:
            return math.nan
        slopes, scores = self.regression(target)
        statistic = _quadratic_form(slopes, scores.T @ scores) * self._hotelling / self.width
        return float(special.fdtrc(self.width, self.freedom, statistic))

    def index_p_value(self, target: np.ndarray) -> float:
        """For any number of instruments: does the index that the other clusters suggest predict each one?"""
        if self.width < 2:
            return self.p_value(target)
        scores = cluster_sums(self.basis * target[:, None], self.clusters)
        # Adjusting for the mean and the covariates spreads part of each one's noise over the others.
        kept = max(1 - self.spent / len(target), 1e-3) * (1 - 1 / self.units)
        others = scores.sum(axis=0) - scores / kept
        index = np.einsum("ij,ij->i", self.basis, others if self.clusters is None else others[self.clusters])
        single = Wald(index[:, None] / (np.linalg.norm(index) or 1), self.weights, self.clusters, self.spent)
        if not single.testable:
            return math.nan
        (slope,), spread = single.regression(target)
        # Each pair of clusters enters twice, once on either side, which doubles the variance.
        return float(special.stdtr(single.freedom, -slope / (math.sqrt(2) * np.linalg.norm(spread) + 1e-300)))

    def _score_variances(self) -> np.ndarray:
        own = np.einsum("ij,ij,i->i", self.basis, self.basis, self.weights)
        if self.clusters is None:
            return own
        return (1 - _SHARED_NOISE) * np.bincount(self.clusters, own) + _SHARED_NOISE * self._shared()

    def _shared(self) -> np.ndarray:
        """The variance of each cluster's score, if all its rows had the same unit noise."""
        return (cluster_sums(self.basis * np.sqrt(self.weights)[:, None], self.clusters) ** 2).sum(axis=1)


def _quadratic_form(slopes: np.ndarray, covariance: np.ndarray) -> float:
    values, vectors = linalg.eigh(covariance)
    if not len(values) or values[0] <= 1e-12 * values[-1]:
        return math.nan
    return float(((slopes @ vectors) ** 2 / values).sum())


def _leverages(basis: np.ndarray, clusters: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """tr(L) and tr(L^2) of each cluster."""
    rows = np.einsum("ij,ij->i", basis, basis)
    traces = rows if clusters is None else np.bincount(clusters, rows)
    squares = traces**2
    if clusters is not None and basis.shape[1] > 1:
        sizes, order = np.bincount(clusters), np.argsort(clusters, kind="stable")
        starts = sizes.cumsum() - sizes
        for size in np.unique(sizes):
            blocks = basis[order[starts[sizes == size, None] + np.arange(size)]]
            blocks = blocks if size < basis.shape[1] else blocks.mT
            squares[sizes == size] = ((blocks @ blocks.mT) ** 2).sum(axis=(1, 2))
    return traces, squares
