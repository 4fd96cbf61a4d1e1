"""Subsets of rows, so that memory and time stay bounded."""

from collections.abc import Iterator

import torch
from torch import Tensor

from divcore.div.model.layers import Inputs


def chunk_slices(rows: int, imputations: int, device: torch.device) -> Iterator[slice]:
    """Sized for a CPU's cache, or to fill a GPU."""
    size = (2**18 if device.type == "cuda" else 2**12) // max(1, imputations // 4)
    return (slice(start, start + size) for start in range(0, rows, size))


def block_of_draws(points: int, device: torch.device) -> int:
    return max((2**24 if device.type == "cuda" else 2**18) // points, 256)


def spread(rows: int, most: int, device: torch.device) -> Tensor:
    """The numbers of at most `most` rows, evenly spaced."""
    count = min(rows, most)
    return (2 * torch.arange(count, device=device) + 1) * rows // (2 * count)


def take(inputs: Inputs, rows: slice | Tensor) -> Inputs:
    return {name: values[rows] for name, values in inputs.items()}
