"""Which rows the bootstrap of a large sample needs: all that the answer hangs on, and a share of the rest."""

from collections.abc import Sequence

import torch
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.training.chain import Observed, Problem
from divcore.div.training.optimiser import expand, penalties
from divcore.div.training.rows import PILOT_ROWS, Rows
from divcore.div.training.score import Linearisation

ORDINARY_ROWS = 4_000
ROWS_A_WEIGHT = 100
TAIL_ROWS = 100
LARGEST_SHARE = 0.5  # a sketch of more rows saves too little


def keeping_chances(observed: Observed, equations: Sequence[Equation], problems: Sequence[Problem]) -> Tensor:
    """One for each cluster, or without clusters for each row. All are 1 where a sketch is not worth it."""
    units, rows = observed.units, len(observed.weights)
    chances = ORDINARY_ROWS * observed.weights / observed.weights.sum()

    def by_unit() -> Tensor:
        # Summed on the host, where the order of the additions is fixed.
        return torch.bincount(units.cpu(), chances.cpu()).to(chances.device).clamp(max=1)

    for equation, problem in zip(equations, problems, strict=True):
        if by_unit()[units].sum() + ROWS_A_WEIGHT * len(equation.weights) > LARGEST_SHARE * rows:
            return torch.ones_like(by_unit())
        chances[observed.seen_by(problem.index)] += _importance(equation, problem.rows)
    return by_unit()


def _importance(equation: Equation, rows: Rows) -> Tensor:
    """High for a row that pulls hard on some weight, or that lies in a tail, on which a mean can hang."""
    pilot = rows.thinned(PILOT_ROWS)
    curvature = expand(equation, pilot).curvature * (len(rows) / len(pilot)) + penalties(equation).diag()
    covariance, pulls, residuals = torch.linalg.inv(curvature), [], []
    for chunk in rows.chunks():
        linear = Linearisation(equation, chunk)
        gradients = linear.row_gradients()
        pulls.append((covariance @ gradients * gradients).sum(0))
        residuals.append((linear.law.residual(chunk.typical()[:, None]) * chunk.mass).sum(1))
    tails = 1 / _rows_beyond(rows.typical()) + 1 / _rows_beyond(torch.cat(residuals))
    return ROWS_A_WEIGHT * torch.cat(pulls) + TAIL_ROWS * tails


def _rows_beyond(values: Tensor) -> Tensor:
    """How many rows are at least as far out as each, on its own side."""
    _, codes, counts = values.unique(return_inverse=True, return_counts=True)
    reached = counts.cumsum(0)
    return torch.minimum(reached, len(values) - reached + counts)[codes]
