"""Fits one outcome: the members under DIV's assumptions, the classical one, and their weights."""

from dataclasses import replace

from torch import Tensor

from divcore.div.model.moment_parts import MomentPart
from divcore.div.model.outcome import Member, Outcome
from divcore.div.selection.classical import fit_classical
from divcore.div.selection.correction import correction_of
from divcore.div.selection.limits import limits_of
from divcore.div.selection.members import dropped_on_failure, finished, fit_structures
from divcore.div.selection.moments import Moments
from divcore.div.training.calibration import calibrate
from divcore.div.training.chain import Problem
from divcore.div.training.rows import Rows


def fit_outcome(
    problem: Problem, rows: Rows, values: Tensor, history: list[float]
) -> tuple[Outcome, tuple[MomentPart, ...]]:
    """`rows` are the problem's with their full weights. `history` gains the scores of the heaviest member."""
    candidates = fit_structures(problem)
    fitted = finished(candidates, problem.rows)
    history += fitted[0].history
    pairs = [
        (Member(m.structure, m.equation, calibrate(m.equation, rows), m.weight), MomentPart()) for m in fitted
    ]
    for smoother in [candidate for candidate in candidates if candidate.structure != "sparse"][:1]:
        with dropped_on_failure("classical"):
            moments = Moments(problem.rows, values)
            if moments.identified:
                classical = fit_classical(
                    problem, rows, moments, [member for member, _ in pairs], smoother.equation
                )
                rest = 1 - classical.member.weight if classical else 1
                others = [replace(member, weight=member.weight * rest) for member, _ in pairs if rest]
                pairs = [_corrected(member, problem, rows, values, moments) for member in others]
                pairs += [(classical.member, MomentPart(classical.covariance))] if classical else []
    members, parts = zip(*sorted(pairs, key=lambda pair: -pair[0].weight), strict=True)
    return Outcome(members, limits_of(problem.rows, values)), parts


def _corrected(
    member: Member, problem: Problem, rows: Rows, values: Tensor, moments: Moments
) -> tuple[Member, MomentPart]:
    correction = correction_of(member, problem.rows, values, moments)
    if correction:
        equation = replace(member.equation, weights=member.equation.weights + correction.change())
        calibration = calibrate(equation, rows) if member.calibration.matched else member.calibration
        member = replace(member, equation=equation, calibration=calibration)
    return member, MomentPart(correction=correction)
