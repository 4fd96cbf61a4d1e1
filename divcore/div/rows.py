"""The training rows of one equation, handed out in chunks so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from divcore.div.layers import Inputs

GOLDEN = (5**0.5 - 1) / 2


def chunk_slices(rows: int, particles: int, device: torch.device) -> Iterator[slice]:
    """Sized for a CPU's cache, or to fill a GPU."""
    size = (2**18 if device.type == "cuda" else 2**12) // max(1, particles // 4)
    return (slice(start, start + size) for start in range(0, rows, size))


def spread(rows: int, most: int, device: torch.device) -> Tensor:
    """The numbers of at most `most` rows, evenly spaced."""
    count = min(rows, most)
    return (2 * torch.arange(count, device=device) + 1) * rows // (2 * count)


def take(inputs: Inputs, rows: slice | Tensor) -> Inputs:
    return {name: values[rows] for name, values in inputs.items()}


@dataclass(frozen=True)
class Rows:
    inputs: Inputs
    mass: Tensor  # (rows, particles): the law of the earlier noises, given what the row shows
    lower: Tensor  # the observed value's interval on the axis, (rows,)
    upper: Tensor
    weights: Tensor
    phase: Tensor  # in [0, 1): staggers the thresholds from row to row

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: slice | Tensor) -> "Rows":
        columns = (self.mass, self.lower, self.upper, self.weights, self.phase)
        return Rows(take(self.inputs, rows), *(column[rows] for column in columns))

    def chunks(self) -> Iterator["Rows"]:
        return map(self.take, chunk_slices(len(self), self.mass.shape[1], self.mass.device))

    def thinned(self, most: int) -> "Rows":
        """At most `most` rows, evenly spread."""
        if len(self) <= most:
            return self
        kept = self.take(spread(len(self), most, self.mass.device))
        return replace(kept, phase=self.phase[:most])

    def typical(self) -> Tensor:
        """One finite position a row, for starting values."""
        lower = torch.where(self.lower.isfinite(), self.lower, self.upper - 1)
        return (lower + torch.where(self.upper.isfinite(), self.upper, self.lower + 1)) / 2


def phases(rows: int, device: torch.device) -> Tensor:
    return (0.5 + GOLDEN * torch.arange(rows, dtype=torch.float64, device=device)) % 1
