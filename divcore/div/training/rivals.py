"""Selection corrections for a treatment with three or more unordered levels."""

import torch
from torch import Tensor
from torch.special import ndtr

from divcore.div.model.chunks import chunk_slices, take
from divcore.div.model.equation import Equation
from divcore.div.training.imputations import Revealed


class SelectionCorrection:
    """Inputs for the outcome, which let a split's confounding vary with how attractive the later levels are.

    Each is the chance of a later split times the surprise that the row reached it. That averages to zero at
    every instrument value, so queries set it to zero. It brings the fit close to the moment conditions of
    2SLS. Without it, choices among three or more rivals come out biased.
    """

    def __init__(self, weights: Tensor) -> None:
        self._shares, self._surprise = weights / weights.sum(), torch.zeros_like(weights)

    def advance(self, equation: Equation, revealed: Revealed) -> Tensor:
        """The input for the next split of a run, (rows, 1, 1). It is zero for the first."""
        inputs, edge = revealed.imputations.inputs, equation.axis.upper[:1]
        central = {name: part if name in ("z", "w") else 0 * part[:, :1] for name, part in inputs.items()}
        chunks = chunk_slices(len(self._shares), 1, edge.device)
        refusal = torch.cat([ndtr(equation.given(take(central, rows)).noise(edge))[:, 0] for rows in chunks])
        correction = 4 * (self._shares @ refusal - refusal) * self._surprise
        # Twice a rank's expected distance from 1/2 is the split's own surprise: its chance less its outcome.
        own = ((1 - revealed.starts - revealed.ends) * revealed.imputations.mass).sum(1)
        self._surprise = self._surprise * refusal + own
        return correction[:, None, None]
