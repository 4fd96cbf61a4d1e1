"""Increasing piecewise-linear maps whose log slope is a small network: the link and the noise shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from divcore.div.model.axis import Axis

NOISE_REACH = 2.5
CELLS = 2048


def _segment(knots: Tensor, at: Tensor) -> Tensor:
    """Many values are looked up in even cells, and only those in a cell that holds a knot are searched."""
    inner, at = knots[1:-1], at.contiguous()
    if at.numel() < 4 * CELLS or at.device.type != "cpu" or not inner.numel() or inner[0] == inner[-1]:
        return torch.searchsorted(inner, at)
    width = (inner[-1] - inner[0]) / CELLS
    edges = torch.searchsorted(inner, inner[0] + width * (torch.arange(CELLS + 4).double() - 1.5))
    cells = ((at.flatten() - inner[0]) / width + 1.5).nan_to_num_().clamp_(0, CELLS + 2).long()
    segment = edges[1:].where(edges[1:] == edges[:-1], -1).index_select(0, cells)
    (unsure,) = (segment < 0).nonzero(as_tuple=True)
    segment[unsure] = torch.searchsorted(inner, at.flatten()[unsure])
    return segment.view(at.shape)


def _take(table: Tensor, index: Tensor) -> Tensor:
    """Twice as fast as `Tensor.take`."""
    return table.index_select(0, index.flatten()).view(index.shape)


def interpolate(knots: Tensor, values: Tensor, at: Tensor, segment: Tensor | None = None) -> Tensor:
    """Linear between the knots and beyond them."""
    segment, slopes = (
        _segment(knots, at) if segment is None else segment,
        values.diff() / knots.diff().clamp(min=1e-300),
    )
    return torch.addcmul(_take(values, segment), _take(slopes, segment), at - _take(knots, segment))


@dataclass(frozen=True)
class Grid:
    """The knots of a warp, and what its network may read about each segment."""

    knots: Tensor
    shares: Tensor  # probability below each segment's middle
    inputs: Tensor  # (1, segments, columns), indexed by the constants below
    pivot: int  # the knot that never moves
    stretch: float  # if positive, the knots are this times sinh of even steps

    # A segment's normal score; log slopes of a power transform and of one that draws in both tails; its
    # number; and the log slope that makes the column normal.
    SCORE, POWER, TAILS, INDEX, NORMAL = range(5)

    @cached_property
    def widths(self) -> Tensor:
        return self.knots.diff()

    @cached_property
    def bulk(self) -> Tensor:
        """Weights on the segments that measure the spread of the bulk of the data, which is 1 on the grid."""
        weights = (self.shares * (1 - self.shares) - 0.01).clamp(min=0) + 1e-12
        return weights / (weights @ self.widths)

    def segment(self, at: Tensor) -> Tensor:
        if not self.stretch:
            return _segment(self.knots, at)
        # Several times faster than a search. Single precision is enough, since the map is continuous.
        step, sizes = 2 * NOISE_REACH / len(self.shares), (at / self.stretch).float().abs_().clamp_(max=1e3)
        steps = (
            (sizes + (sizes.square() + 1).sqrt_()).log_().copysign_(at.float()).add_(NOISE_REACH).div_(step)
        )
        return steps.nan_to_num_().clamp_(0, len(self.shares) - 1).long()

    @classmethod
    def for_noise(cls, device: str, spread: float = 1.0) -> "Grid":
        knots = np.sinh(np.linspace(-NOISE_REACH, NOISE_REACH, 61))
        return cls._build(spread * knots, knots, np.zeros(len(knots) - 1), device, spread)

    @classmethod
    def for_link(cls, axis: Axis, observed: np.ndarray, device: str) -> "Grid":
        """`observed` holds each row's position, a boundary atom's being just outside its edge."""
        edges = torch.cat([axis.lower, axis.upper]).cpu().numpy()
        knots = edges[np.isfinite(edges)]
        if not axis.discrete:
            points = np.quantile(observed, np.r_[0, ndtr(np.linspace(-3.6, 3.6, 145)), 1], method="nearest")
            knots = np.r_[knots, axis.snap(torch.tensor(points, device=device)).cpu().numpy()]
        knots = np.unique(knots)
        knots = knots[np.r_[True, np.diff(knots) > 1e-14]]
        if len(knots) < 3:
            knots = np.r_[knots[0] - 1, knots, knots[-1] + 1]
        middles = (knots[1:] + knots[:-1]) / 2
        ordered = np.sort(observed)
        ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, side="right") + 1) / 2
        # The slight slope keeps scores increasing across cells that hold no row.
        scores = ndtri(ranks / (len(observed) + 1)) + 1e-2 * np.linspace(-1, 1, len(knots))
        power = 0 * middles
        if axis.floor == 0:
            values = axis.value(torch.tensor(middles, device=device)).cpu().numpy()
            power = np.log(np.maximum(values + axis.whole / 2, 1e-15 * axis.scale) / axis.scale)
        return cls._build(knots, scores, power, device)

    @classmethod
    def _build(
        cls, knots: np.ndarray, scores: np.ndarray, power: np.ndarray, device: str, stretch: float = 0.0
    ) -> "Grid":
        normal, middles = np.log(np.diff(scores) / np.diff(knots)), (scores[1:] + scores[:-1]) / 2
        pivot = int(np.searchsorted(middles, 0))
        tails = np.log(np.hypot(0.3, (knots[1:] + knots[:-1]) / 2 - knots[pivot]))
        inputs = np.column_stack([middles, power, tails, np.arange(len(middles)), normal])[None]
        knots_, shares, inputs_ = (torch.tensor(a, device=device) for a in (knots, ndtr(middles), inputs))
        return cls(knots_, shares, inputs_, pivot, stretch)


class Warp:
    """The map on `grid` with the given log slopes; None is the identity.

    It keeps the pivot in place and the bulk of the data at the same spread, since location and scale
    belong to the other heads.
    """

    def __init__(self, grid: Grid, log_slopes: Tensor | None) -> None:
        self.grid, self.identity = grid, log_slopes is None
        self._rises, self.values = grid.widths, grid.knots
        if log_slopes is not None:
            rises = grid.widths * log_slopes.clamp(-45, 45).exp()
            self._rises = rises / (grid.bulk @ rises)
            self.values = grid.knots[grid.pivot] + self._accumulate(self._rises[:, None])[:, 0]

    def _accumulate(self, rises: Tensor) -> Tensor:
        heights = pad(rises.cumsum(0), (0, 0, 1, 0))
        return heights - heights[self.grid.pivot]

    def __call__(self, at: Tensor) -> Tensor:
        return at if self.identity else interpolate(self.grid.knots, self.values, at, self.grid.segment(at))

    def inverse(self, at: Tensor) -> Tensor:
        return at if self.identity else interpolate(self.values, self.grid.knots, at)

    def slope(self, at: Tensor) -> Tensor | float:
        if self.identity:
            return 1.0
        return _take(self._rises / self.grid.widths, self.grid.segment(at))

    def sensitivity(self, basis: Tensor, at: Tensor, weights: Tensor) -> Tensor:
        """d(sum over the last axis of weights * self(at)) / d(coefficients of the log slopes on `basis`)."""
        centred = basis - (self.grid.bulk * self._rises) @ basis
        table = self._accumulate(self._rises[:, None] * centred)
        segment = self.grid.segment(at)
        ahead = weights * (at - _take(self.grid.knots, segment)) / _take(self.grid.widths, segment)
        rows = torch.cat([segment, segment + 1], -1).flatten(0, -2)
        shares = torch.cat([weights - ahead, ahead], -1).flatten(0, -2)
        return embedding_bag(rows, table, per_sample_weights=shares, mode="sum").view(*at.shape[:-1], -1)
