"""Fits the generator: each treatment's best equation, then each outcome's mixture."""

from dataclasses import dataclass, replace

from divcore.div.model.axis import Axis
from divcore.div.model.chunks import spread, take
from divcore.div.model.equation import Equation, Roles
from divcore.div.model.generator import Generator
from divcore.div.model.moment_parts import MomentPart
from divcore.div.model.treatment import Treatment
from divcore.div.pilot import MOST_SEARCH_ROWS, PILOT_ROWS
from divcore.div.selection.flips import find_flip
from divcore.div.selection.members import best_equation, deflated
from divcore.div.selection.outcomes import fit_outcome
from divcore.div.training.chain import Chain, Problem
from divcore.div.training.controls import handed_on, reference_rows
from divcore.div.training.imputations import Revealed


@dataclass(frozen=True)
class Fit:
    generator: Generator
    design_effects: tuple[float, ...]  # one an equation; 1 without clusters
    moment_parts: tuple[tuple[MomentPart, ...], ...]  # by outcome and member


def fit_generator(chain: Chain, outcome_order: tuple[int, ...]) -> tuple[Fit, list[float]]:
    """The fit, and the score at each step of the outcomes' heaviest members."""
    history: list[float] = []
    treatments: list[Treatment] = []
    design_effects, moment_parts, outcomes = [], [], []

    def fit(whole: Problem) -> Equation:
        problem, design_effect = deflated(whole)
        design_effects.append(design_effect)
        if problem.roles.driver == "z":
            # With `linear` the effects may rest on the form of the equations, which smoothers would blur.
            return best_equation(problem, smoothing=not chain.linear)
        values = chain.observed.columns[problem.index]
        outcome, parts = fit_outcome(problem, whole.rows, values, treatments, history)
        outcomes.append(outcome)
        moment_parts.append(parts)
        return outcome.members[0].equation

    def complete(index: int, equation: Equation, revealed: Revealed) -> Treatment:
        treatments.append(_treatment(chain, index, equation, revealed))
        return treatments[-1]

    chain.solve(fit, complete)
    generator = Generator(tuple(treatments), tuple(outcomes), outcome_order, mixed=True)
    return Fit(generator, tuple(design_effects), tuple(moment_parts)), history


def _treatment(chain: Chain, index: int, equation: Equation, revealed: Revealed) -> Treatment:
    observed, values = chain.observed, chain.observed.columns[index]
    some = spread(len(values), PILOT_ROWS, values.device)
    inputs, flip = take(revealed.imputations.inputs, some), None
    if revealed.noise.shape[1] == 1:
        outcome = observed.outcomes[some, 0].unique(return_inverse=True)[1].to(values.dtype)
        flip = find_flip(equation, inputs, revealed.noise[some], outcome / outcome.max())
    treatment = Treatment(equation, *reference_rows(equation, inputs, observed.weights[some]), flip)
    if "w" not in inputs or chain.linear:
        return treatment
    # An error in the recentring matters only times one in the outcome's equation, so some rows will do.
    (seen,) = observed.seen_by(index).nonzero(as_tuple=True)
    some = seen[spread(len(seen), MOST_SEARCH_ROWS, values.device)]
    chain, revealed = replace(chain, observed=observed.take(some)), revealed.take(some)
    observed, values = chain.observed, values[some]
    expected = (handed_on(treatment, revealed)[1][..., 0] * revealed.imputations.mass).sum(1)
    push = (values - equation.axis.centre) / equation.axis.scale - expected
    axis = Axis.continuous(push)
    rows = chain.start().rows(axis, push, observed.weights, observed.clusters, ("w",))
    problem, _ = deflated(Problem(index, axis, rows, Roles(None, mean_only=True)))
    return replace(treatment, recentring=best_equation(problem))
