"""Damped Gauss-Newton steps on the penalised energy score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.progress import log
from divcore.div.training.jacobian import term_order
from divcore.div.training.rows import Rows
from divcore.div.training.score import Linearisation, Quadrature, loss
from divcore.errors import FitError


@dataclass(frozen=True)
class Expansion:
    """The unpenalised score to second order around an equation's weights."""

    loss: Tensor
    gradient: Tensor
    curvature: Tensor
    nodes: list[Quadrature]
    plain_score: Tensor


def expand(
    equation: Equation, rows: Rows, nodes: Sequence[Quadrature] | None = None, known: Tensor | None = None
) -> Expansion:
    """A curvature that is `known` is not computed again."""
    size = len(equation.weights)
    total, gradient, curvature = (equation.weights.new_zeros(shape) for shape in ((), (size,), (size, size)))
    used, plain = [], total.clone()
    for index, chunk in enumerate(rows.chunks()):
        linear = Linearisation(equation, chunk, nodes[index] if nodes else None)
        blocks = list(linear.blocks(equation.terms))
        used.append(linear.nodes)
        total += linear.loss
        plain += linear.plain_score() / len(rows)
        gradient += torch.cat([block.gradient(linear.errors) for block in blocks])
        start = 0
        for place, block in enumerate(blocks) if known is None else ():
            band = block.curvature(blocks[place:])
            curvature[start : start + len(band), start:] += band
            start += len(band)
    order = torch.tensor(term_order(blocks, equation.terms), device=gradient.device)
    curvature = (curvature.triu() + curvature.triu(1).T)[order][:, order] if known is None else known
    return Expansion(total, gradient[order], curvature, used, plain)


def total_loss(equation: Equation, rows: Rows, at: Expansion) -> Tensor:
    """The score of `equation` on the nodes of `at`, where the two can be compared."""
    return torch.stack([loss(equation, *pair) for pair in zip(rows.chunks(), at.nodes, strict=True)]).sum()


def penalties(equation: Equation) -> Tensor:
    return equation.weights.new_tensor([term.penalty for term in equation.terms for _ in range(term.size)])


def _units(equation: Equation) -> Tensor:
    """What a weight of 1 stands for. A spline's weights count in their prior's standard deviations."""
    pairs = zip(equation.terms, equation.term_weights, strict=True)
    return torch.cat([term.spline.spreads if term.spline else torch.ones_like(own) for term, own in pairs])


def step(
    equation: Equation, rows: Rows, at: Expansion, centre: Tensor | float = 0.0
) -> tuple[Equation, Tensor]:
    """One step with the ridge centred on `centre`, and the fall in loss that the full step promised.

    Its length comes from a parabola through one trial, so that no value has to be read back from the device.
    """
    ridge, offset = penalties(equation), equation.weights - centre
    gradient = at.gradient + ridge * offset
    fall = gradient @ torch.linalg.solve_ex(at.curvature + ridge.diag(), gradient).result / 2
    # Far from the optimum the expansion overshoots. This damping bounds the step, and fades with the fall.
    direction = -torch.linalg.solve_ex(
        at.curvature + (ridge + _units(equation).square() * fall / 20).diag(), gradient
    ).result
    promised = -(gradient @ direction)
    # Nor should rows move by much more than their own spread.
    change = (direction @ at.curvature @ direction / rows.weights.sum()).sqrt()
    reach = (0.6 / change).clamp(max=1)
    trial = replace(equation, weights=equation.weights + reach * direction)
    rise = total_loss(trial, rows, at) - at.loss
    rise = rise + ridge @ ((offset + reach * direction).square() - offset.square()) / 2
    shrink = reach * promised / (2 * (rise + reach * promised)).clamp(min=1e-300)
    length = reach * torch.where(rise < 0, shrink.clamp(0.5, 1), shrink.clamp(0.05, 0.3)).nan_to_num(0.05)
    return replace(equation, weights=equation.weights + length * direction), fall


def train(equation: Equation, rows: Rows, history: list[float], steps: int, tolerance: float) -> Equation:
    """Step until the promised fall is below `tolerance`.

    Thresholds follow the fit while it moves. Once it is close they stay, so that the score is one smooth
    function with an exact minimum.
    """
    nodes, last = None, float("inf")
    for _ in range(steps):
        at = expand(equation, rows, nodes)
        equation, fall = step(equation, rows, at)
        promised, mean_loss = torch.stack([fall, at.plain_score]).tolist()
        if not abs(promised) + abs(mean_loss) < float("inf"):
            raise FitError("The loss of DIV became non-finite. Look for extreme values in the data.")
        history.append(mean_loss)
        log.info("DIV: step %d on %d rows, %d terms", len(history), len(rows), len(equation.terms))
        stalled = nodes is not None and 0.8 * last < promised < 20 * tolerance
        if promised < tolerance or stalled:
            break
        close = promised < 3 or 0.6 * last < promised < 30
        nodes, last = at.nodes if close else None, promised
    return equation


def last_step(equation: Equation, pilot: Rows, rows: Rows) -> Equation:
    """One Newton step on many `rows` from the optimum on an even `pilot` of them, whose curvature it borrows.

    That is as efficient as the optimum on all (Le Cam's one-step estimator), for one pass that is linear in
    the weights. A weight that the pilot's rows barely touch, as for a rare level, gets its own curvature.
    """
    curvature = expand(equation, pilot).curvature * (rows.weights.sum() / pilot.weights.sum())
    totals = equation.weights.new_zeros(2, len(equation.weights))
    for chunk in rows.chunks():
        linear = Linearisation(equation, chunk)
        blocks = list(linear.blocks(equation.terms))
        totals[0] += torch.cat([block.gradient(linear.errors) for block in blocks])
        totals[1] += torch.cat([block.diagonal() for block in blocks])
    gradient, diagonal = totals[:, term_order(blocks, equation.terms)]
    ridge = penalties(equation)
    curvature += (ridge + (diagonal - 1.5 * curvature.diagonal()).clamp(min=0)).diag()
    return replace(
        equation,
        weights=equation.weights - torch.linalg.solve(curvature, gradient + ridge * equation.weights),
    )
