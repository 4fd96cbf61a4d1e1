"""The structures tried for one equation under DIV's own assumptions, and their weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from divcore.div.model.equation import Equation
from divcore.div.pilot import MOST_SEARCH_ROWS, PILOT_ROWS
from divcore.div.progress import log
from divcore.div.selection.growth import grow_further, grow_sparse, wanted_terms
from divcore.div.selection.smoother import smooth
from divcore.div.selection.stacking import held_out_scores, stack
from divcore.div.selection.starts import linear_start, linked_start, with_free_noise
from divcore.div.training.chain import Problem
from divcore.div.training.optimiser import last_step, train
from divcore.div.training.score import Linearisation
from divcore.errors import FitError

NUMERICAL_FAILURES = (FitError, np.linalg.LinAlgError, torch.linalg.LinAlgError)  # type: ignore[attr-defined]
SCREENING_ROWS = 10_000
STACKING_ROWS = 20_000
FEW_WEIGHTS = 30


@dataclass(frozen=True)
class Candidate:
    structure: str
    equation: Equation
    weight: float
    history: tuple[float, ...]  # the score at each step of its training


def deflated(problem: Problem) -> tuple[Problem, float]:
    """With its weights divided by the design effect: how many rows hold one independent row's information."""
    rows = problem.rows
    if not rows.clustered:
        return problem, 1.0
    linear = train(linear_start(problem.axis, rows.thinned(PILOT_ROWS), problem.roles), rows, [], 12, 1.0)
    parts = (Linearisation(linear, chunk) for chunk in rows.chunks())
    scores = torch.cat([(part.errors * part.slopes("location").sum(-1)).sum(0) for part in parts])
    design_effect = max(float(rows.by_unit(scores[None]).square().sum() / scores.square().sum()), 1.0)
    return problem.deflated(design_effect), design_effect


def fit_structures(problem: Problem, smoothing: bool = True) -> list[Candidate]:
    """Each with its weight, the heaviest first. One that fails numerically is dropped."""
    fitted: list[Candidate] = []
    axis, rows, roles = problem.axis, problem.rows, problem.roles
    pilot, lacking = rows.thinned(PILOT_ROWS), {"link", "location"}
    start = cache(lambda: linear_start(axis, pilot, roles))

    def attempt(structure: str, fit: Callable[[Equation, list[float]], Equation]) -> None:
        history: list[float] = []
        with dropped_on_failure(structure):
            equation = fit(start(), history)
            fitted.append(Candidate(structure, equation, 1.0, tuple(history)))

    def smoothed(start: Equation, history: list[float]) -> Equation:
        return smooth(with_free_noise(start, roles), rows, roles, history)

    # A later split of a category is a probit over many imputations, where a smoother costs much for little.
    if smoothing and not (roles.linear or (roles.driver == "z" and axis.binary and rows.mass.shape[1] > 1)):
        attempt("smooth", smoothed)
    if fitted and not (roles.mean_only or axis.binary):
        # The costly searches run only where the smoother leaves something to find, such as a step or a kink.
        with dropped_on_failure("screened"):
            lacking = {
                term.head for term in wanted_terms(fitted[0].equation, rows.thinned(SCREENING_ROWS), roles)
            }
        if ("link" in lacking or roles.driver == "x") and not (axis.lopsided and axis.discrete):
            attempt("smooth, linked", lambda linear, history: smoothed(linked_start(linear, pilot), history))
    attempt(
        "sparse", lambda linear, history: grow_sparse(linear, pilot, roles, history, bool(lacking - {"link"}))
    )
    if len(fitted) < 2:
        return fitted
    weights = stack(
        *held_out_scores([member.equation for member in fitted], problem.rows.thinned(STACKING_ROWS))
    )
    if len(rows) > 2 * MOST_SEARCH_ROWS:  # averaging gains little here, and each member costs whole passes
        weights[weights < weights.max() / 2] = 0
    return [
        replace(fitted[m], weight=float(weights[m])) for m in np.argsort(-weights.round(9), kind="stable")
    ]


def finished(candidates: list[Candidate], problem: Problem) -> list[Candidate]:
    """Those that have any weight, trained to the end on all rows."""
    kept: list[Candidate] = []
    for member in candidates:
        with dropped_on_failure(member.structure):
            kept += [finish(member, problem)] if member.weight or not kept else []
    if not kept:
        raise FitError(
            "No structure of DIV could be fitted, since each one's loss became non-finite. Look for extreme "
            "values in the data, and for a column that the others fix exactly."
        )
    total = sum(member.weight for member in kept)
    return [replace(member, weight=member.weight / total if total else 1.0) for member in kept]


def best_equation(problem: Problem, smoothing: bool = True) -> Equation:
    return finished(fit_structures(problem, smoothing)[:1], problem)[0].equation


@contextmanager
def dropped_on_failure(structure: str) -> Iterator[None]:
    try:
        yield
    except NUMERICAL_FAILURES:
        log.info("DIV: dropped the %s structure, which could not be fitted", structure)


def finish(member: Candidate, problem: Problem) -> Candidate:
    rows, history = problem.rows, list(member.history)
    # A pass costs more with more weights and imputations, and the search then gets fewer rows.
    burden = max(len(member.equation.weights) / FEW_WEIGHTS, 1) * max(rows.mass.shape[1] // 4, 1)
    searched = rows.thinned(round(MOST_SEARCH_ROWS / burden))
    if member.structure == "sparse" and len(searched) > 2 * PILOT_ROWS:
        member = replace(member, equation=grow_further(member.equation, searched, problem.roles, history))
    # The sampling error of the weights is worth a score of half their number.
    tolerance = len(member.equation.weights) * (0.002 if len(rows) <= 2 * PILOT_ROWS else 0.1)
    costly = len(rows) > MOST_SEARCH_ROWS and len(member.equation.weights) > FEW_WEIGHTS
    pilot = rows.thinned(min(max(len(rows) // 10, 2 * PILOT_ROWS), MOST_SEARCH_ROWS)) if costly else rows
    equation = train(member.equation, pilot, history, steps=8, tolerance=tolerance)
    equation = last_step(equation, pilot, rows) if costly else equation
    if not equation.weights.isfinite().all():
        raise FitError("The weights of DIV became non-finite.")
    return replace(member, equation=equation, history=tuple(history))
