"""Fits one outcome: the members under DIV's assumptions, the classical one, and their weights."""

from dataclasses import replace

from torch import Tensor

from divcore.div.model.moment_parts import MomentPart
from divcore.div.model.outcome import Member, Outcome
from divcore.div.model.treatment import Treatment
from divcore.div.selection.classical import fit_classical
from divcore.div.selection.correction import correction_of
from divcore.div.selection.curves import Curve
from divcore.div.selection.extrapolation import with_extrapolation
from divcore.div.selection.limits import limits_of
from divcore.div.selection.members import dropped_on_failure, finished, fit_structures
from divcore.div.selection.moments import Moments
from divcore.div.training.calibration import calibrate
from divcore.div.training.chain import Problem
from divcore.div.training.rows import Rows


def fit_outcome(
    problem: Problem, rows: Rows, values: Tensor, treatments: list[Treatment], history: list[float]
) -> tuple[Outcome, tuple[MomentPart, ...]]:
    """`rows` are the problem's with their full weights. `history` gains the scores of the heaviest member."""
    candidates = fit_structures(problem)
    fitted = finished(candidates, problem)
    history += fitted[0].history
    members = [Member(m.structure, m.equation, calibrate(m.equation, rows), m.weight) for m in fitted]
    smoothers = [candidate.equation for candidate in candidates if candidate.structure != "sparse"]
    binary = len(treatments) == 1 and treatments[0].equation.axis.binary and not problem.roles.linear
    moments = classical = None
    with dropped_on_failure("classical"):
        if smoothers and (moments := Moments(problem.rows, values)).identified:
            classical = fit_classical(problem, rows, moments, members, smoothers[0], binary)
    pairs = [(classical.member, MomentPart(classical.covariance))] if classical else []
    rest = 1 - classical.member.weight if classical else 1
    for member in members if rest else ():
        member, correction, errors = replace(member, weight=member.weight * rest), None, None
        if moments and moments.identified:
            with dropped_on_failure("corrected"):
                correction = correction_of(member, problem.rows, values, moments, efficient=binary)
                member = _moved(member, correction.change(), rows)
        if binary:
            member, errors = with_extrapolation(member, treatments[0], Curve(problem.rows))
        pairs.append((member, MomentPart(None, correction, errors)))
    ranked, parts = zip(*sorted(pairs, key=lambda pair: -pair[0].weight), strict=True)
    return Outcome(ranked, limits_of(problem.rows, values)), parts


def _moved(member: Member, change: Tensor, rows: Rows) -> Member:
    equation = replace(member.equation, weights=member.equation.weights + change)
    calibration = (
        calibrate(equation, rows) if member.calibration.matched and change.any() else member.calibration
    )
    return replace(member, equation=equation, calibration=calibration)
