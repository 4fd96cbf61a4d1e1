"""Takes the covariates' part out of other columns, nonlinearly as far as the rows allow."""

import numpy as np
from scipy import sparse

from divcore.data.extremes import tamed
from divcore.data.sample import Sample
from divcore.numerics.splines import truncated_powers

MAX_TERMS = 300
ROWS_PER_TERM = 10
_MAX_CELLS = 15_000_000
_SCREENED_TARGETS = 8


def standardised(matrix: np.ndarray) -> np.ndarray:
    centred = matrix - matrix.mean(axis=0)
    scale = centred.std(axis=0)
    return centred / np.where(scale > 0, scale, 1)


def row_weights(sample: Sample) -> np.ndarray:
    """Weights with mean one."""
    return np.ones(len(sample)) if sample.weights is None else sample.weights / sample.weights.mean()


def cluster_sums(scores: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    if clusters is None:
        return scores
    return sparse.csr_array((np.ones(len(scores)), (clusters, np.arange(len(scores))))) @ scores


def orthonormal(matrix: np.ndarray, shortest: float) -> np.ndarray:
    """A basis for columns of length one at most, without directions in which they reach under `shortest`."""
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    if (values > max(1e-6, shortest**2)).all():
        return matrix @ (vectors / np.sqrt(values))
    # Cross products lose half the digits, which powers of a calendar year need. A second pass regains them.
    floor = 1e-12
    matrix = matrix @ (vectors / np.sqrt(np.maximum(values, floor)))
    lengths = np.einsum("ij,ij->j", matrix, matrix) * np.maximum(values, floor)
    matrix = matrix[:, lengths > shortest**2]
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    kept = values > min(shortest**2 / floor, 1e-3)
    return matrix @ (vectors[:, kept] / np.sqrt(values[kept]))


class Projection:
    """Weighted least squares on `terms`, which may be collinear, and an intercept or one for each group."""

    def __init__(self, terms: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None) -> None:
        self.weights, self._groups, self._root = weights, groups, np.sqrt(weights)[:, None]
        lengths = np.sqrt(np.einsum("ij,ij,i->j", terms, terms, weights))
        terms = self._centred(terms)
        terms *= self._root
        terms /= np.where(lengths > 0, lengths, 1)
        self._basis = orthonormal(terms, 1e-10)
        self.rank = self._basis.shape[1] + 1

    @classmethod
    def of(cls, sample: Sample, terms: np.ndarray | None = None) -> "Projection":
        """On the covariates, or on `terms` made of them, for targets that are `sample.adjusted`."""
        if terms is None:
            terms = standardised(sample.adjusted("w"))
        elif sample.absorber:
            terms = sample.absorber.within(terms)
        projection = cls(terms, row_weights(sample))
        projection.rank += sample.absorber.spent if sample.absorber else 0
        return projection

    @property
    def leverages(self) -> np.ndarray:
        """Of each row, beyond the intercept's."""
        return np.einsum("ij,ij->i", self._basis, self._basis)

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        targets = self._centred(targets)
        return targets - self._basis @ (self._basis.T @ (targets * self._root)) / self._root

    def _centred(self, matrix: np.ndarray) -> np.ndarray:
        if self._groups is None:
            return matrix - self.weights @ matrix / self.weights.sum()
        totals = np.bincount(self._groups, self.weights)[:, None]
        return matrix - (cluster_sums(matrix * self.weights[:, None], self._groups) / totals)[self._groups]


def flexible_terms(covariates: np.ndarray, targets: np.ndarray, linear: Projection) -> np.ndarray:
    """The covariates, splines of each, and their pairwise products.

    There is one nonlinear term for every ten rows at most. Where that is too few for all of them,
    those that explain most of `targets` go in. Each target's linear index is treated as one more
    covariate, which catches a curved function of a sum. `linear` projects on the covariates alone.
    """
    rows, width = covariates.shape
    budget = min((rows - width) // ROWS_PER_TERM, MAX_TERMS, _MAX_CELLS // rows)
    if width == 0 or budget == 0:
        return standardised(covariates)
    # One wild value would flatten every term of its column, so curves are made of the tamed ones.
    bounded = tamed(covariates)
    raw = standardised(covariates[:, (bounded != covariates).any(axis=0)])
    covariates = standardised(bounded)
    targets = standardised(targets[:, :_SCREENED_TARGETS])
    left = linear.residuals(targets)
    indices = standardised(targets - left) if width > 1 else covariates[:, :0]
    left = standardised(left)

    knots = int(np.clip(rows ** (1 / 3) / 2, 1, 16))
    curved = [column for column in (*covariates.T, *indices.T) if len(np.unique(column[:5000])) > 2]
    curved.sort(key=lambda column: -_curvature(column, left))
    room = max(budget - min(width * (width - 1) // 2, budget // 2), knots + 2)
    terms = [_spline(column, knots) for column in curved[: room // (knots + 2)]]
    products = _best_products(covariates, left, max(budget - len(terms) * (knots + 2), 0))
    return np.column_stack([covariates, raw, *terms, products])


def _curvature(column: np.ndarray, left: np.ndarray) -> float:
    """How much of any residual the means within ten slices of the column explain."""
    slices = np.searchsorted(np.quantile(column[:5000], np.linspace(0.1, 0.9, 9)), column)
    sizes = np.maximum(np.bincount(slices), 1)
    return max(float((np.bincount(slices, target) ** 2 / sizes).sum()) for target in left.T)


def _spline(column: np.ndarray, knots: int) -> np.ndarray:
    # Cosine spacing puts knots into the tails, where equal shares of rows would leave wide gaps.
    levels = (1 - np.cos(np.pi * np.arange(1, knots + 1) / (knots + 1))) / 2
    outward = truncated_powers(column, np.quantile(column, levels), 2, np.where(levels < 0.5, -1.0, 1.0))
    square = column * column
    return np.column_stack([square, square * column, outward])


def _best_products(covariates: np.ndarray, left: np.ndarray, count: int) -> np.ndarray:
    first, second = np.triu_indices(covariates.shape[1], k=1)
    if count < len(first):
        squares = covariates * covariates
        size = np.sqrt(squares.T @ squares) + 1e-12
        scores = [np.abs(covariates.T @ (covariates * target[:, None])) / size for target in left.T]
        best = np.argsort(-np.max(scores, axis=0)[first, second], kind="stable")[:count]
        first, second = first[best], second[best]
    return covariates[:, first] * covariates[:, second]
