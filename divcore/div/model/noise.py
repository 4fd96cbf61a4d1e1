"""Uniform draws that fill their cube evenly, so that a few thousand give precise means and quantiles."""

import hashlib
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

EDGE = 1e-9


@lru_cache(maxsize=4)
def _sobol(dimensions: int, draws: int, seed: int) -> Tensor:
    return torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=seed).draw(
        draws, dtype=torch.float64
    )


def shared_ranks(dimensions: int, draws: int, seed: int) -> Tensor:
    """(1, draws, dimensions): the same for every point, so that their error cancels in effects."""
    return ((_sobol(dimensions, draws, seed) * draws).floor() + 0.5)[None] / draws


def own_ranks(dimensions: int, draws: int, seed: int, points: np.ndarray) -> Tensor:
    """(points, draws, dimensions): independent between distinct points, and set by their values alone."""
    digests = b"".join(hashlib.shake_128((point + 0.0).tobytes()).digest(4 * dimensions) for point in points)
    shifts = torch.tensor(np.frombuffer(digests, dtype="<u4").reshape(-1, 1, dimensions) / 2**32)
    return ((_sobol(dimensions, draws, seed) + shifts) % 1).clamp(EDGE, 1 - EDGE)
