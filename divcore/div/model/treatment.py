"""A treatment's equation, and the two things it hands to the outcome: its noise and the expected treatment.

The expected treatment (Borusyak and Hull, 2023) is E_Z g(Z, w, noise): what the same unit would get on
average, were its instrument drawn afresh. With it among the outcome's inputs, the treatment differs from the
other inputs only through the instrument. Without it, a skewed or discrete treatment would seem to be
identified by the shape of its distribution.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.model.layers import Inputs

WIDEST_REACH, FURTHEST = 2.0, 3.0  # in standard deviations of the noise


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
    recentring: Equation | None = None  # the part of the instrument's push that covariates predict

    def signs(self, instruments: Tensor) -> Tensor | float:
        return 1.0 if self.flip is None else self.flip.signs(instruments)

    def generate(self, inputs: Inputs, noise: Tensor) -> Tensor:
        return self.equation.given(inputs).generate(noise * self.signs(inputs["z"]))

    def expected(self, inputs: Inputs, noise: Tensor) -> Tensor:
        """(rows, imputations, 1), standardised."""
        return self.average(self.generate(self.elsewhere(inputs), noise), inputs)

    def unreached(self, inputs: Inputs, noise: Tensor) -> Tensor:
        """For a binary treatment that no instrument value gives this unit: its noise's distance from those
        of the nearest compliers. On a last axis: that of a never-taker, and minus that of an always-taker.
        """
        cuts = self.equation.given(self.elsewhere(inputs)).noise(self.equation.axis.upper[:1])
        low, high, treated = cuts.amin(0), cuts.amax(0), inputs["x"][..., 0] > 0
        inward = (high - low).clamp(max=WIDEST_REACH) / (2 * max(len(cuts) - 1, 1))
        never, always = (
            (gap + inward).clamp(max=FURTHEST) * (gap > 0) for gap in (low - noise, noise - high)
        )
        return torch.stack([never * treated, -always * ~treated], -1)

    def elsewhere(self, inputs: Inputs) -> Inputs:
        """The inputs with each reference row as the instrument, along a new leading axis."""
        return inputs | {"z": self.reference[:, None, None]}

    def average(self, values: Tensor, inputs: Inputs) -> Tensor:
        axis = self.equation.axis
        mean = torch.tensordot(self.shares, values - axis.centre, 1) / axis.scale
        if self.recentring is not None:
            mean = mean + self.recentring.axis.value(self.recentring.given(inputs).location)
        return mean[..., None]
