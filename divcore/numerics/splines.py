"""Splines in the truncated power basis."""

import numpy as np


def truncated_powers(
    column: np.ndarray, knots: np.ndarray, degree: int, sides: np.ndarray | float = 1.0
) -> np.ndarray:
    """(rows, knots): max(side (x - knot), 0) ** degree."""
    return np.maximum((column[:, None] - knots) * sides, 0) ** degree


def spline_knots(values: np.ndarray, degrees: int) -> np.ndarray:
    """(degrees + 1, columns) knots at equally spaced quantiles, the extremes included."""
    return np.quantile(values, np.linspace(0, 1, degrees + 1), axis=0)


def spline_basis(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each column's natural cubic spline basis, side by side and without an intercept.

    It is linear beyond the outer knots. Tied knots count once, so a two-valued column stays one column.
    """
    blocks = [values]
    for column, all_knots in zip(values.T, knots.T, strict=True):
        distinct = np.unique(all_knots)
        cubes = truncated_powers(column, distinct, 3)
        ramps = (cubes[:, :-1] - cubes[:, -1:]) / (distinct[-1] - distinct[:-1])
        blocks.append(ramps[:, :-1] - ramps[:, -1:])
    return np.hstack(blocks)
