"""Which rows the bootstrap of a large sample needs: all that the answer hangs on, and a share of the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.pilot import PILOT_ROWS
from divcore.div.training.chain import Observed, Problem
from divcore.div.training.optimiser import expand, penalties
from divcore.div.training.rows import Rows
from divcore.div.training.score import Linearisation
from divcore.numerics.ordered_sums import totals_by

ORDINARY_ROWS = 4_000
ROWS_A_WEIGHT = 40
DIRECTIONS = 32  # a random projection on so many gives each pull to within a quarter
TAIL_ROWS = 100
LARGEST_SHARE = 0.5  # a sketch of more rows saves too little
MOST_CLUSTERS = 2_000  # more are merged, which leaves them independent


def keeping_chances(observed: Observed, equations: Sequence[Equation], problems: Sequence[Problem]) -> Tensor:
    """One for each row. All are 1 where a sketch is not worth it."""
    chances = ORDINARY_ROWS * observed.weights / observed.weights.sum()
    for equation, problem in zip(equations, problems, strict=True):
        if chances.clamp(max=1).sum() + ROWS_A_WEIGHT * len(equation.weights) > LARGEST_SHARE * len(chances):
            return torch.ones_like(chances)
        chances[observed.seen_by(problem.index)] += _importance(equation, problem.rows)
    return chances.clamp(max=1)


@dataclass(frozen=True)
class Gradients:
    """Of one equation's score: (weights, rows of the sketch), and (weights, clusters of the whole sample)."""

    by_row: Tensor
    by_cluster: Tensor

    @classmethod
    def of(cls, equation: Equation, sketch: Rows, seen: Tensor, whole: Rows, clusters: int) -> "Gradients":
        """`seen` marks the rows of the whole sketch that this equation has."""
        by_row = equation.weights.new_zeros(len(equation.weights), len(seen))
        by_row[:, seen] = torch.cat([part for _, part in _row_gradients(equation, sketch)], 1)
        by_cluster = by_row.new_zeros(len(by_row), clusters)
        for chunk, part in _row_gradients(equation, whole):
            assert chunk.clusters is not None
            by_cluster += totals_by(chunk.clusters % clusters, part, clusters)
        return cls(by_row, by_cluster)


class Raking:
    """Gives a sketch of single rows the randomness of whole clusters (Deville and Särndal, 1992).

    Random weights u on the clusters move the gradient of all rows by T (u - 1). The rows' weights l change
    as little as they can, so that the sketch's gradient moves by the same: G (l - 1) = T (u - 1).
    """

    def __init__(self, gradients: Sequence[Gradients], chances: Tensor) -> None:
        by_row, by_cluster = (torch.cat([getattr(g, name) for g in gradients]) for name in vars(gradients[0]))
        sizes = (by_row.square() @ chances).sqrt().clamp(min=1e-150)[:, None]
        self.by_row, self.by_cluster, self.chances = by_row / sizes, by_cluster / sizes, chances
        gram = (self.by_row * chances) @ self.by_row.T
        self.root = torch.linalg.cholesky(gram + 1e-8 * torch.eye(len(gram), device=gram.device))

    def __call__(self, row_luck: Tensor, cluster_luck: Tensor) -> Tensor:
        lacking = self.by_cluster @ (cluster_luck - 1) - self.by_row @ (row_luck - 1)
        return row_luck + self.chances * (
            torch.cholesky_solve(lacking[:, None], self.root)[:, 0] @ self.by_row
        )


def _row_gradients(equation: Equation, rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
    return ((chunk, Linearisation(equation, chunk).row_gradients()) for chunk in rows.chunks())


def _importance(equation: Equation, rows: Rows) -> Tensor:
    """High for a row that pulls hard on some weight, or that lies in a tail, on which a mean can hang."""
    pilot = rows.thinned(PILOT_ROWS)
    curvature = expand(equation, pilot).curvature * (len(rows) / len(pilot)) + penalties(equation).diag()
    root = torch.linalg.cholesky(curvature)
    normal = root.new_tensor(np.random.default_rng(0).normal(0, DIRECTIONS**-0.5, (DIRECTIONS, len(root))))
    whitening, pulls, residuals = torch.linalg.solve_triangular(root, normal, upper=False, left=False), [], []
    for chunk in rows.chunks():
        linear = Linearisation(equation, chunk)
        pulls.append((whitening @ linear.row_gradients()).square().sum(0))
        residuals.append((linear.law.residual(chunk.typical()[:, None]) * chunk.mass).sum(1))
    tails = 1 / _rows_beyond(rows.typical()) + 1 / _rows_beyond(torch.cat(residuals))
    return ROWS_A_WEIGHT * torch.cat(pulls) + TAIL_ROWS * tails


def _rows_beyond(values: Tensor) -> Tensor:
    """How many rows are at least as far out as each, on its own side."""
    _, codes, counts = values.unique(return_inverse=True, return_counts=True)
    reached = counts.cumsum(0)
    return torch.minimum(reached, len(values) - reached + counts)[codes]
