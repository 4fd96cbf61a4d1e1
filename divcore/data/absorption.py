"""Takes fixed effects out of columns, without ever making a dummy."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from divcore.errors import InputError

# A column with less of its spread left than this is absorbed, and comes back as exactly zero.
ABSORBED = 1e-7
# Exact leverages invert a matrix with a row for each level outside the largest set.
MOST_INVERTED_LEVELS = 2_000
_TOLERANCE = 1e-12
_MOST_STEPS = 50_000
_CHUNK_LEVELS = 2_000


class Absorber:
    """Weighted least squares on sets of levels, each given as codes from 0 with none unused.

    The largest set is eliminated exactly, by its means. The others' effects then solve a sparse system (the
    Schur complement) by conjugate gradients, whose steps cost one pass over the pairs of levels that meet.
    """

    def __init__(
        self, sets: Sequence[np.ndarray], weights: np.ndarray | None, clusterings: Sequence[np.ndarray] = ()
    ) -> None:
        self.sets, self._weights, self._clusterings = list(sets), weights, clusterings
        self._totals = [np.bincount(codes, weights).astype(np.float64) for codes in sets]
        self._main, *self._others = np.argsort([-len(totals) for totals in self._totals], kind="stable")
        self._starts = np.cumsum([0, *(len(self._totals[other]) for other in self._others)])

    @cached_property
    def spent(self) -> int:
        """Degrees of freedom beyond the intercept, as fixest counts them: none for a set within clusters."""
        return sum(
            len(totals) - 1
            for codes, totals in zip(self.sets, self._totals, strict=True)
            if not any(is_nested(codes, clusters) for clusters in self._clusterings)
        )

    def within(self, matrix: np.ndarray) -> np.ndarray:
        """The residuals of each column."""
        left = np.empty(matrix.shape, order="F")
        for column, out in zip(matrix.T, left.T, strict=True):
            np.subtract(column, column.mean(), out=out)
            size = out @ out
            for codes, effects in zip(self.sets, self.effects(out), strict=True):
                out -= effects.take(codes)
            if out @ out <= ABSORBED**2 * size:
                out[:] = 0
        return left

    def effects(self, column: np.ndarray) -> list[np.ndarray]:
        """For each set, the effect of each level. Only their sum in a row is unique."""
        weighted = column if self._weights is None else column * self._weights
        sums = [np.bincount(codes, weighted) for codes in self.sets]
        found = {self._main: sums[self._main] / self._totals[self._main]}
        if self._others:
            right = (
                np.concatenate([sums[other] for other in self._others]) - self._meetings.T @ found[self._main]
            )
            solved = self._solve(right, float(np.sqrt(weighted @ column)))
            found[self._main] -= self._meetings @ solved / self._totals[self._main]
            found |= zip(self._others, np.split(solved, self._starts[1:-1]), strict=True)
        return [found[place] for place in sorted(found)]

    def leverages(self) -> np.ndarray:
        """The weight of each row in its own fitted value."""
        codes, totals = self.sets[self._main], self._totals[self._main]
        own = 1 / totals[codes]
        if self._others:
            shares = sparse.diags_array(1 / totals) @ self._meetings
            system = (self._among_others - self._meetings.T @ shares).toarray()
            scale = np.outer(self._scale, self._scale)
            values, vectors = np.linalg.eigh(system * scale)
            vectors = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
            inverse = vectors @ vectors.T * scale
            own += sum(inverse[first, second] for first in self._places for second in self._places)
            for start in range(0, len(totals), _CHUNK_LEVELS):
                some = shares[start : start + _CHUNK_LEVELS]
                rows, pulled = (
                    np.flatnonzero((codes >= start) & (codes < start + _CHUNK_LEVELS)),
                    some @ inverse,
                )
                own[rows] += some.multiply(pulled).sum(axis=1)[codes[rows] - start]
                own[rows] -= 2 * sum(pulled[codes[rows] - start, places[rows]] for places in self._places)
        return own if self._weights is None else own * self._weights

    @cached_property
    def _places(self) -> list[np.ndarray]:
        return [self.sets[other] + start for other, start in zip(self._others, self._starts, strict=False)]

    def _table(self, rows: np.ndarray, height: int) -> sparse.coo_array:
        weights = np.ones(len(rows)) if self._weights is None else self._weights
        count = len(self._places)
        cells = np.tile(rows, count), np.concatenate(self._places)
        return sparse.coo_array((np.tile(weights, count), cells), shape=(height, self._starts[-1]))

    @cached_property
    def _meetings(self) -> sparse.csr_array:
        """The weight that each level of the largest set shares with each other level."""
        return self._table(self.sets[self._main], len(self._totals[self._main])).tocsr()

    @cached_property
    def _among_others(self) -> sparse.csr_array:
        if len(self._others) == 1:
            return sparse.diags_array(self._totals[self._others[0]]).tocsr()
        return sum(self._table(places, self._starts[-1]).tocsr() for places in self._places)

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.concatenate([self._totals[other] for other in self._others]) ** -0.5

    def _solve(self, right: np.ndarray, size: float) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, cg

        scale, meetings, totals = self._scale, self._meetings, self._totals[self._main]

        def times(vector: np.ndarray) -> np.ndarray:
            vector = vector * scale
            return (self._among_others @ vector - meetings.T @ (meetings @ vector / totals)) * scale

        system = LinearOperator((len(right),) * 2, times, dtype=np.float64)
        size = size or 1.0
        solved, failed = cg(system, right * scale, rtol=0, atol=_TOLERANCE * size, maxiter=_MOST_STEPS)
        if failed:
            raise InputError(
                "the sets of fixed effects share too few rows to be told apart to full precision. "
                "Leave one out, or merge its levels."
            )
        return solved * scale


def is_nested(fine: np.ndarray, coarse: np.ndarray) -> bool:
    """Whether each level of `fine` lies within one of `coarse`."""
    home = np.empty(fine.max() + 1, dtype=coarse.dtype)
    home[fine] = coarse
    return bool((home[fine] == coarse).all())


def in_company(sets: Sequence[np.ndarray], counts: np.ndarray | None = None) -> np.ndarray:
    """The rows left once those alone in a level, which it fits exactly, are dropped again and again."""
    kept = np.ones(len(sets[0]), dtype=bool)
    rows, sets = np.arange(len(kept)), list(sets)
    while True:
        sizes = [np.bincount(codes, None if counts is None else counts[rows]) for codes in sets]
        if not any((size == 1).any() for size in sizes):
            return kept
        alone = np.logical_or.reduce([(size == 1)[codes] for size, codes in zip(sizes, sets, strict=True)])
        kept[rows[alone]] = False
        rows, sets = rows[~alone], [codes[~alone] for codes in sets]
