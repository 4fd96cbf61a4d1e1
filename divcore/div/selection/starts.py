"""Where growth begins. Small steps cannot get from one of these families to another."""

from dataclasses import replace

import torch
from torch import Tensor

from divcore.div.model.axis import Axis
from divcore.div.model.equation import Equation, Roles
from divcore.div.model.layers import Activations, Layer, Term
from divcore.div.model.warp import Grid
from divcore.div.selection.candidates import smooth_warp
from divcore.div.selection.units import segments, whole
from divcore.div.training.optimiser import penalties
from divcore.div.training.rows import Rows


def linear_start(axis: Axis, rows: Rows, roles: Roles) -> Equation:
    """A linear model with normal noise."""
    device, positions = str(rows.mass.device), rows.typical()
    grids = Grid.for_link(axis, positions.cpu().numpy(), device), Grid.for_noise(device)
    empty = Equation(axis, *grids, (), positions[:0], (), positions[:0])
    return _relocate(empty.with_terms(_starting_terms(empty, rows, roles)), rows)


def linked_start(linear: Equation, rows: Rows) -> Equation:
    """A linear model of a transform of the column: the one that makes it normal, or a count's square root."""
    unit, weight = (Grid.POWER, -0.5) if linear.axis.discrete else (Grid.NORMAL, 1.0)
    linked = linear.with_terms([smooth_warp("link", 0.5), Term("link", (Layer("segments", (unit,)),))])
    weights = torch.zeros_like(linked.weights)
    weights[-1] = weight
    return _relocate(replace(linked, weights=weights), rows)


def with_offset(linear: Equation, offset: tuple[Term, ...], weights: Tensor, rows: Rows) -> Equation:
    """With this fixed effect of the treatments in place of the free one."""
    terms = tuple(term for term in linear.terms if "x" not in term.sources)
    zeros = weights.new_zeros(sum(term.size for term in terms))
    return _relocate(replace(linear, terms=terms, weights=zeros, offset=offset, offset_weights=weights), rows)


def with_free_noise(equation: Equation, roles: Roles) -> Equation:
    """With a noise of any smooth shape and any weight of tails."""
    if not roles.allows("noise", equation.axis.binary):
        return equation
    shape = smooth_warp("noise", 0.5)
    tails = replace(shape, layers=(Layer("segments", (Grid.TAILS,)),))
    return equation.with_terms([replace(term, cost=0.0) for term in (shape, tails)])


def rank_shifted_start(additive: Equation, rows: Rows, roles: Roles) -> Equation:
    """Confounder and noise mix first and then take a shape together, as when the confounder picks a mode."""
    hidden = {*roles.noises, *roles.expected}
    pairs = list(zip(additive.terms, additive.term_weights, strict=True))
    kept = [
        (term, weights * (not term.sources & hidden))
        for term, weights in pairs
        if not (term.tuned and term.sources & hidden)
    ]
    plain = replace(additive, terms=tuple(t for t, _ in kept), weights=torch.cat([w for _, w in kept]))
    shifts = [Term("rank_shift", (Layer(name, (0,)),), penalty=0.1) for name in roles.noises]
    law = additive.given(rows.inputs)
    moved = ((law.location - plain.given(rows.inputs).location) / law.scale * rows.mass).sum(1)
    design = _mean_features([*shifts, Term("rank_shift")], rows)
    *slopes, level = torch.linalg.solve(design @ design.T + torch.eye(len(design)).to(design), design @ moved)
    rank_shifted = plain.with_terms([smooth_warp("noise", 0.3), *shifts])
    weights = torch.cat([rank_shifted.weights[: -len(shifts)], torch.stack(slopes)])
    weights[0] += level * law.scale.mean()
    spread = float((1 + torch.stack(slopes).square().sum()).sqrt())
    return replace(rank_shifted, weights=weights, noise_grid=Grid.for_noise(str(weights.device), spread))


def _starting_terms(equation: Equation, rows: Rows, roles: Roles) -> tuple[Term, ...]:
    terms = [Term("location")]
    for source in (roles.driver, "w", *roles.noises):
        if source in rows.inputs:
            # Many instruments, fitted freely, would learn the confounder by heart.
            shrunk = source == "z" and rows.inputs[source].shape[-1] > 3
            terms.append(Term("location", (whole(rows, source),), tuned=shrunk))
    terms += [Term("location", (whole(rows, source),), penalty=0.1) for source in roles.expected]
    axis = equation.axis
    if not axis.binary:
        terms.append(Term("scale"))
    inner = axis.lower[axis.lower.isfinite() & axis.upper.isfinite()]
    if len(inner) and not axis.discrete:
        atoms = torch.searchsorted(equation.link_grid.knots, inner - 1e-9).unique().tolist()
        terms.append(Term("link", (segments(atoms),), penalty=0.1))
    return tuple(terms)


def _mean_features(terms: list[Term], rows: Rows) -> Tensor:
    """(weights, rows), averaged over imputations."""
    activations = Activations(rows.inputs)
    return torch.cat([(activations.features(term) * rows.mass).sum(-1) for term in terms])


def _relocate(equation: Equation, rows: Rows) -> Equation:
    """Location by least squares on positions whose extremes are pulled in, and one scale for all rows."""
    weights = equation.weights.clone()
    heads = [(term.head, bool(term.layers)) for term in equation.terms for _ in range(term.size)]
    weights[[head != "link" for head, _ in heads]] = 0
    if equation.axis.lopsided:
        weights[0], spread = _marginal_law(equation)
    else:
        located = [index for index, (head, _) in enumerate(heads) if head == "location"]
        design = _mean_features([term for term in equation.terms if term.head == "location"], rows)
        weighted, target = design * rows.weights, equation.link(rows.typical()).clamp(-5, 5)
        if equation.offset:
            target = target - equation.offset_weights @ _mean_features(list(equation.offset), rows)
        ridge = penalties(equation)[located].diag()
        weights[located] = torch.linalg.solve(weighted @ design.T + ridge, weighted @ target)
        spread = 1.25 * (target - weights[located] @ design).abs().mean()
    if not equation.axis.binary:
        weights[heads.index(("scale", False))] = spread.clamp(min=1e-4).log()
    return replace(equation, weights=weights)


def _marginal_law(equation: Equation) -> tuple[Tensor, Tensor]:
    """The centre and spread of the normal law that the linked column has, whatever the inputs."""
    centre, spread = equation.weights.new_tensor([0, 1])
    if any(term.layers[0].columns == (Grid.NORMAL,) for term in equation.terms if term.head == "link"):
        values, scores = equation.link.values, equation.link_grid.inputs[0, :, Grid.SCORE]
        middles = (values[1:] + values[:-1]) / 2
        spread = (middles[-1] - middles[0]) / (scores[-1] - scores[0])
        centre = middles[0] - spread * scores[0]
    return centre, spread
