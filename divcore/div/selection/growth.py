"""The sparse structure: start linear and normal, and add terms as far as the evidence supports them."""

from dataclasses import dataclass, replace

import numpy as np

from divcore.div.model.equation import Equation, Roles
from divcore.div.model.layers import Term
from divcore.div.selection.candidates import smooth_warp
from divcore.div.selection.catalogue import Catalogue
from divcore.div.selection.evidence import select
from divcore.div.selection.screening import screen
from divcore.div.selection.stacking import held_out_scores
from divcore.div.selection.starts import linked_start, rank_shifted_start
from divcore.div.training.optimiser import expand, train
from divcore.div.training.rows import Rows

FIRST_ROWS = 2_000
JUDGING_ROWS = 6_000
FIRST_ROUNDS = 3
ROUNDS = 10
LARGE_ROUNDS = 2


@dataclass(frozen=True)
class Grown:
    equation: Equation
    history: tuple[float, ...] = ()


def grow_sparse(
    linear: Equation, rows: Rows, roles: Roles, history: list[float], searching: bool
) -> Equation:
    """Unless `searching`, it grows from the additive start alone."""
    # The strongest terms show in a few rows, where finding them is cheap.
    rivals = _first_pass(
        linear, rows.thinned(FIRST_ROWS) if len(rows) > 1.5 * FIRST_ROWS else rows, roles, searching
    )
    grown = _winner(rivals, rows.thinned(JUDGING_ROWS))
    grown = _grow(grown, rows, roles, ROUNDS)
    history += grown.history
    return grown.equation


def grow_further(sparse: Equation, rows: Rows, roles: Roles, history: list[float]) -> Equation:
    """With terms too faint to show in a pilot of these many `rows`."""
    grown = _grow(Grown(sparse), rows, roles, LARGE_ROUNDS)
    history += grown.history
    return grown.equation


def wanted_terms(equation: Equation, rows: Rows, roles: Roles) -> list[Term]:
    """Those of the catalogue that would improve the equation most."""
    return screen(equation, rows, expand(equation, rows), Catalogue(equation, rows, roles).offers(equation))


def _first_pass(linear: Equation, rows: Rows, roles: Roles, searching: bool) -> list[Grown]:
    """Grow the location first. If additive normal noise then falls short, the other starts get their turn."""
    if roles.linear or roles.mean_only or linear.axis.binary:
        return [_grow(Grown(linear), rows, roles, FIRST_ROUNDS)]
    additive = _grow(Grown(linear), rows, replace(roles, mean_only=True), FIRST_ROUNDS)
    wanted = wanted_terms(additive.equation, rows, roles)
    if all(term.head == "location" for term in wanted):
        return [additive]
    unlinked = replace(roles, link=False)
    rivals = [_grow(additive, rows, unlinked, FIRST_ROUNDS)]
    if not searching:
        return rivals
    if not (linear.axis.lopsided and linear.axis.discrete):
        rivals.append(_grow(Grown(linked_start(linear, rows)), rows, roles, FIRST_ROUNDS))
    if roles.noises:
        rank_shifted = Grown(rank_shifted_start(additive.equation, rows, roles))
        rivals.append(_grow(rank_shifted, rows, unlinked, FIRST_ROUNDS))
    if not linear.axis.discrete and any(term.head == "link" for term in wanted):
        rivals.append(_grow(Grown(additive.equation.with_terms([smooth_warp("link", 0.5)])), rows, roles, 1))
    return rivals


def _winner(rivals: list[Grown], rows: Rows) -> Grown:
    if len(rivals) == 1:
        return rivals[0]
    equations = [train(rival.equation, rows, [], steps=2, tolerance=20.0) for rival in rivals]
    products, charges = held_out_scores(equations, rows)
    best = int(np.argmin(products.diagonal() + charges))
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
