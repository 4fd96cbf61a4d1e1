"""Fits the generator: grows each equation of the chain, and gives each treatment its anchor."""

from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from divcore.div.axis import Axis
from divcore.div.chain import Chain, Problem
from divcore.div.equation import Equation, Roles
from divcore.div.flips import find_flip
from divcore.div.generator import Generator
from divcore.div.growth import PILOT_ROWS, fit_equation
from divcore.div.particles import Revealed
from divcore.div.rows import spread, take
from divcore.div.treatment import Treatment, reference_rows


@dataclass(frozen=True)
class Fit:
    generator: Generator
    design_effects: tuple[float, ...]  # one an equation; 1 without clusters


def fit_generator(chain: Chain) -> tuple[Fit, list[float]]:
    """The fit, and the outcomes' loss at each step."""
    history: list[float] = []
    design_effects = []

    def grow(problem: Problem) -> Equation:
        clusters = _clusters(chain, problem.index)
        grown, design_effect = fit_equation(problem.axis, problem.rows, problem.roles, clusters)
        history.extend(grown.history if problem.roles.driver == "x" else ())
        design_effects.append(design_effect)
        return grown.equation

    generator = chain.solve(grow, partial(_treatment, chain)).generator()
    return Fit(generator, tuple(design_effects)), history


def _clusters(chain: Chain, index: int) -> Tensor | None:
    clusters = chain.observed.clusters
    return None if clusters is None else clusters[chain.observed.seen_by(index)]


def _treatment(chain: Chain, index: int, equation: Equation, revealed: Revealed) -> Treatment:
    observed, values = chain.observed, chain.observed.columns[index]
    some = spread(len(values), PILOT_ROWS, values.device)
    inputs, flip = take(revealed.particles.inputs, some), None
    if revealed.noise.shape[1] == 1:
        outcome = observed.outcomes[some, 0].unique(return_inverse=True)[1].to(values.dtype)
        flip = find_flip(equation, inputs, revealed.noise[some], outcome / outcome.max())
    treatment = Treatment(equation, *reference_rows(equation, inputs, observed.weights[some]), flip)
    if "w" not in inputs or chain.linear:
        return treatment
    anchor = (treatment.handed_on(revealed)[1][..., 0] * revealed.particles.mass).sum(1)
    push = (values - equation.axis.centre) / equation.axis.scale - anchor
    axis = Axis.continuous(push[observed.seen_by(index)])
    rows = chain.start().rows(axis, push, observed.weights, ("w",))
    drift, _ = fit_equation(axis, rows, Roles(None, mean_only=True), _clusters(chain, index))
    return replace(treatment, drift=drift.equation)
