"""How far beyond the observed outcomes a draw may lie."""

import math

import torch
from scipy.special import ndtri
from torch import Tensor

from divcore.div.model.chunks import spread
from divcore.div.model.outcome import Limits
from divcore.div.pilot import PILOT_ROWS
from divcore.div.training.rows import Rows

MARGIN = 0.45  # of the observed range
# A tail's length is counted in those of a normal law.
SHORT_TAIL = 0.45
LONG_TAIL = 2.0


def limits_of(rows: Rows, values: Tensor) -> Limits:
    """A margin beyond the range, narrower after a short tail and twice as wide after a long one.

    Confounding can hide most of an effect, and queries can leave the data. So unless a tail ends abruptly, as
    at a bound, draws may also go as far as a linear control function would carry the observed rows.
    """
    least, most = (float(end) for end in values.aminmax())
    some = spread(len(values), PILOT_ROWS, values.device)
    rows, values = rows.take(some), values[some]
    given = [name for name in ("x", "w") if name in rows.inputs]
    controls = [name for name in rows.inputs if name[0] in "vc"]
    observed = torch.cat([rows.inputs[name][:, 0] for name in given], 1)
    means = [(rows.inputs[name][..., 0] * rows.mass).sum(1, keepdim=True) for name in controls]
    design = torch.cat([observed, *means, torch.ones_like(observed[:, :1])], 1)
    gram = design.T @ design + 1e-2 * torch.eye(design.shape[1], device=design.device)
    slopes = torch.linalg.solve(gram, design.T @ (values - values.mean()))[: observed.shape[1]]
    left = values - observed @ slopes
    ends = []
    for sign, end in ((1, most), (-1, least)):
        tail = _tail_length(sign * values)
        margin = MARGIN * (most - least) * (2 if tail > LONG_TAIL else min(max(tail / SHORT_TAIL, 0.3), 1))
        reach = float((sign * left).max()) + margin / 4 if tail > SHORT_TAIL else -math.inf
        ends.append((end + sign * margin, sign * reach))
    return Limits(ends[1][0], ends[0][0], ends[1][1], ends[0][1], slopes)


def _tail_length(values: Tensor) -> float:
    """From the upper decile to the extreme, against from the median to that decile."""
    middle, decile, extreme = values.quantile(values.new_tensor([0.5, 0.9, 1])).tolist()
    if decile == middle:
        return math.inf if extreme > decile else 0.0
    return (extreme - decile) / (decile - middle) / (ndtri(1 - 0.6 / len(values)) / ndtri(0.9) - 1)
