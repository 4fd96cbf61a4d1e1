"""The last step for an outcome: it keeps means untrimmed.

The score pays little heed to the outermost rows. That makes the fit robust, but leaves the far tails, on
which a mean can hang, to extrapolation. So they are set from the data afterwards. With a link, or on a
long-tailed axis, the link is replaced by the one under which the generated outcomes have the observed
quantiles. Otherwise a residual tail that is clearly heavier than the fitted one is added back.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.special import ndtri

from divcore.div.model.equation import Equation
from divcore.div.model.outcome import Calibration
from divcore.div.model.warp import interpolate
from divcore.div.training.rows import Rows
from divcore.numerics.ordered_sums import running_total

SHARE = 0.02
RANKS = np.r_[0, np.geomspace(1e-6, SHARE, 47)]
STANDARD_ERRORS = 4.5
MATCHING_DRAWS, MOST_DRAWS_A_ROW = 60_000, 40
TAIL_REACH = 1.6  # matching draws are this much too wide, and weighted back, so that the tails get more
ARM_ROWS = 1  # with this many rows beyond a knot, an arm counts as much as both together
MOST_STEEPENING = 10.0


def calibrate(equation: Equation, rows: Rows) -> Calibration:
    if equation.matched or equation.axis.long_tailed:
        return Calibration(True, _matched_link(equation, rows))
    return Calibration(False, _missing_tails(equation, rows))


def _matched_link(equation: Equation, rows: Rows) -> Tensor:
    """(2 or 3, knots): positions, then the latent values that share their rank.

    Each arm of a binary treatment gets its own latent values, as far as it has rows on both sides of a knot.
    """
    knots = equation.link_grid.knots
    if equation.axis.discrete:  # levels that no row has are left to the continuation
        knots = knots[(knots >= rows.upper.min()) & (knots <= rows.lower.max())]
    pooled, ranks = _latent_quantiles(equation, rows, knots)
    table, treatment = [knots, pooled], rows.inputs["x"].flatten(1)
    if treatment.shape[1] == 1 and len(treatment.unique()) == 2:
        table = [knots]
        for arm in (rows.take(treatment[:, 0] < 0), rows.take(treatment[:, 0] > 0)):
            own, own_ranks = _latent_quantiles(equation, arm, knots)
            support = arm.weights.sum() * torch.minimum(own_ranks, 1 - own_ranks).clamp(min=0)
            table.append(pooled.lerp(own, support / (support + ARM_ROWS)).cummax(0).values)
    both, count = torch.stack(table), float(rows.weights.sum())
    below = -_continuation(-both.flip(1), 1 - ranks.flip(0), count).flip(1)
    return torch.cat([below, both, _continuation(both, ranks, count)], 1)


def _latent_quantiles(equation: Equation, rows: Rows, knots: Tensor) -> tuple[Tensor, Tensor]:
    """At each knot, the generated latent value with the same rank, and that rank."""
    draws = int(np.clip(MATCHING_DRAWS // rows.mass.numel(), 1, MOST_DRAWS_A_ROW))
    latents, masses = [], []
    for chunk in rows.chunks():
        scores = ndtri(chunk.strata(draws))
        noise = TAIL_REACH * scores
        law = equation.given(chunk.activations())
        latents.append(law.latent(law.from_noise(noise)).flatten())
        importance = torch.exp((scores.square() - noise.square()) / 2)
        masses.append((chunk.mass * chunk.weights[:, None] * importance).flatten())
    latent, order = torch.cat(latents).sort(stable=True)
    mass = torch.cat(masses)[order]
    middles = (running_total(mass) - mass / 2) / mass.sum()
    positions, order = rows.typical().sort(stable=True)
    reached = pad(running_total(rows.weights[order]), (1, 0)) / rows.weights.sum()
    below, within = (torch.searchsorted(positions, knots, right=r) for r in (False, True))
    ranks = (reached[below] + reached[within]) / 2
    return latent[torch.searchsorted(middles, ranks).clamp(max=len(latent) - 1)], ranks


def _continuation(table: Tensor, ranks: Tensor, rows: float) -> Tensor:
    """Knots beyond the data. The slope goes on growing as it did through the tail, within a bound.

    The last few rows are left out of that, since they may be mistakes.
    """
    share = max(1 - float(ranks[0]), 1 / rows)  # an atom at the other end is no part of the tail
    beyond = [0.4, min(0.2, max(0.03, 20 / (share * rows))), min(0.05, 3 / (share * rows))]
    marks = 1 - share * ranks.new_tensor(beyond)
    anchors = table[:, torch.searchsorted(ranks.contiguous(), marks).clamp(max=len(ranks) - 1)]
    rises, runs = anchors[0].diff(), anchors[1:].mean(0).diff().clamp(min=1e-3)
    # Marks that fall in one atom measure no slope.
    slopes = torch.where(rises > 0, rises / runs, (rises / runs).max().clamp(min=1e-3))
    growth = (slopes[1] / slopes[0]).log().clamp(min=0) / runs.mean()
    steps = runs[1] / 4 * torch.arange(1, 13, device=table.device)
    distance = table[1:, -1].mean() - anchors[1:, 1:].mean() + steps - steps[0] / 2
    climb = (slopes[1] * (growth * distance).exp().clamp(max=MOST_STEEPENING) * steps[0]).cumsum(0)
    return table[:, -1:] + torch.stack([climb, *[steps] * (len(table) - 1)])


def _missing_tails(equation: Equation, rows: Rows) -> Tensor:
    ranks = rows.weights.new_tensor(RANKS)
    tails, axis = ranks.new_zeros(2, len(ranks)), equation.axis
    if axis.discrete:
        return torch.cat([ranks[None], tails])
    residuals, masses = (
        torch.cat(part) for part in zip(*(_residuals(equation, c) for c in rows.chunks()), strict=True)
    )
    masses = masses / masses.sum()
    rank_shift = equation.given(rows.thinned(2000).inputs).rank_shift
    centre, spread = (
        (0.0, 1.0) if rank_shift is None else (rank_shift.mean(), (1 + rank_shift.var(correction=0)).sqrt())
    )
    for side, (sign, censored) in enumerate([(-1, axis.lower.isinf()), (1, axis.upper.isinf())]):
        if censored.any():
            continue
        fitted = sign * equation.shape.inverse(centre - sign * spread * ndtri((ranks[1:] + ranks[:-1]) / 2))
        values, order = (sign * residuals).sort(descending=True, stable=True)
        reached, summed = (
            pad(running_total(part), (1, 0)) for part in (masses[order], masses[order] * values)
        )
        missing = interpolate(reached, summed, ranks) - pad((fitted * ranks.diff()).cumsum(0), (1, 0))
        variance = (fitted - fitted[-1]).square() @ ranks.diff() / rows.weights.sum()
        if missing[-1] > STANDARD_ERRORS * variance.sqrt():
            tails[side] = missing
    return torch.cat([ranks[None], tails])


def _residuals(equation: Equation, rows: Rows) -> tuple[Tensor, Tensor]:
    law, positions = equation.given(rows.activations()), rows.typical()[:, None]
    mass = rows.mass * (law.density(positions).nan_to_num() + 1e-250)
    residual = law.residual(positions) * (rows.lower == rows.upper)[:, None]
    mass = mass / mass.sum(1, keepdim=True) * rows.weights[:, None]
    return residual.expand_as(mass).flatten(), mass.flatten()
