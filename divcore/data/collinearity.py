"""Which columns add nothing to the columns before them."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from divcore.data.columns import Columns

# Share of a column's variance left unexplained. Single-precision rounding leaves about 1e-14.
TOLERANCE = 1e-10
# Terms that cancel, as in (a + b) - b where b dwarfs a, leave this share of their own variance.
_CANCELLATION = 1e-14
_CHUNK_CELLS = 4_000_000


class Span:
    """The linear span of an intercept and the columns added so far, kept as partial correlations."""

    def __init__(self, scatter: np.ndarray) -> None:
        scale = np.sqrt(np.diag(scatter))
        scale[scale == 0] = 1
        self._left = scatter / np.outer(scale, scale)
        self._terms = np.eye(len(scale))  # what is left of each column, as a sum of the columns

    def add(self, columns: Iterable[int]) -> list[int]:
        """Add these columns in turn, and return those that were not in the span yet."""
        added = []
        for column in columns:
            if not self.contains(column):
                slopes = self._left[column] / self._left[column, column]
                self._left -= np.outer(slopes, self._left[column])
                self._terms -= np.outer(slopes, self._terms[column])
                added.append(column)
        return added

    def contains(self, column: int) -> bool:
        terms = self._terms[column]
        return bool(self._left[column, column] <= TOLERANCE + _CANCELLATION * (terms @ terms))


def independent_columns(matrix: np.ndarray) -> list[int]:
    """Columns of `matrix` that an intercept and the earlier columns do not determine.

    Two categoricals can share a dummy, and a subset of rows can empty a level, so even the matrix
    of a checked Sample may lack full rank.
    """
    shifted = matrix - matrix[:1]
    shifted -= shifted.mean(axis=0)
    return Span(shifted.T @ shifted).add(range(matrix.shape[1]))


def columns_beyond(covariates: np.ndarray, block: np.ndarray) -> list[int]:
    """Columns of `block` that an intercept, `covariates` and its own earlier columns do not determine."""
    width = covariates.shape[1]
    return [j - width for j in independent_columns(np.hstack([covariates, block])) if j >= width]


def scatter_matrix(frames: Sequence[pd.DataFrame]) -> np.ndarray:
    """Centred cross products of the frames' encoded columns, without encoding all rows at once."""
    columns = [Columns.of(frame) for frame in frames]
    rows, width = len(frames[0]), sum(part.width for part in columns)
    step = max(_CHUNK_CELLS // width, 1)
    scatter, total, origin = np.zeros((width, width)), np.zeros(width), None
    for start in range(0, rows, step):
        parts = zip(columns, frames, strict=True)
        chunk = np.hstack([part.matrix(frame.iloc[start : start + step]) for part, frame in parts])
        # Measuring from near the mean keeps a column offset by 1e9 from cancelling.
        origin = chunk.mean(axis=0) if origin is None else origin
        chunk -= origin
        scatter += chunk.T @ chunk
        total += chunk.sum(axis=0)
    return scatter - np.outer(total, total) / rows
