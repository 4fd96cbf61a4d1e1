"""The classical member, and its chance against the members that rest on DIV's own assumptions.

Those take the treatment to be monotone in one noise. Where the instrument moves some units and not others it
is not, and a control function fits perfectly and is wrong. The classical member needs no model of the first
stage: the moment conditions fix its effect f(x), and the energy score trains the rest, in which confounding
may vary with the instrument (Kim and Petrin, 2011).

Both kinds can give the observed rows, so prediction alone cannot choose. But if the other members are right
and differ from f, then Y - f(X) should depend on the instrument in its mean, spread or shape. The Bayes
factor for the absence of that does the choosing.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import special
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.model.outcome import Member
from divcore.div.pilot import PILOT_ROWS
from divcore.div.selection.curves import Curve
from divcore.div.selection.members import STACKING_ROWS, Candidate, finish
from divcore.div.selection.moments import Moments, Solution
from divcore.div.selection.smoother import smooth
from divcore.div.selection.stacking import held_out_scores
from divcore.div.selection.starts import linear_start, with_free_noise, with_offset
from divcore.div.training.calibration import calibrate
from divcore.div.training.chain import Problem
from divcore.div.training.optimiser import train
from divcore.div.training.rows import Rows

LEAST_CHANCE = 0.01
CURVED_COST = 3.0  # in log odds. The moments see a curve dimly, so a wrong one passes their tests more easily
SHIFT_COST = 4.0
WEAK_FIRST_STAGE = 6.0
# Were the other members right, a moment would show one of these shares of their gap from f.
VISIBLE_SHARES = np.array([0.03, 0.1, 0.3, 1.0])
VARIANCES = np.array([0, 3, 30, 300])  # of a moment beyond its noise: none, or one of three sizes
# The chance of each for U's spread, and of the first two for its shape. More marks effects that vary.
SPREAD_CHANCES, SHAPE_CHANCES = (0.7, 0.1, 0.1, 0.1), (0.95, 0.05)
# The held-out score also judges much that has no bearing on the effect, so it is tempered and bounded.
# A shortfall that is too large for chance counts in full.
SCORE_SHARE, MOST_SCORE, SCORE_SLACK = 0.25, 5.0, 6.0
EVEN_SCORE_ODDS = 0.5
OVERWHELMING_ODDS = 15.0  # from the moments alone: the other members then have the mean wrong
HEAVY_ATOM = 0.15
MOST_STEPS = 6


@dataclass(frozen=True)
class Classical:
    member: Member  # its weight is its chance
    covariance: Tensor  # of its offset's weights


def fit_classical(
    problem: Problem, rows: Rows, moments: Moments, others: list[Member], rival: Equation, binary: bool
) -> Classical | None:
    """None where the moments speak against it.

    `rows` are the problem's, with their full weights. The member is scored against `rival`.
    `binary` says that there is one treatment, with two values.
    """
    curve = Curve(problem.rows)
    # With heavy atoms, Y - f(X) cannot be independent of anything that moves X, so only its mean is tested.
    whole = not problem.axis.discrete and problem.axis.unusual > 1 - HEAVY_ATOM
    solution, log_odds = _odds_from_moments(moments, whole, curve, others)
    log_odds -= (shift_cost := _cost_of_pure_shift(moments))
    # Untested, a better score may only mean that the instrument stands in for effects on the spread.
    most_score = (MOST_SCORE + shift_cost / 2) * whole
    if special.expit(log_odds + most_score) < LEAST_CHANCE:
        return None
    roles, pilot = replace(problem.roles, classical=True), problem.rows.thinned(PILOT_ROWS)
    weights = solution.mean / problem.axis.scale
    start = with_offset(linear_start(problem.axis, pilot, roles), solution.terms, weights, pilot)
    equation = smooth(with_free_noise(start, roles), problem.rows, roles, [])
    equation, gain = _on_the_solution(equation, pilot, solution, curve)
    products, charges = held_out_scores([rival, equation], problem.rows.thinned(STACKING_ROWS))
    their_score, own_score = products.diagonal() + charges
    lead = their_score - own_score
    # The moments speak of means. To rule out effects on the spread, the member must also predict better.
    # With a binary treatment it never can: one noise then describes any first stage without defiers.
    ceiling = (0 if binary else max(lead, 0) + EVEN_SCORE_ODDS) + max(log_odds - OVERWHELMING_ODDS, 0)
    log_odds += min(SCORE_SHARE * lead, lead + SCORE_SLACK, most_score)
    chance = float(special.expit(min(log_odds, ceiling)))
    if chance < LEAST_CHANCE:
        return None
    equation = finish(Candidate("classical", equation, chance, ()), problem).equation
    chance = 1.0 if chance > 1 - LEAST_CHANCE else chance
    return Classical(
        Member("classical", equation, calibrate(equation, rows), chance), gain**2 * solution.covariance
    )


def _odds_from_moments(
    moments: Moments, whole: bool, curve: Curve, others: list[Member]
) -> tuple[Solution, float]:
    """The likeliest solution, and its log odds against the other members."""
    solutions = moments.solutions()
    solution = max(solutions, key=lambda s: _log_likelihood(s, whole) - s.complexity - CURVED_COST * s.curved)
    theirs = sum((member.weight * curve(member) for member in others), torch.zeros_like(curve.shares))
    features = curve.features(solution.terms)
    # What the solution's own error explains of the gap is no surprise.
    errors = torch.linalg.cholesky(solution.covariance).T @ features
    gap = curve.variance(theirs - solution.mean @ features) - sum(map(curve.variance, errors))
    visible = VISIBLE_SHARES * max(gap, 0) * moments.concentration / solution.variance
    bayes_factor = _log_likelihood(solution, whole) - _log_likelihood_otherwise(solution, whole, visible)
    prior = special.log_expit(4 * (moments.first_stage / WEAK_FIRST_STAGE - 1))
    prior -= CURVED_COST * solution.curved
    return solution, bayes_factor + prior


def _log_density(scores: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Of normal scores, for each variance beyond 1."""
    return -(scores @ scores / (1 + variances) + len(scores) * np.log1p(variances)) / 2


