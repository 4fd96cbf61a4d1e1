"""What the score does not set in a member, and its bootstrap refits must therefore draw anew."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


def _normal(like: Tensor, rng: np.random.Generator) -> Tensor:
    return like.new_tensor(rng.normal(size=len(like)))


@dataclass(frozen=True)
class Correction:
    """Each tensor but the first has one entry for each treatment."""

    directions: Tensor  # (weights, treatments): changes of the weights that raise a coefficient by 1
    gaps: Tensor
    errors: Tensor  # of the gaps
    tolerances: Tensor
    efficient: bool  # whether the moment holds all that the instrument can tell, so that its error is a floor

    def change(self, rng: np.random.Generator | None = None) -> Tensor:
        """Of the weights; with `rng`, as it might be in another sample."""
        noise = self.errors * _normal(self.errors, rng) if rng else 0
        tolerated = (self.gaps + noise * (not self.efficient)).clamp(-self.tolerances, self.tolerances)
        return self.directions @ (self.gaps + noise - tolerated)


@dataclass(frozen=True)
class MomentPart:
    offset_covariance: Tensor | None = None  # of the classical member
    correction: Correction | None = None
    extrapolation_errors: Tensor | None = None

    def offset(self, weights: Tensor, rng: np.random.Generator) -> Tensor:
        if self.offset_covariance is None:
            return weights
        return weights + torch.linalg.cholesky(self.offset_covariance) @ _normal(weights, rng)

    def extrapolation(self, slopes: Tensor, rng: np.random.Generator) -> Tensor:
        if self.extrapolation_errors is None:
            return slopes
        return slopes + self.extrapolation_errors * _normal(slopes, rng)
