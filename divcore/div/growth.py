"""Fit one equation: start linear and normal, and add terms as far as the evidence supports them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from divcore.div.axis import Axis
from divcore.div.candidates import smooth_warp
from divcore.div.catalogue import LINK_COST, Catalogue
from divcore.div.equation import Equation, Roles
from divcore.div.evidence import select
from divcore.div.rows import Rows
from divcore.div.score import Linearisation
from divcore.div.screening import screen
from divcore.div.starts import linear_start, linked_start, tilted_start
from divcore.div.training import expand, penalties, total_loss, train

SCOUT_ROWS = 2_000
JUDGING_ROWS = 6_000
PILOT_ROWS = 20_000
MOST_GROWTH_ROWS = 100_000  # a term too faint to show in these is not worth a search of more
# Under nearly normal noise a tilt and the location can cancel on the observed rows and nowhere else. So a
# tilt must gain this much a row, which takes noise that is far from normal.
TILT_COST = 0.01
SCOUT_ROUNDS = 3
ROUNDS = 10
LARGE_ROUNDS = 2


@dataclass(frozen=True)
class Grown:
    equation: Equation
    history: tuple[float, ...] = ()


def fit_equation(axis: Axis, rows: Rows, roles: Roles, clusters: Tensor | None) -> tuple[Grown, float]:
    """The equation, and the design effect that its rows' weights were divided by."""
    linear = linear_start(axis, rows.thinned(PILOT_ROWS), roles)
    design_effect = 1.0
    if clusters is not None:
        design_effect = _design_effect(train(linear, rows, [], steps=12, tolerance=1.0), rows, clusters)
        rows = replace(rows, weights=rows.weights / design_effect)
    # The strongest terms show in a few rows, where finding them is cheap.
    rivals = _scout(linear, rows.thinned(SCOUT_ROWS) if len(rows) > 1.5 * SCOUT_ROWS else rows, roles)
    grown = _winner(rivals, rows.thinned(JUDGING_ROWS))
    if large := len(rows) > 2 * PILOT_ROWS:
        grown = _grow(grown, rows.thinned(PILOT_ROWS), roles, ROUNDS)
    grown = _grow(grown, rows.thinned(MOST_GROWTH_ROWS), roles, LARGE_ROUNDS if large else ROUNDS)
    history = list(grown.history)
    equation = train(grown.equation, rows, history, steps=12, tolerance=1.0 if large else 0.02)
    return Grown(equation, tuple(history)), design_effect


def _scout(linear: Equation, rows: Rows, roles: Roles) -> list[Grown]:
    """Grow the location first. If additive normal noise then falls short, the other starts get their turn."""
    if roles.linear or roles.mean_only or linear.axis.binary:
        return [_grow(Grown(linear), rows, roles, SCOUT_ROUNDS)]
    additive = _grow(Grown(linear), rows, replace(roles, mean_only=True), SCOUT_ROUNDS)
    offers = Catalogue(additive.equation, rows, roles).offers(additive.equation)
    wanted = screen(additive.equation, rows, expand(additive.equation, rows), offers)
    if all(term.head == "location" for term in wanted):
        return [additive]
    unlinked = replace(roles, link=False)
    rivals = [_grow(additive, rows, unlinked, SCOUT_ROUNDS)]
    if not (linear.axis.lopsided and linear.axis.discrete):
        rivals.append(_grow(Grown(linked_start(linear, rows)), rows, roles, SCOUT_ROUNDS))
    if roles.noises:
        tilted = Grown(tilted_start(additive.equation, rows, roles))
        rivals.append(_grow(tilted, rows, unlinked, SCOUT_ROUNDS))
    if not linear.axis.discrete and any(term.head == "link" for term in wanted):
        rivals.append(_grow(Grown(additive.equation.with_terms([smooth_warp("link", 0.5)])), rows, roles, 1))
    return rivals


def _winner(rivals: list[Grown], rows: Rows) -> Grown:
    """Each is scored on the nodes of all, and pays for its terms and their effective weights."""
    if len(rivals) == 1:
        return rivals[0]
    equations = [train(rival.equation, rows, [], steps=2, tolerance=20.0) for rival in rivals]
    expansions, scores = [expand(equation, rows) for equation in equations], []
    for equation, at in zip(equations, expansions, strict=True):
        loss = torch.stack([total_loss(equation, rows, other) for other in expansions]).mean()
        freedom = torch.linalg.solve(at.curvature + penalties(equation).diag(), at.curvature).trace()
        cost = sum(term.cost for term in equation.terms) / 2 + LINK_COST * equation.matched
        cost += TILT_COST * len(rows) * equation.tilted
        scores.append(float(loss + freedom) + cost)
    best = scores.index(min(scores))
    return Grown(equations[best], rivals[best].history)


def _grow(grown: Grown, rows: Rows, roles: Roles, rounds: int) -> Grown:
    history = list(grown.history)
    equation = train(grown.equation, rows, history, steps=12, tolerance=1.0)
    catalogue, tried = Catalogue(equation, rows, roles), set()
    for _ in range(rounds):
        before = {term.key for term in equation.terms}
        tried |= before
        at, present = expand(equation, rows), len(equation.terms)
        offers = catalogue.offers(equation)
        if shortlist := screen(equation, rows, at, offers) if offers else []:
            equation = equation.with_terms(shortlist)
            at = expand(equation, rows, at.nodes)
        equation = select(equation, rows, at, present)
        if before == {term.key for term in equation.terms}:
            break
        # A term that comes back was dropped in error, and now stays.
        kept = [replace(term, cost=0.0) if term.key in tried - before else term for term in equation.terms]
        equation = train(replace(equation, terms=tuple(kept)), rows, history, steps=10, tolerance=2.0)
    return Grown(equation, tuple(history))


def _design_effect(equation: Equation, rows: Rows, clusters: Tensor) -> float:
    """How many rows it takes to hold one independent row's information."""
    parts = (Linearisation(equation, chunk) for chunk in rows.chunks())
    scores = torch.cat([(part.errors * part.slopes("location").sum(-1)).sum(0) for part in parts]).cpu()
    return max(float(torch.bincount(clusters.cpu(), scores).square().sum() / scores.square().sum()), 1.0)
