"""Solves the generator's equations in turn, each on the noises that those before it reveal."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from divcore.div.axis import Axis
from divcore.div.calibration import calibrate
from divcore.div.equation import Equation, Roles
from divcore.div.generator import Generator
from divcore.div.layers import Inputs
from divcore.div.particles import Particles, Revealed, Rule
from divcore.div.rows import Rows, take
from divcore.div.splits import Rivalry
from divcore.div.treatment import Treatment

WIDE_ATOM = 0.25


@dataclass(frozen=True)
class Observed:
    inputs: Inputs  # "z", "x" and, with covariates, "w"
    treatments: Tensor  # (rows, equations); NaN where a row does not reach a split of a category
    outcomes: Tensor
    weights: Tensor  # they sum to the effective number of rows
    clusters: Tensor | None
    runs: tuple[range, ...]  # the equations that split one unordered treatment

    @property
    def columns(self) -> list[Tensor]:
        """What each equation generates."""
        return [*self.treatments.T, *self.outcomes.T]

    @property
    def units(self) -> Tensor:
        """The number of each row's cluster, or of the row itself."""
        rows = torch.arange(len(self.weights), device=self.weights.device)
        return rows if self.clusters is None else self.clusters

    def seen_by(self, equation: int) -> Tensor:
        return ~self.columns[equation].isnan()

    def design_effect_of_mean(self, values: Tensor) -> float:
        """How many of these weighted, clustered rows tell as much about a mean as one plain row."""
        shares = self.weights / self.weights.sum()
        deviations = values - shares @ values
        totals = torch.bincount(self.units.cpu(), (shares * deviations).cpu())
        return max(len(values) * float(totals @ totals) / (float(shares @ deviations.square()) or 1.0), 1.0)

    def take(self, rows: Tensor) -> "Observed":
        clusters = None if self.clusters is None else self.clusters[rows]
        columns = self.treatments[rows], self.outcomes[rows], self.weights[rows]
        return Observed(take(self.inputs, rows), *columns, clusters, self.runs)


@dataclass(frozen=True)
class Problem:
    """What one equation is fitted to. `index` counts the treatments' equations first."""

    index: int
    axis: Axis
    rows: Rows
    roles: Roles


@dataclass(frozen=True)
class Solution:
    treatments: tuple[Treatment, ...]
    outcomes: tuple[Equation, ...]
    problems: tuple[Problem, ...]

    def generator(self) -> Generator:
        pairs = zip(self.outcomes, self.problems[len(self.treatments) :], strict=True)
        tables = tuple(calibrate(equation, problem.rows) for equation, problem in pairs)
        return Generator(self.treatments, self.outcomes, tables)


@dataclass(frozen=True)
class Chain:
    """The equations that `observed` calls for. With `linear`, f is linear in treatments and noises."""

    observed: Observed
    axes: tuple[Axis, ...]
    rule: Rule
    linear: bool

    @classmethod
    def of(cls, observed: Observed, linear: bool) -> "Chain":
        known = [values[~values.isnan()] for values in observed.columns]
        axes = [Axis.of(v, open_ended=index >= observed.treatments.shape[1]) for index, v in enumerate(known)]
        # The last equation hands its noise to no other.
        bounded = [values for values, axis in zip(known[:-1], axes, strict=False) if len(axis.atoms)]
        wide = any((v.unique(return_counts=True)[1] / len(v)).square().sum() > WIDE_ATOM for v in bounded)
        return cls(observed, tuple(axes), Rule.of(len(bounded), wide, observed.weights.device), linear)

    def with_weights(self, weights: Tensor) -> "Chain":
        return replace(self, observed=replace(self.observed, weights=weights))

    def start(self) -> Particles:
        return Particles(self.observed.inputs, torch.ones_like(self.observed.weights)[:, None], self.rule)

    def solve(
        self, fit: Callable[[Problem], Equation], complete: Callable[[int, Equation, Revealed], Treatment]
    ) -> Solution:
        """`fit` gives each equation, and `complete` adds what a treatment needs beside its equation."""
        observed, particles, roles = self.observed, self.start(), Roles("x", linear=self.linear)
        problems: list[Problem] = []

        def solved(roles: Roles) -> Equation:
            index = len(problems)
            rows = particles.rows(self.axes[index], observed.columns[index], observed.weights, roles.sources)
            problems.append(Problem(index, self.axes[index], rows, roles))
            return fit(problems[-1])

        treatments, outcomes = [], []
        rivalries = {run: Rivalry(observed.weights) for run in observed.runs}
        for index, values in enumerate(observed.treatments.T):
            equation = solved(Roles("z", roles.noises))
            revealed = particles.observe(equation, values)
            treatments.append(complete(index, equation, revealed))
            noise, anchor = treatments[-1].handed_on(revealed)
            anchors = {f"c{index}": anchor}
            for run in [run for run in rivalries if index in run]:
                rivalry = rivalries[run].advance(equation, revealed)
                anchors |= {f"r{index}": rivalry} if index > run.start else {}
            particles = revealed.particles.with_inputs(**{f"v{index}": noise}, **anchors)
            roles = roles.with_inputs(f"v{index}", () if self.linear else tuple(anchors))
        for index, values in enumerate(observed.outcomes.T):
            outcomes.append(solved(roles))
            if len(problems) < len(self.axes):
                revealed = particles.observe(outcomes[-1], values)
                particles = revealed.particles.with_inputs(**{f"e{index}": revealed.noise})
                roles = roles.with_inputs(f"e{index}")
        return Solution(tuple(treatments), tuple(outcomes), tuple(problems))
