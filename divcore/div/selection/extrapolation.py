"""What a binary treatment does to those whom the instrument never moves.

No row shows a never-taker treated, or an always-taker untreated. A member still says how the effect changes
toward them, but it reads that from the shapes of the observed laws, and any misfit bends it: more rows
make the bend precise, not right. So with s the member's slope of the effect in the distance beyond the
instrument's reach, and r the share of units within that reach, the estimate gives back s (1 - r) / 2. A
replicate adds a slope from N(0, DOUBT^2 + s^2 / 4), and one of the log scale. None of this changes the law of
any row that can be observed.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.special import ndtri

from divcore.div.model.equation import Conditional
from divcore.div.model.outcome import Member
from divcore.div.model.treatment import Treatment
from divcore.div.selection.curves import Curve

DOUBT = 0.35  # in spreads of the linked outcome, for one standard deviation of the treatment's noise
SCALE_DOUBT = 0.2  # in the log of its scale, likewise


def with_extrapolation(member: Member, treatment: Treatment, curve: Curve) -> tuple[Member, Tensor]:
    """And the standard errors of its slopes. Each pair is toward never-takers, then toward always-takers."""
    noise = curve.inputs["v0"]
    distances = treatment.unreached(curve.inputs, noise[..., 0]).diff(dim=0)[0]
    within = noise + (distances[:, 0] - distances[:, 1])[:, None]
    own, flat = (member.equation.given(curve.inputs | {"v0": part}) for part in (noise, within))
    changes = (_latents(own, noise.new_zeros(1)) - _latents(flat, noise.new_zeros(1))).diff(dim=0)[0]
    beyond, scales = (distances > 0).double(), own.scale.expand(2, len(changes)).flip(0).T
    # The slopes count in each unit's own scale, which may differ a hundredfold between rich and poor.
    slopes = changes @ beyond / ((distances * scales).sum(0) + scales.mean())
    ends = _latents(own, ndtri(curve.ranks)).quantile(noise.new_tensor([0.16, 0.84]), dim=1)
    doubt = DOUBT * ends.diff(dim=0).mean() / 2 / scales.mean()
    errors = pad(torch.hypot(slopes / 2, doubt), (0, 2), value=SCALE_DOUBT)
    return replace(member, extrapolation=pad(-slopes * beyond.sum(1).mean() / 2, (0, 2))), errors


def _latents(law: Conditional, noise: Tensor) -> Tensor:
    return law.latent(law.from_noise(noise)).expand(2, -1)
