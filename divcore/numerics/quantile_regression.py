"""Many linear quantile regressions on one design at once.

The solver is the Frisch-Newton interior point method, vectorised over problems. IVQR needs hundreds of
regressions a fit, too many for a general LP solver.
"""

import numpy as np

CACHE_VALUES = 32_000
MAX_ITERATIONS = 60
TOLERANCE = 1e-6


def quantile_regressions(regressors: np.ndarray, targets: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(problems, columns) coefficients. `targets` (problems, rows) and `levels` (problems,) broadcast."""
    targets, column = np.broadcast_arrays(np.atleast_2d(targets), np.reshape(levels, (-1, 1)))
    # An orthonormal basis keeps the Newton systems well conditioned, and drops collinear columns.
    basis, sizes, rotation = np.linalg.svd(regressors, full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    basis, step = np.ascontiguousarray(basis[:, kept]), max(1, CACHE_VALUES // len(regressors))
    solved = [
        _solve(basis, targets[i : i + step], column[i : i + step, :1]) for i in range(0, len(targets), step)
    ]
    return np.concatenate(solved) / sizes[kept] @ rotation[kept]


def weighted_grams(regressors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """M' diag(w) M for each row w of the weights."""
    return (np.ascontiguousarray(regressors.T) * weights[:, None, :]) @ regressors


def _solve(basis: np.ndarray, y: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Maximise y'a over a in [0, 1] with M'a = (1 - level) M'1; the multipliers are the coefficients."""
    a = np.broadcast_to(1 - level, y.shape).copy()
    slack = 1 - a
    coefficients = y @ basis
    residuals = y - coefficients @ basis.T
    margin = np.abs(residuals).mean(axis=1, keepdims=True) / 10 + 1e-12
    above, below = np.maximum(residuals, 0) + margin, np.maximum(-residuals, 0) + margin
    ridge = np.eye(basis.shape[1])

    def gap_of(*parts: np.ndarray) -> np.ndarray:
        return (np.vecdot(parts[0], parts[1]) + np.vecdot(parts[2], parts[3]))[:, None] / (2 * y.shape[1])

    for _ in range(MAX_ITERATIONS):
        gap = gap_of(a, below, slack, above)
        active = gap > TOLERANCE * margin
        if not active.any():
            break
        low, high = below / a, above / slack
        weights = 1 / (low + high)
        gram = weighted_grams(basis, weights)
        gram += 1e-13 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * ridge
        # Mehrotra's predictor aims at no gap; his corrector then aims at a share that the predictor suggests.
        push_low, push_high = -below, -above
        for corrector in (False, True):
            pull = push_low - push_high
            move = np.linalg.solve(gram, ((weights * pull) @ basis)[..., None])[..., 0]
            d_a = weights * (pull - move @ basis.T)
            d_below, d_above = push_low - low * d_a, push_high + high * d_a
            primal, dual = (
                _longest_step(d_a / a, -d_a / slack),
                _longest_step(d_below / below, d_above / above),
            )
            primal, dual = primal * active, dual * active
            moved = a + primal * d_a, below + dual * d_below, slack - primal * d_a, above + dual * d_above
            if not corrector:
                target = gap * (gap_of(*moved) / gap) ** 3
                push_low = (target - d_a * d_below) / a - below
                push_high = (target + d_a * d_above) / slack - above
        a, below, slack, above = moved
        coefficients += dual * move
    return coefficients


def _longest_step(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The step, at most 1, that keeps values with these relative changes positive."""
    shrink = -np.minimum(first.min(axis=1), second.min(axis=1))[:, None]
    return 0.9995 / np.maximum(shrink, 0.9995)
