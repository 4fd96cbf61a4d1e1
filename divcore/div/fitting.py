"""Fits the generator one equation after another, and refits it to reweighted rows for the bootstrap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from divcore.div.axis import Axis
from divcore.div.calibration import calibrate
from divcore.div.candidates import Catalogue, Roles
from divcore.div.equation import Equation
from divcore.div.evidence import with_doubts
from divcore.div.flips import find_flip
from divcore.div.generator import Generator
from divcore.div.growth import PILOT_ROWS, fit_equation
from divcore.div.layers import Inputs
from divcore.div.particles import Particles, Rule
from divcore.div.progress import log
from divcore.div.rows import Rows, spread, take
from divcore.div.score import DISPERSION
from divcore.div.training import expand, step
from divcore.div.treatment import Treatment, reference_rows

WIDE_ATOM = 0.25


@dataclass(frozen=True)
class Observed:
    inputs: Inputs  # "z", "x" and, with covariates, "w"
    treatments: Tensor  # (rows, equations); NaN where a row does not reach a split of a category
    outcomes: Tensor
    weights: Tensor  # they sum to the effective number of rows
    clusters: Tensor | None


class Fit:
    """The generator that `observed` supports. With `linear`, f is linear in treatments and noises."""

    def __init__(self, observed: Observed, linear: bool) -> None:
        self.observed, self.linear = observed, linear
        self.history: list[float] = []
        self._problems: list[tuple[Rows, Roles, float]] = []  # with each one's design effect
        device = observed.weights.device
        self._columns = [*observed.treatments.T, *observed.outcomes.T]
        known = [values[~values.isnan()].cpu().numpy() for values in self._columns]
        first_outcome = observed.treatments.shape[1]
        self._axes = [
            Axis.of(values, str(device), open_ended=index >= first_outcome)
            for index, values in enumerate(known)
        ]
        atoms = [values for values, axis in zip(known[:-1], self._axes, strict=False) if len(axis.atoms)]
        wide = any(np.square(np.unique(v, return_counts=True)[1] / len(v)).sum() > WIDE_ATOM for v in atoms)
        mass = torch.ones_like(observed.weights)[:, None]
        self._start = Particles(observed.inputs, mass, Rule.of(len(atoms), wide, device))
        self.generator = self._chain(observed.weights, self._grow, None)

    def bootstrap(self, count: int, rng: np.random.Generator) -> Iterator[Generator]:
        """Bayesian bootstrap refits: rows, or whole clusters, get random weights.

        The terms are not chosen afresh. To allow for that, outcomes also get the terms most in doubt.
        """
        weights, clusters = self.observed.weights, self.observed.clusters
        units = len(weights) if clusters is None else int(clusters.max()) + 1
        starts = [
            with_doubts(equation, rows, Catalogue(equation, rows, roles).doubts(equation))
            if roles.driver == "x" and count
            else equation
            for equation, (rows, roles, _) in zip(self.generator.equations, self._problems, strict=True)
        ]

        def refit(index: int, rows: Rows, roles: Roles) -> Equation:
            return _refit(starts[index], replace(rows, weights=rows.weights / self._problems[index][2]), rng)

        for number in range(count):
            log.info("DIV: bootstrap refit %d of %d", number + 1, count)
            luck = weights.new_tensor(rng.exponential(size=units))
            yield self._chain(weights * (luck if clusters is None else luck[clusters]), refit, self.generator)

    def _chain(
        self, weights: Tensor, solve: Callable[[int, Rows, Roles], Equation], like: Generator | None
    ) -> Generator:
        """Solve each equation in turn. Treatments take what is not a weight from `like`, if it is given."""
        particles = self._start
        noises: tuple[str, ...] = ()
        anchors: tuple[str, ...] = ()
        treatments, outcomes, calibrations = [], [], []
        for index, values in enumerate(self.observed.treatments.T):
            roles = Roles("z", noises)
            equation = solve(index, particles.rows(self._axes[index], values, weights, roles.sources), roles)
            particles, noise, cells = particles.observe(equation, values)
            if like is None:
                treatment = self._treatment(equation, particles, values, noise, cells)
            else:
                treatment = replace(like.treatments[index], equation=equation)
            if treatment.flip:
                noise = noise * treatment.flip.signs(particles.inputs["z"])[..., None]
            anchor = treatment.training_anchor(particles.inputs, noise, cells)
            particles = particles.with_inputs(**{f"v{index}": noise, f"c{index}": anchor})
            noises, anchors = (*noises, f"v{index}"), () if self.linear else (*anchors, f"c{index}")
            treatments.append(treatment)
        for index, values in enumerate(self.observed.outcomes.T):
            place = len(treatments) + index
            roles = Roles("x", noises, anchors, linear=self.linear)
            rows = particles.rows(self._axes[place], values, weights, roles.sources)
            equation = solve(place, rows, roles)
            outcomes.append(equation)
            calibrations.append(calibrate(equation, rows))
            if index + 1 < self.observed.outcomes.shape[1]:
                particles, noise, _ = particles.observe(equation, values)
                particles, noises = particles.with_inputs(**{f"e{index}": noise}), (*noises, f"e{index}")
        return Generator(tuple(treatments), tuple(outcomes), tuple(calibrations))

    def _grow(self, index: int, rows: Rows, roles: Roles) -> Equation:
        grown, design_effect = fit_equation(self._axes[index], rows, roles, self._clusters(index))
        self.history += grown.history if roles.driver == "x" else ()
        self._problems.append((replace(rows, weights=rows.weights / design_effect), roles, design_effect))
        return grown.equation

    def _clusters(self, index: int) -> Tensor | None:
        """Those of the rows that an equation sees."""
        clusters = self.observed.clusters
        return None if clusters is None else clusters[~self._columns[index].isnan()]

    def _treatment(
        self,
        equation: Equation,
        particles: Particles,
        values: Tensor,
        noise: Tensor,
        cells: tuple[Tensor, Tensor],
    ) -> Treatment:
        observed, some = self.observed, spread(len(values), PILOT_ROWS, values.device)
        inputs, flip = take(particles.inputs, some), None
        if noise.shape[1] == 1:
            outcome = observed.outcomes[some, 0].unique(return_inverse=True)[1].to(noise.dtype)
            flip = find_flip(equation, inputs, noise[some], outcome / outcome.max())
        treatment = Treatment(equation, *reference_rows(equation, inputs, observed.weights[some]), flip)
        if "w" not in inputs or self.linear:
            return treatment
        signed = noise * flip.signs(particles.inputs["z"])[..., None] if flip else noise
        anchor = (treatment.training_anchor(particles.inputs, signed, cells)[..., 0] * particles.mass).sum(1)
        push = (values - equation.axis.centre) / equation.axis.scale - anchor
        axis = Axis.of(push[~push.isnan()].cpu().numpy(), str(push.device), continuous=True)
        rows = self._start.rows(axis, push, observed.weights, ("w",))
        clusters = self._clusters(len(self._problems) - 1)
        return replace(
            treatment, drift=fit_equation(axis, rows, Roles(None, mean_only=True), clusters)[0].equation
        )


def _refit(equation: Equation, rows: Rows, rng: np.random.Generator) -> Equation:
    """Each tuned ridge pulls toward a draw from its prior, so that intervals allow for the smoothing."""
    terms = [term for term in equation.terms for _ in range(term.size)]
    spreads = [term.tuned * (DISPERSION[term.head] / term.penalty) ** 0.5 for term in terms]
    centre, nodes = equation.weights.new_tensor(rng.normal(0, spreads)), None
    for _ in range(6):
        at = expand(equation, rows, nodes)
        (equation, fall), nodes = step(equation, rows, at, centre), at.nodes
        if fall < 4 + len(terms) / 8:
            break
    return equation
