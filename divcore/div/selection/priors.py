"""Which products of basis functions the smoother has on offer, and the prior on their weights."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from divcore.div.model.layers import Head, Term
from divcore.div.model.splines import Basis, TensorSpline
from divcore.div.selection.bases import MOST_DEGREE, Bases
from divcore.div.training.rows import Rows


@dataclass(frozen=True)
class Prior:
    """log variance = centre + design @ theta, for each product. The marginal likelihood sets theta ~ N(0, I).

    The centre falls with each degree k as a cubic spline's does, by 4 log k, and with each further factor.
    Theta moves the level and that fall: overall, by column, by the roles that meet, and by set of columns.
    """

    degrees: np.ndarray  # (products, bases)
    centre: np.ndarray
    design: sparse.csr_array

    @classmethod
    def of(cls, bases: Bases, head: Head, classical: bool = False) -> "Prior":
        """In a `classical` location, the instrument acts only together with a treatment's noise."""
        components: list[tuple[int, ...]] = [(j,) for j in range(len(bases.every))]
        for size in (2, 3) if head == "location" else (2,):
            components += combinations(bases.interacting, size)
        if classical and head == "location":
            sources = [{bases.every[j].source[0] for j in component} for component in components]
            components = [
                c for c, own in zip(components, sources, strict=True) if "v" in own or "z" not in own
            ]
        blocks = [_degrees(bases.every, component, head) for component in components]
        degrees = np.concatenate(blocks)
        present, logs = degrees > 0, np.log(degrees.clip(min=1), dtype=np.float64)
        further, steps = present.sum(1, keepdims=True) - 1, (degrees - 1).clip(min=0)
        roles = np.array([{"x": 1, "z": 1, "w": 4}.get(basis.source, 16) for basis in bases.every])
        # The covariates share one input's worth of variance.
        crowding = np.log(max((roles == 4).sum(), 1)) * (present @ (roles == 4))
        centre = np.array([-2, -6, -9])[further[:, 0]] - 4 * logs.sum(1) - 0.2 * steps.sum(1) - crowding
        design = [
            *(np.full_like(further, 2), logs.sum(1, keepdims=True), further),
            *(1.5 * present, present * (further > 0), logs, 0.15 * steps),
            2 * _indicators(np.unique(present @ roles, return_inverse=True)[1]),
            _indicators(np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])),
        ]
        columns = sparse.hstack([sparse.csr_array(part, dtype=np.float64) for part in design], format="csr")
        return cls(degrees, centre - 2.5 * (head != "location"), columns)


def leading_products(rows: Rows, source: str, count: int) -> list[Term]:
    """One term, of the smoothest curves and interactions of an input's columns; none if it has none."""
    bases = Bases.of(rows, {source: None})
    if not bases.every:
        return []
    prior = Prior.of(bases, "location")
    degrees = prior.degrees[np.argsort(-prior.centre, kind="stable")[:count]]
    spline = TensorSpline(tuple(bases.every), degrees, rows.weights.new_ones(len(degrees)))
    return [Term("location", spline=spline)] if len(degrees) else []


def _degrees(bases: list[Basis], component: tuple[int, ...], head: Head) -> np.ndarray:
    """A hyperbolic cross: the product of the degrees is bounded."""
    size = len(component)
    most = MOST_DEGREE // (1 + (size == 3)) if head == "location" else MOST_DEGREE // (2 * size)
    grids = np.indices([min(len(bases[j].values) - 1, most) for j in component]).reshape(size, -1) + 1
    total = grids.prod(0)
    # The location has its own straight lines.
    grids = grids[:, (total <= most) & (total * size > (head == "location"))]
    degrees = np.zeros((grids.shape[1], len(bases)), dtype=np.int16)
    degrees[:, component] = grids.T
    return degrees


def _indicators(codes: np.ndarray) -> sparse.csr_array:
    shape = len(codes), codes.max(initial=0) + 1
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)), shape)
