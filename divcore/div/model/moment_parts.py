"""What the classical moment conditions set in a member, which its bootstrap refits must draw anew."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Correction:
    """Each part but the first has one entry for each treatment."""

    directions: Tensor  # (weights, treatments): changes of the weights that raise a coefficient by 1
    gaps: Tensor
    errors: Tensor  # of the gaps
    tolerances: Tensor

    def change(self, rng: np.random.Generator | None = None) -> Tensor:
        """Of the weights; with `rng`, as it might be in another sample."""
        gaps = self.gaps + (
            self.errors * self.errors.new_tensor(rng.normal(size=len(self.gaps))) if rng else 0
        )
        return self.directions @ (gaps - gaps.clamp(-self.tolerances, self.tolerances))


@dataclass(frozen=True)
class MomentPart:
    offset_covariance: Tensor | None = None  # of the classical member
    correction: Correction | None = None
