"""Fit one equation: start linear and normal, and add terms as far as the evidence supports them."""

from dataclasses import replace

import torch
from torch import Tensor

from divcore.div.axis import Axis
from divcore.div.candidates import Catalogue, Roles, starting_terms
from divcore.div.equation import Equation
from divcore.div.evidence import screen, select
from divcore.div.layers import Activations, Layer, Term
from divcore.div.rows import Rows
from divcore.div.score import Linearisation
from divcore.div.training import expand, penalties, train
from divcore.div.warp import Grid

PILOT_ROWS = 20_000
ROUNDS = 16
FULL_ROUNDS = 2


def _start(axis: Axis, rows: Rows, roles: Roles) -> Equation:
    device, positions = str(rows.mass.device), rows.typical()
    grids = Grid.for_link(axis, positions.cpu().numpy(), device), Grid.for_noise(device)
    equation = Equation(axis, *grids, (), positions[:0])
    terms = starting_terms(equation, rows, roles)
    zeros = positions.new_zeros(sum(term.size for term in terms))
    return _relocate(replace(equation, terms=terms, weights=zeros), rows)


def _relocate(equation: Equation, rows: Rows) -> Equation:
    """Location by least squares on positions whose extremes are pulled in, and one scale for all rows."""
    activations, weights = Activations(rows.inputs), equation.weights.clone()
    heads = [(term.head, bool(term.layers)) for term in equation.terms for _ in range(term.size)]
    located = [index for index, (head, _) in enumerate(heads) if head == "location"]
    features = [activations.features(term) for term in equation.terms if term.head == "location"]
    design = torch.cat([(part * rows.mass[..., None]).sum(1) for part in features], 1)
    weighted, target = design * rows.weights[:, None], equation.link(rows.typical()).clamp(-5, 5)
    ridge = penalties(equation)[located].diag()
    weights[[head != "link" for head, _ in heads]] = 0
    weights[located] = torch.linalg.solve(weighted.T @ design + ridge, weighted.T @ target)
    if not equation.axis.binary:
        spread = 1.25 * (target - design @ weights[located]).abs().mean()
        weights[heads.index(("scale", False))] = spread.clamp(min=1e-4).log()
    return replace(equation, weights=weights)


def _normalise(equation: Equation, rows: Rows) -> Equation:
    """Restart with the link that makes the column normal. From the identity, steps get there only slowly."""
    normal = Term("link", (Layer("segments", (Grid.NORMAL,)),))
    weights = torch.cat([0 * equation.weights, equation.weights.new_ones(1)])
    return _relocate(replace(equation, terms=(*equation.terms, normal), weights=weights), rows)


def _design_effect(equation: Equation, rows: Rows, clusters: Tensor) -> Tensor:
    """How many rows it takes to hold one independent row's information."""
    parts = (Linearisation(equation, chunk) for chunk in rows.chunks())
    scores = torch.cat([(part.errors * part.slopes("location").sum(-1)).sum(0) for part in parts])
    totals = torch.bincount(clusters.cpu(), scores.cpu())
    return (totals.square().sum() / scores.square().sum().cpu()).clamp(min=1)


def _grow(equation: Equation, rows: Rows, roles: Roles, rounds: int, history: list[float]) -> Equation:
    equation = train(equation, rows, history, steps=12, tolerance=1.0)
    catalogue = Catalogue(equation, rows, roles)
    first = {(term.head, term.layers) for term in equation.terms if term.cost == 0}
    tried = set(first)
    for _ in range(rounds):
        before = {(term.head, term.layers) for term in equation.terms}
        tried |= before
        at, present = expand(equation, rows), len(equation.terms)
        offers = catalogue.offers(equation)
        if shortlist := screen(equation, rows, at, offers) if offers else []:
            zeros = equation.weights.new_zeros(sum(term.size for term in shortlist))
            terms, weights = (*equation.terms, *shortlist), torch.cat([equation.weights, zeros])
            equation = replace(equation, terms=terms, weights=weights)
            at = expand(equation, rows, at.nodes)
        equation = select(equation, at, present, len(rows))
        if before == {(term.head, term.layers) for term in equation.terms}:
            break
        # A term that comes back was dropped in error, and now stays.
        kept = [replace(t, cost=0.0) if (t.head, t.layers) in tried - before else t for t in equation.terms]
        equation = replace(equation, terms=tuple(kept))
        if before == first and [term.head for term in equation.terms[present:]] == ["link"]:
            equation = _normalise(equation, rows)
        equation = train(equation, rows, history, steps=10, tolerance=2.0)
    return equation


def fit_equation(
    axis: Axis, rows: Rows, roles: Roles, clusters: Tensor | None, history: list[float]
) -> tuple[Equation, float]:
    """The equation, and the design effect that its rows' weights were divided by."""
    equation = _start(axis, rows.thinned(PILOT_ROWS), roles)
    design_effect = 1.0
    if clusters is not None:
        equation = train(equation, rows, history, steps=12, tolerance=1.0)
        design_effect = float(_design_effect(equation, rows, clusters))
        rows = replace(rows, weights=rows.weights / design_effect)
    # The strongest terms show in a few rows, where finding them is cheap.
    for most in (2_000, PILOT_ROWS):
        if len(rows) > 2 * most:
            equation = _grow(equation, rows.thinned(most), roles, ROUNDS, history)
    equation = _grow(equation, rows, roles, ROUNDS if len(rows) <= 2 * PILOT_ROWS else FULL_ROUNDS, history)
    return train(equation, rows, history, steps=12, tolerance=0.02), design_effect
