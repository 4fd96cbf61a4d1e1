"""A treatment's equation, and the two things it hands to the outcome: its noise and its anchor.

The anchor is the treatment that the same unit would get on average, were its instrument drawn afresh. With
it among the outcome's inputs, the treatment differs from the other inputs only through the instrument.
Without it, a skewed or discrete treatment would seem to be identified by the shape of its distribution.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import ndtr

from divcore.div.equation import Equation
from divcore.div.layers import Inputs
from divcore.div.particles import Revealed
from divcore.div.rows import chunk_slices, take

REFERENCE_ROWS = 12
MOST_EXACT_LEVELS = 64


@dataclass(frozen=True)
class Flip:
    """Below `cut` on one instrument, the treatment falls with the confounder instead of rising."""

    column: int
    cut: float

    def signs(self, instruments: Tensor) -> Tensor:
        return torch.where(instruments[..., self.column] < self.cut, -1.0, 1.0).to(instruments.dtype)


@dataclass(frozen=True)
class Treatment:
    equation: Equation
    reference: Tensor  # a few instrument rows that stand for all
    shares: Tensor
    flip: Flip | None = None
    drift: Equation | None = None  # the part of the instrument's push that covariates predict

    def signs(self, instruments: Tensor) -> Tensor | float:
        return 1.0 if self.flip is None else self.flip.signs(instruments)

    def generate(self, inputs: Inputs, noise: Tensor) -> Tensor:
        return self.equation.given(inputs).generate(noise * self.signs(inputs["z"]))

    def anchor(self, inputs: Inputs, noise: Tensor) -> Tensor:
        """(rows, particles, 1), standardised."""
        return self._average(self.generate(self._elsewhere(inputs), noise), inputs)

    def handed_on(self, revealed: Revealed) -> tuple[Tensor, Tensor]:
        """The noise and the anchor of the training rows, each (rows, particles, 1).

        A discrete treatment's anchor jumps with the noise, so it is averaged over each particle's cell.
        """
        inputs, noise = revealed.particles.inputs, revealed.noise
        if self.flip:
            noise = noise * self.flip.signs(inputs["z"])[..., None]
        axis, parts = self.equation.axis, []
        exact = axis.discrete and len(axis.atoms) <= MOST_EXACT_LEVELS
        values_a_row = noise.shape[1] * (len(axis.atoms) - 1 if exact else 1)
        for rows in chunk_slices(len(noise), values_a_row, noise.device):
            chunk = take(inputs, rows)
            if not exact:
                parts.append(self.anchor(chunk, noise[rows, :, 0]))
                continue
            starts, ends = revealed.starts[rows], revealed.ends[rows]
            below = ndtr(self.equation.given(self._elsewhere(chunk)).noise(axis.upper[:-1, None, None, None]))
            above = (ends - below).div_((ends - starts).clamp(min=1e-15)).clamp_(0, 1)
            parts.append(self._average(axis.atoms[0] + torch.tensordot(axis.atoms.diff(), above, 1), chunk))
        return noise, torch.cat(parts)

    def _elsewhere(self, inputs: Inputs) -> Inputs:
        """The inputs with each reference row as the instrument, along a new leading axis."""
        return inputs | {"z": self.reference[:, None, None]}

    def _average(self, values: Tensor, inputs: Inputs) -> Tensor:
        axis = self.equation.axis
        anchor = torch.tensordot(self.shares, values - axis.centre, 1) / axis.scale
        if self.drift is not None:
            anchor = anchor + self.drift.axis.value(self.drift.given(inputs).location)
        return anchor[..., None]


def reference_rows(equation: Equation, inputs: Inputs, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Instrument rows and their shares: all of them if they are few, else an even spread."""
    instruments = inputs["z"][:, 0]
    distinct, codes = instruments.unique(dim=0, return_inverse=True)
    shares = torch.bincount(codes.cpu(), weights.cpu()).to(weights.device) / weights.sum()
    if len(distinct) <= REFERENCE_ROWS:
        return distinct, shares
    typical = {name: values.mean((0, 1), keepdim=True) for name, values in inputs.items()}
    order = equation.given(typical | {"z": distinct[:, None]}).location[:, 0].argsort(stable=True)
    even = shares.new_full((REFERENCE_ROWS,), 1 / REFERENCE_ROWS)
    return distinct[
        order[torch.searchsorted(shares[order].cpu().cumsum(0).to(even), even.cumsum(0) - even / 2)]
    ], even
