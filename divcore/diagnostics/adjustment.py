"""Takes the covariates' part out of other columns, nonlinearly as far as the rows allow."""

import numpy as np
from scipy import sparse

from divcore.data.sample import Sample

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


def sandwich(gram: np.ndarray, scores: np.ndarray, clusters: np.ndarray | None, rank: int) -> np.ndarray:
    """The HC1 or CR1 covariance of a regression's slopes. `rank` counts all its regressors."""
    rows, sums, bread = len(scores), cluster_sums(scores, clusters), np.linalg.inv(gram)
    correction = (rows - 1) / (rows - rank) * len(sums) / (len(sums) - 1)
    return correction * bread @ (sums.T @ sums) @ bread


class Projection:
    """Weighted least squares on an intercept and `terms`, which may be collinear."""

    def __init__(self, terms: np.ndarray, weights: np.ndarray) -> None:
        self._root = np.sqrt(weights)[:, None]
        self._terms = np.column_stack([np.ones(len(terms)), terms])
        self._terms *= self._root
        gram = self._terms.T @ self._terms
        scale = np.sqrt(np.diag(gram))
        scale[scale == 0] = 1
        values, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
        kept = values > 1e-11 * values[-1]
        self.rank = int(kept.sum())
        self._whitener = vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        slopes = self._whitener @ (self._whitener.T @ (self._terms.T @ (targets * self._root)))
        return targets - self._terms @ slopes / self._root


def flexible_projection(covariates: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Projection:
    """A projection on the covariates, splines of each, and their pairwise products.

    There is one nonlinear term for every ten rows at most. Where that is too few for all of them,
    those that explain most of `targets` go in. Each target's linear index is treated as one more
    covariate, which catches a curved function of a sum.
    """
    rows, width = covariates.shape
    covariates = standardised(covariates)
    linear = Projection(covariates, weights)
    budget = min((rows - width) // ROWS_PER_TERM, MAX_TERMS, _MAX_CELLS // rows)
    if width == 0 or budget == 0:
        return linear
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
    return Projection(np.column_stack([covariates, *terms, products]), weights)


def _curvature(column: np.ndarray, left: np.ndarray) -> float:
    """How much of any residual the means within ten slices of the column explain."""
    slices = np.searchsorted(np.quantile(column[:5000], np.linspace(0.1, 0.9, 9)), column)
    sizes = np.maximum(np.bincount(slices), 1)
    return max(float((np.bincount(slices, target) ** 2 / sizes).sum()) for target in left.T)


def _spline(column: np.ndarray, knots: int) -> np.ndarray:
    # Cosine spacing puts knots into the tails, where equal shares of rows would leave wide gaps.
    levels = (1 - np.cos(np.pi * np.arange(1, knots + 1) / (knots + 1))) / 2
    places = np.quantile(column, levels)
    outward = np.where(levels < 0.5, -1.0, 1.0)
    hinges = np.maximum((column[:, None] - places) * outward, 0)
    square = column * column
    return np.column_stack([square, square * column, hinges * hinges])


def _best_products(covariates: np.ndarray, left: np.ndarray, count: int) -> np.ndarray:
    first, second = np.triu_indices(covariates.shape[1], k=1)
    if count < len(first):
        squares = covariates * covariates
        size = np.sqrt(squares.T @ squares) + 1e-12
        scores = [np.abs(covariates.T @ (covariates * target[:, None])) / size for target in left.T]
        best = np.argsort(-np.max(scores, axis=0)[first, second], kind="stable")[:count]
        first, second = first[best], second[best]
    return covariates[:, first] * covariates[:, second]