def _cost_of_pure_shift(moments: Moments) -> float:
    """In log odds. If the instrument only shifts the treatment, nothing casts doubt on a control function."""
    densities = _log_density(np.concatenate(moments.first_stage_laws()), VARIANCES)
    return float(np.logaddexp(0, SHIFT_COST + densities[0] - special.logsumexp(densities[1:], b=1 / 3)))


def _log_likelihood(solution: Solution, whole: bool) -> float:
    """Of the moments, if the solution is right. U's mean must hold; its spread and shape may."""
    total = -solution.means @ solution.means / 2
    if whole:
        total += special.logsumexp(_log_density(solution.spreads, VARIANCES), b=SPREAD_CHANCES)
        total += special.logsumexp(_log_density(solution.shapes, VARIANCES[:2]), b=SHAPE_CHANCES)
    return float(total)


def _log_likelihood_otherwise(solution: Solution, whole: bool, variances: np.ndarray) -> float:
    """Of its moments, if the other members are right. Effects that vary add to `variances` at times."""
    blocks = (solution.means, solution.spreads, solution.shapes) if whole else (solution.means,)
    extra, shares = np.array([[0, 3, 30], [0.6, 0.25, 0.15]])[..., None]
    total = sum(special.logsumexp(_log_density(scores, variances + extra), 0, shares) for scores in blocks)
    return float(special.logsumexp(total, b=1 / len(variances)))


def _on_the_solution(
    equation: Equation, pilot: Rows, solution: Solution, curve: Curve
) -> tuple[Equation, float]:
    """The equation whose mean curve projects on the solution, and its offset for each unit of the outcome."""
    gain = 1 / equation.axis.scale
    errors = solution.covariance.diagonal().sqrt()
    sizes = solution.mean.abs() + errors
    # Atoms hide part of a move along the axis, which a larger offset makes up for.
    for _ in range(MOST_STEPS if len(equation.axis.atoms) else 0):
        member = Member("classical", equation, calibrate(equation, pilot), 1.0)
        moved = replace(equation, offset_weights=equation.offset_weights + gain * sizes / 2)
        here, further = (
            curve.projection(solution.terms, m) for m in (member, replace(member, equation=moved))
        )
        gain *= float((sizes @ sizes / 2 / ((further - here) @ sizes).abs()).clamp(0.2, 5))
        if ((solution.mean - here).abs() < errors / 4).all():
            break
        offset = equation.offset_weights + gain * (solution.mean - here)
        equation = train(replace(equation, offset_weights=offset), pilot, [], steps=3, tolerance=5.0)
    return equation, gain
