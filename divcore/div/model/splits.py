"""Treatments as equations. One with unordered levels is a run of yes-or-no splits."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from divcore.data.columns import Columns
from divcore.div.model.layers import Inputs


def treatment_matrix(columns: Columns, frame: pd.DataFrame) -> np.ndarray:
    """As `Columns.matrix`, but an ordered treatment is its level's position."""
    matrix = columns.matrix(frame)
    parts = [
        frame[name].cat.codes.to_numpy()[:, None] if name in columns.ordered else matrix[:, place]
        for name, place in columns.slices.items()
    ]
    return np.hstack(parts, dtype=np.float64)


@dataclass(frozen=True)
class Splits:
    """For each treatment, its levels in the order they are split off; none if one equation generates it."""

    orders: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, columns: Columns, matrix: Tensor, inputs: Inputs) -> "Splits":
        """The level whose rows have the most unusual instruments goes first.

        Where levels are stretches of one hidden scale, as low, middle and high are, that peels them off from
        the ends. Splitting off a middle one first would bias the effects.
        """
        unordered = {name: len(columns.levels[name]) for name in columns.levels.keys() - {*columns.ordered}}
        widths = [unordered.get(name, 2) - 1 for name in columns.names]
        parts = matrix.split(widths, 1)
        return cls(tuple(_most_unusual_first(part, inputs) if part.shape[1] > 1 else () for part in parts))

    def targets(self, matrix: Tensor) -> Tensor:
        """What each equation generates. A row that has taken one level never meets the later splits."""
        targets = list(matrix.split(self._widths, 1))
        for place, order in enumerate(self.orders):
            if order:
                taken = _all_dummies(targets[place])[:, list(order[:-1])]
                targets[place] = taken.masked_fill(taken.cumsum(1) > taken, torch.nan)
        return torch.cat(targets, 1)

    def settle(self, drawn: Tensor) -> tuple[Tensor, Tensor]:
        """Drawn equations as a treatment matrix, and with each category as its level's position."""
        matrix = list(drawn.split(self._widths, -1))
        values = matrix.copy()
        for place, order in enumerate(self.orders):
            if order:
                refusals = (matrix[place].cumsum(-1) == 0).sum(-1, keepdim=True)
                values[place] = drawn.new_tensor(order)[refusals]
                matrix[place] = (values[place] == drawn.new_tensor(range(1, len(order)))).to(drawn)
        return torch.cat(matrix, -1), torch.cat(values, -1)

    @property
    def runs(self) -> tuple[range, ...]:
        """The equations of each treatment that has several."""
        ends = accumulate(self._widths)
        return tuple(
            range(end - width, end) for end, width in zip(ends, self._widths, strict=True) if width > 1
        )

    @property
    def _widths(self) -> list[int]:
        return [max(len(order) - 1, 1) for order in self.orders]


def _all_dummies(dummies: Tensor) -> Tensor:
    return torch.cat([1 - dummies.sum(1, keepdim=True), dummies], 1)


def _most_unusual_first(dummies: Tensor, inputs: Inputs) -> tuple[int, ...]:
    """By the Mahalanobis distance of each level's mean instruments, given the covariates."""
    instruments, levels = inputs["z"][:, 0], _all_dummies(dummies)
    controls = torch.cat(
        [torch.ones_like(levels[:, :1]), inputs["w"][:, 0] if "w" in inputs else levels[:, :0]], 1
    )
    slopes = torch.linalg.pinv(controls.T @ controls, hermitian=True) @ (controls.T @ instruments)
    left = instruments - controls @ slopes
    means = levels.T @ left / levels.sum(0).clamp(min=1)[:, None]
    distances = (means @ torch.linalg.pinv(left.T @ left, hermitian=True) * means).sum(1)
    return tuple(distances.argsort(descending=True, stable=True).tolist())
