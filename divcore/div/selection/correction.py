"""Makes a member reproduce what the instrument does to the outcome's mean.

The score weighs every feature of the data, and a misfit elsewhere can outvote the one feature that identifies
the effect. So take the 2SLS coefficient of Y - E[Y | X, V, W] on X, which is zero if generated and real rows
give the same 2SLS. What exceeds `TOLERANCE` standard errors of 2SLS is removed, along the direction that
costs the least score: H^-1 a, with H the curvature and a the gradient of that coefficient.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from divcore.div.model.chunks import chunk_slices, spread
from divcore.div.model.moment_parts import Correction
from divcore.div.model.outcome import Member
from divcore.div.pilot import PILOT_ROWS
from divcore.div.selection.moments import Moments
from divcore.div.training.optimiser import expand, penalties
from divcore.div.training.rows import Rows
from divcore.errors import FitError

TOLERANCE = 0.6
DRAWS = 2**20
CLEAR_CONCENTRATION = 2_000


def correction_of(
    member: Member, rows: Rows, values: Tensor, moments: Moments, efficient: bool
) -> Correction:
    """Even a member that needs none might in another sample, so its replicates need one."""
    line = moments.line
    draws = int(np.clip(DRAWS // rows.mass.numel(), 2, 32))
    fitted, errors = _fitted_means(member, rows, draws), line.covariance.diagonal().sqrt()
    gaps = line.influence @ moments.bounded(values - fitted)
    equation, pilot = member.equation, rows.thinned(PILOT_ROWS)
    curvature = expand(equation, pilot).curvature * (len(rows) / len(pilot)) + penalties(equation).diag()
    gradients = _location_gradients(member, rows, line.influence) * equation.axis.scale
    cheapest = torch.linalg.solve(curvature, gradients)
    directions = cheapest @ torch.linalg.inv(gradients.T @ cheapest)
    # Links and atoms change how far the mean moves with the location.
    trial = torch.where(gaps.abs() > errors, gaps, errors.copysign(gaps))
    moved = replace(member, equation=replace(equation, weights=equation.weights + directions @ trial))
    # That shows in some of the rows, if the instrument is strong in them.
    enough = round(len(rows) * CLEAR_CONCENTRATION / moments.concentration)
    some = spread(len(rows), max(PILOT_ROWS, enough), values.device)
    change = _fitted_means(moved, rows.take(some), draws) - fitted[some]
    reached = line.influence[:, some] @ change * (len(rows) / len(some)) / errors
    gain = float(reached @ (trial / errors) / (trial / errors).square().sum())
    if not np.isfinite(gain):
        raise FitError("The correction of DIV became non-finite.")
    own = gain**2 * (gradients.T @ cheapest).diagonal()
    rest = (errors.square() - own).clamp(min=errors.square() / 10).sqrt()
    return Correction(directions / np.clip(gain, 0.2, 5), gaps, rest, TOLERANCE * errors, efficient)


def _fitted_means(member: Member, rows: Rows, draws: int) -> Tensor:
    """E[Y | X, V, W] of each row, from stratified draws."""
    return torch.cat(
        [(member.draw(c.inputs, c.strata(draws), 1e-3).mean(0) * c.mass).sum(1) for c in rows.chunks()]
    )


def _location_gradients(member: Member, rows: Rows, influence: Tensor) -> Tensor:
    """(weights, treatments): each feature of the location, summed over the rows with their influence."""
    total = influence.new_zeros(())
    for some in chunk_slices(len(rows), rows.mass.shape[1], influence.device):
        chunk = rows.take(some)
        activations = chunk.activations()
        parts = [
            (activations.features(term) * chunk.mass).sum(-1) @ influence[:, some].T
            if term.head == "location"
            else influence.new_zeros(term.size, len(influence))
            for term in member.equation.terms
        ]
        total = total + torch.cat(parts)
    return total
