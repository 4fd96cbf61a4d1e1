"""Tensor-product splines: sums of products of up to three functions, each of one input column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

MOST_CELLS = 4096
MOST_VALUES = 2**21  # of features at a time, when there are many draws


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions of an index of columns, linear between the knots and level beyond them. The first is 1."""

    source: str
    columns: tuple[int, ...]
    loadings: Tensor
    knots: Tensor
    values: Tensor  # (functions, knots)

    def __call__(self, at: Tensor, functions: int) -> Tensor:
        """The first so many, on a new leading axis."""
        index = (
            at[..., self.columns[0]]
            if len(self.columns) == 1
            else at[..., list(self.columns)] @ self.loadings
        )
        flat = index.flatten().clamp(self.knots[0], self.knots[-1])
        segment = self._segment(flat)
        ahead = (flat - self.knots.take(segment)) / self.knots.diff().take(segment)
        table = self.values[:functions]
        values = torch.addcmul(table.index_select(1, segment), table.diff().index_select(1, segment), ahead)
        return values.view(-1, *at.shape[:-1])

    def _segment(self, at: Tensor) -> Tensor:
        """Looked up in even cells, none of which holds two knots: several times faster than a search."""
        if self._cells is None:
            return torch.searchsorted(self.knots[1:-1], at)
        width, segments = self._cells
        segment = segments.take(((at - self.knots[0]) / width).nan_to_num_().long())
        return segment + (at > self.knots[1:].take(segment))

    @cached_property
    def _cells(self) -> tuple[float, Tensor] | None:
        width, span = float(self.knots.diff().min()) / 2, float(self.knots[-1] - self.knots[0])
        if span > MOST_CELLS * width:
            return None
        starts = (
            self.knots[0] + width * torch.arange(int(span / width) + 2, device=self.knots.device).double()
        )
        return width, torch.searchsorted(self.knots[1:-1], starts)


@dataclass(frozen=True, eq=False)
class TensorSpline:
    """Feature m is spreads[m] * prod_j bases[j][degrees[m, j]]. Its weight has a standard normal prior."""

    bases: tuple[Basis, ...]
    degrees: np.ndarray  # (features, bases)
    spreads: Tensor

    @cached_property
    def sources(self) -> set[str]:
        return {basis.source for j, basis in enumerate(self.bases) if self.degrees[:, j].any()}

    def factored(self, inputs: dict[str, Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Runs of features that share the factor that varies over imputations: it, and (features, rows)."""
        imputed = np.array([inputs[basis.source].shape[1] > 1 for basis in self.bases])
        steady = self._products(inputs, self.degrees * ~imputed)[..., 0] * self.spreads[:, None]
        varying = self.degrees * imputed
        starts = np.flatnonzero(np.r_[True, np.diff(varying, axis=0).any(1)])
        runs = steady.expand(-1, len(inputs[self.bases[0].source])).tensor_split(starts[1:].tolist())
        return list(zip(self._products(inputs, varying[starts]), runs, strict=True))

    def output(self, inputs: dict[str, Tensor], weights: Tensor) -> Tensor:
        """The weighted sum. Inputs that vary along different axes meet only in the last product."""
        shapes = {source: inputs[source].shape[:-1] for source in self.sources}
        whole = np.broadcast_shapes(*shapes.values())
        sides = [
            {name for name in shapes if shapes[name] == shape} for shape in dict.fromkeys(shapes.values())
        ]

        def size(names: set[str]) -> int:
            return math.prod(np.broadcast_shapes(*(shapes[name] for name in names)))

        side = min(sorted(sides, key=min), key=lambda names: size(names) + size(self.sources - names))
        step = max(MOST_VALUES * whole[-1] // (len(weights) * max(size(side), size(self.sources - side))), 64)
        if whole[-1] > step:
            parts = {name: inputs[name].split(step, -2) for name in shapes}
            chunks = (
                {name: own[i % len(own)] for name, own in parts.items()} for i in range(-(whole[-1] // -step))
            )
            return torch.cat([self.output(chunk, weights) for chunk in chunks], -1)
        (first, rows), (second, columns) = (self._patterns(frozenset(s)) for s in (side, self.sources - side))
        core = weights.new_zeros(len(first), len(second))
        core[rows, columns] = weights * self.spreads
        left, right = self._products(inputs, first), self._products(inputs, second)
        if len(first) < len(second):
            right = torch.tensordot(core, right, 1)
        else:
            left = torch.tensordot(core.T, left, 1)
        return torch.einsum("q...,q...->...", left, right).view(whole)

    @cached_property
    def _patterns(self) -> Callable[[frozenset[str]], tuple[np.ndarray, np.ndarray]]:
        """For some sources: the distinct degrees on them, and which of those each feature has."""
        known: dict[frozenset[str], tuple[np.ndarray, np.ndarray]] = {}

        def patterns(sources: frozenset[str]) -> tuple[np.ndarray, np.ndarray]:
            if sources not in known:
                inside = [basis.source in sources for basis in self.bases]
                distinct, which = np.unique(self.degrees * inside, axis=0, return_inverse=True)
                known[sources] = distinct, which.ravel()
            return known[sources]

        return patterns

    def _products(self, inputs: dict[str, Tensor], degrees: np.ndarray) -> Tensor:
        used = np.flatnonzero(degrees.any(0))
        if not len(used):
            return self.spreads.new_ones(len(degrees), 1, 1)
        tables = [self.bases[j](inputs[self.bases[j].source], degrees[:, j].max() + 1) for j in used]
        table = torch.cat(_on_common_axes(tables))
        starts = np.cumsum([0, *map(len, tables[:-1])])
        # Each feature's factors as rows of the table. Row 0, the constant, pads them.
        factors = -np.sort(-np.where(degrees[:, used] > 0, degrees[:, used] + starts, 0), axis=1)
        picks = torch.as_tensor(factors[:, factors.any(0)].T.copy(), device=table.device)
        return reduce(Tensor.mul_, (table.index_select(0, pick) for pick in picks))


def _on_common_axes(tables: Sequence[Tensor]) -> list[Tensor]:
    shape = np.broadcast_shapes(*(table.shape[1:] for table in tables))
    padded = [
        table.view(len(table), *[1] * (len(shape) + 1 - table.ndim), *table.shape[1:]) for table in tables
    ]
    return [table.expand(-1, *shape) for table in padded]
