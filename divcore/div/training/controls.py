"""What a fitted treatment equation hands on about the training rows: the outcome's control variables."""

import torch
from torch import Tensor
from torch.special import ndtr

from divcore.div.model.chunks import chunk_slices, take
from divcore.div.model.equation import Equation
from divcore.div.model.layers import Inputs
from divcore.div.model.treatment import Treatment
from divcore.div.training.imputations import Revealed
from divcore.numerics.ordered_sums import running_total, totals_by

REFERENCE_ROWS = 12
MOST_EXACT_LEVELS = 64


def handed_on(treatment: Treatment, revealed: Revealed) -> tuple[Tensor, Tensor]:
    """The noise and the expected treatment of the training rows, each (rows, imputations, 1).

    For a discrete treatment that jumps with the noise, so it is averaged over each imputation's cell.
    """
    inputs, noise = revealed.imputations.inputs, revealed.noise
    if treatment.flip:
        noise = noise * treatment.flip.signs(inputs["z"])[..., None]
    axis, parts = treatment.equation.axis, []
    exact = axis.discrete and len(axis.atoms) <= MOST_EXACT_LEVELS
    values_a_row = noise.shape[1] * (len(axis.atoms) - 1 if exact else 1)
    for rows in chunk_slices(len(noise), values_a_row, noise.device):
        chunk = take(inputs, rows)
        if not exact:
            parts.append(treatment.expected(chunk, noise[rows, :, 0]))
            continue
        starts, ends = revealed.starts[rows], revealed.ends[rows]
        below = ndtr(
            treatment.equation.given(treatment.elsewhere(chunk)).noise(axis.upper[:-1, None, None, None])
        )
        above = (ends - below).div_((ends - starts).clamp(min=1e-15)).clamp_(0, 1)
        parts.append(treatment.average(axis.atoms[0] + torch.tensordot(axis.atoms.diff(), above, 1), chunk))
    return noise, torch.cat(parts)


def reference_rows(equation: Equation, inputs: Inputs, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Instrument rows and their shares: all of them if they are few, else an even spread."""
    instruments = inputs["z"][:, 0]
    distinct, codes = instruments.unique(dim=0, return_inverse=True)
    shares = totals_by(codes, weights) / weights.sum()
    if len(distinct) <= REFERENCE_ROWS:
        return distinct, shares
    typical = {name: values.mean((0, 1), keepdim=True) for name, values in inputs.items()}
    order = equation.given(typical | {"z": distinct[:, None]}).location[:, 0].argsort(stable=True)
    even = shares.new_full((REFERENCE_ROWS,), 1 / REFERENCE_ROWS)
    return distinct[order[torch.searchsorted(running_total(shares[order]), even.cumsum(0) - even / 2)]], even
