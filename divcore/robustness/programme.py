"""Sharp bounds on an average effect by linear programming, for treatments and outcomes with few values."""

from itertools import product

import numpy as np
from scipy import optimize, sparse

MOST_TYPES = 256


def sharp_bounds(cells: np.ndarray, values: np.ndarray, start: int, end: int) -> tuple[float, float] | None:
    """The range of E[Y(end) - Y(start)], where `cells[z, x, y]` is P(X = x, Y = values[y] | Z = z).

    A type lists a unit's outcome under each treatment. All z have the same share of each type, and divide it
    among the treatments as they like, so long as they give the cells. None if no shares can.
    """
    arms, treatments, outcomes = cells.shape
    types = np.array(list(product(range(outcomes), repeat=treatments)))
    # The unknowns are the types' shares, then for each z the share of each type that takes each treatment.
    shown = (np.arange(treatments) * outcomes + types).ravel()
    gives = sparse.csr_array((np.ones(types.size), (shown, np.arange(types.size))))
    takes = sparse.kron(sparse.eye_array(len(types)), np.ones((1, treatments)))
    each = sparse.eye_array(arms)
    equal = sparse.block_diag([np.ones((1, len(types))), sparse.kron(each, gives)])
    within = sparse.hstack([-sparse.vstack([sparse.eye_array(len(types))] * arms), sparse.kron(each, takes)])
    effects = np.r_[values[types[:, end]] - values[types[:, start]], np.zeros(arms * types.size)]
    least, most = (
        optimize.linprog(sign * effects, within, np.zeros(within.shape[0]), equal, np.r_[1, cells.ravel()])
        for sign in (1, -1)
    )
    return (least.fun, -most.fun) if least.success and most.success else None
