"""The training rows of one equation, handed out in chunks so that memory stays bounded."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from divcore.div.model.chunks import chunk_slices, spread, take
from divcore.div.model.layers import Activations, Inputs, KnownSplines
from divcore.div.pilot import PILOT_ROWS
from divcore.numerics.ordered_sums import totals_by

GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Rows:
    inputs: Inputs
    mass: Tensor  # (rows, imputations): the law of the earlier noises, given what the row shows
    lower: Tensor  # the observed value's interval on the axis, (rows,)
    upper: Tensor
    weights: Tensor
    phase: Tensor  # in [0, 1): staggers the thresholds from row to row
    clusters: Tensor | None

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: slice | Tensor) -> "Rows":
        columns = (self.mass, self.lower, self.upper, self.weights, self.phase)
        mass, lower, upper, weights, phase = (column[rows] for column in columns)
        clusters = None if self.clusters is None else self.clusters[rows]
        return Rows(take(self.inputs, rows), mass, lower, upper, weights, phase, clusters)

    @property
    def clustered(self) -> bool:
        return self.clusters is not None

    def by_unit(self, values: Tensor) -> Tensor:
        """(columns, rows) summed within clusters."""
        return (
            values
            if self.clusters is None
            else totals_by(self.clusters.unique(return_inverse=True)[1], values)
        )

    def chunks(self) -> Iterable["Rows"]:
        """Those of a few rows last, and with them their splines' features."""
        return self._lasting_chunks if len(self) <= PILOT_ROWS else self._new_chunks()

    def activations(self) -> Activations:
        return Activations(self.inputs, self._splines)

    def _new_chunks(self) -> Iterable["Rows"]:
        return map(self.take, chunk_slices(len(self), self.mass.shape[1], self.mass.device))

    @cached_property
    def _lasting_chunks(self) -> list["Rows"]:
        return list(self._new_chunks())

    @cached_property
    def _splines(self) -> KnownSplines:
        return {}

    def thinned(self, most: int) -> "Rows":
        """At most `most` rows, evenly spread."""
        if len(self) <= most:
            return self
        kept = self.take(spread(len(self), most, self.mass.device))
        return replace(kept, phase=self.phase[:most])

    def strata(self, draws: int) -> Tensor:
        """(draws, rows, imputations): a rank in each of so many equal strata, staggered from row to row."""
        offsets = (self.phase[:, None] + phases(self.mass.shape[1], self.mass.device)) % 1
        starts = torch.arange(draws, device=self.mass.device)[:, None, None]
        return (starts + offsets.clamp(1e-6, 1 - 1e-6)) / draws

    def typical(self) -> Tensor:
        """One finite position a row, for starting values."""
        lower = torch.where(self.lower.isfinite(), self.lower, self.upper - 1)
        return (lower + torch.where(self.upper.isfinite(), self.upper, self.lower + 1)) / 2


def phases(rows: int, device: torch.device) -> Tensor:
    return (0.5 + GOLDEN * torch.arange(rows, dtype=torch.float64, device=device)) % 1
