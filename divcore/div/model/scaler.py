"""From the user's columns to the generator's standardised inputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from divcore.div.model.axis import centres_and_scales


@dataclass(frozen=True)
class Scaler:
    order: tuple[int, ...]  # the user's column at each place of the input
    centres: Tensor
    scales: Tensor

    @classmethod
    def of(cls, columns: Tensor, order: tuple[int, ...]) -> "Scaler":
        """`columns` already stand in `order`."""
        (centres, scales), (low, high) = centres_and_scales(columns), columns.aminmax(dim=0)
        # Scaled by its standard deviation, a rare level would look like an outlier.
        two_valued = ((columns == low) | (columns == high)).all(0) & (high > low)
        return cls(order, centres, torch.where(two_valued, (high - low) / 2, scales))

    def __call__(self, matrix: np.ndarray | Tensor) -> Tensor:
        columns = torch.as_tensor(matrix, device=self.centres.device).movedim(-1, 0)[list(self.order)]
        return columns.movedim(0, -1).sub_(self.centres).div_(self.scales)
