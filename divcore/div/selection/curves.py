"""A member's mean curve, cheaply, while the generator is still being fitted."""

from collections.abc import Sequence

import torch
from torch import Tensor

from divcore.div.model.layers import Inputs, Term
from divcore.div.model.outcome import Member
from divcore.div.pilot import PILOT_ROWS
from divcore.div.selection.moments import features
from divcore.div.training.rows import Rows, phases
from divcore.numerics.ordered_sums import running_total

POINTS = 32
DRAWS = 2**14


class Curve:
    """E[Y | do(x)] at some observed treatments, over the training rows' own covariates and noises."""

    def __init__(self, rows: Rows) -> None:
        device, some = rows.mass.device, rows.thinned(PILOT_ROWS)
        self.x, counts = some.inputs["x"].unique(dim=0, return_counts=True)
        self.shares = counts.to(rows.mass.dtype) / len(some)
        if len(counts) > POINTS:
            # Even in normal scores, since a rare outcome may change in the tails alone.
            scores = torch.linspace(-3, 3, POINTS, dtype=self.shares.dtype, device=device)
            self.x = self.x[_quantiles(self.shares, torch.special.ndtr(scores))]
            self.shares = torch.softmax(-scores.square() / 2, 0)
        levels = (torch.arange(DRAWS, dtype=self.shares.dtype, device=device) + 0.5) / DRAWS
        cells = _quantiles((some.weights[:, None] * some.mass).flatten(), levels)
        row, imputation = cells // some.mass.shape[1], cells % some.mass.shape[1]
        # Selection corrections average to zero.
        self.inputs: Inputs = {
            name: part[row, imputation % part.shape[1]][None] * (name[0] != "r")
            for name, part in some.inputs.items()
        } | {"x": self.x}
        self.ranks = phases(DRAWS, device)[None].clamp(1e-5, 1 - 1e-5)

    def __call__(self, member: Member) -> Tensor:
        return member.draw(self.inputs, self.ranks, 1 / DRAWS).mean(1)

    def features(self, terms: Sequence[Term]) -> Tensor:
        return features(terms, {"x": self.x})

    def variance(self, values: Tensor) -> float:
        return float(self.shares @ (values - self.shares @ values).square())

    def projection(self, terms: Sequence[Term], member: Member) -> Tensor:
        """The weights on `terms` that come closest to the member's curve."""
        values = self.features(terms)
        centred = values - (values @ self.shares)[:, None]
        return torch.linalg.solve((centred * self.shares) @ centred.T, (centred * self.shares) @ self(member))


def _quantiles(shares: Tensor, levels: Tensor) -> Tensor:
    reached = running_total(shares)
    return torch.searchsorted(reached, reached[-1] * levels)
