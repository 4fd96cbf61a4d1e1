"""Which columns add nothing to the columns before them."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.linalg import lapack, solve_triangular

# Shares of a column's spread that are left unexplained. Above NEAR a column plainly stands by itself.
NEAR = 1e-2
_NEGLIGIBLE = 1e-5
# Terms that cancel in single precision, as in (a + b) - b where b dwarfs a, leave this share of theirs.
_CANCELLATION = 1e-7
_CHUNK_ROWS = 2048


def triangular_factor(chunk: Callable[[slice], np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """R in the QR decomposition of a centred matrix, which `chunk` gives by rows, and the columns' means.

    R's columns have the lengths and angles of the data's. Cross products would lose half the digits.
    """
    # Measuring from a row keeps an offset of 1e9 from cancelling, and makes a constant exactly zero.
    origin = chunk(slice(0, 1))[0]
    width = len(origin) + 1
    factor = np.zeros((width, width), order="F")
    for start in range(0, rows, _CHUNK_ROWS * 8):
        part = chunk(slice(start, start + _CHUNK_ROWS * 8)) - origin
        for first in range(0, len(part), _CHUNK_ROWS):
            block = np.ones((len(part[first : first + _CHUNK_ROWS]), width), order="F")
            block[:, 1:] = part[first : first + _CHUNK_ROWS]
            factor = lapack.dtpqrt(0, min(width, 32), factor, block, overwrite_a=True, overwrite_b=True)[0]
    return factor[1:, 1:], origin + factor[0, 1:] / factor[0, 0]


class Span:
    """The linear span of an intercept and the columns added so far. Quickest if they are added in order.

    `factor` holds columns of a `triangular_factor`. Everything is in units of each column's spread.
    """

    def __init__(self, factor: np.ndarray) -> None:
        self.lengths = np.linalg.norm(factor, axis=0)
        self.members: list[int] = []
        # The first len(members) rows lie in the span, and the others are what is left of each column.
        self._columns = np.asarray(np.linalg.qr(factor / np.where(self.lengths > 0, self.lengths, 1), "r"))

    def unexplained(self, column: int) -> float:
        return float(np.linalg.norm(self._columns[len(self.members) :, column]))

    def slopes(self, column: int) -> np.ndarray:
        """Of the column's regression on the members."""
        inside = self._columns[: len(self.members)]
        if not self.members:
            return np.zeros(0)
        return solve_triangular(inside[:, self.members], inside[:, column], check_finite=False)

    def contains(self, column: int) -> bool:
        """To within what single precision could leave."""
        left = self.unexplained(column)
        return left <= _NEGLIGIBLE or (
            left < NEAR and bool(left <= _CANCELLATION * np.linalg.norm(self.slopes(column)))
        )

    def include(self, column: int) -> None:
        """One Householder reflection, over the rows in which the column is not zero."""
        rank = len(self.members)
        rows = self._columns[rank : rank + 1 + np.flatnonzero(self._columns[rank:, column])[-1]]
        if len(rows) > 1:
            normal = rows[:, column].copy()
            normal[0] += np.copysign(np.linalg.norm(normal), normal[0])
            rows -= np.outer(normal, normal @ rows * (2 / (normal @ normal)))
            rows[1:, column] = 0
        self.members.append(column)

    def add(self, columns: Iterable[int]) -> list[int]:
        """Add these columns in turn, and return those that were not in the span yet."""
        before = len(self.members)
        for column in columns:
            if not self.contains(column):
                self.include(column)
        return self.members[before:]


def independent_columns(*blocks: np.ndarray) -> list[int]:
    """Columns of the blocks, side by side, that an intercept and the earlier columns do not determine.

    Two categoricals can share a dummy, and a subset of rows can empty a level, so even the matrix
    of a checked Sample may lack full rank.
    """
    factor, _ = triangular_factor(lambda rows: np.hstack([block[rows] for block in blocks]), len(blocks[0]))
    return Span(factor).add(range(len(factor)))


def columns_beyond(covariates: np.ndarray, block: np.ndarray) -> list[int]:
    """Columns of `block` that an intercept, `covariates` and its own earlier columns do not determine."""
    width = covariates.shape[1]
    return [j - width for j in independent_columns(covariates, block) if j >= width]
