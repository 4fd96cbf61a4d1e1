"""Solves the generator's equations in turn, each on the noises that those before it reveal."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from divcore.div.model.axis import Axis
from divcore.div.model.chunks import take
from divcore.div.model.equation import Equation, Roles
from divcore.div.model.layers import Inputs
from divcore.div.model.treatment import Treatment
from divcore.div.training.controls import handed_on
from divcore.div.training.imputations import Imputations, Revealed, Rule
from divcore.div.training.rivals import SelectionCorrection
from divcore.div.training.rows import Rows
from divcore.numerics.ordered_sums import totals_by

WIDE_ATOM = 0.25
MOST_EARLIER_NOISES = 4  # that a treatment's equation reads, so that cost is linear in a category's levels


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
        totals = totals_by(self.units, shares * deviations)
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

    def deflated(self, design_effect: float) -> "Problem":
        return replace(self, rows=replace(self.rows, weights=self.rows.weights / design_effect))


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

    def start(self) -> Imputations:
        return Imputations(self.observed.inputs, torch.ones_like(self.observed.weights)[:, None], self.rule)

    def solve(
        self, fit: Callable[[Problem], Equation], complete: Callable[[int, Equation, Revealed], Treatment]
    ) -> list[Problem]:
        """`fit` gives each equation, and `complete` adds what a treatment needs beside its equation."""
        observed, imputations, roles = self.observed, self.start(), Roles("x", linear=self.linear)
        problems: list[Problem] = []

        def solved(roles: Roles) -> Equation:
            index = len(problems)
            axis, values = self.axes[index], observed.columns[index]
            rows = imputations.rows(axis, values, observed.weights, observed.clusters, roles.sources)
            problems.append(Problem(index, axis, rows, roles))
            return fit(problems[-1])

        corrections = {run: SelectionCorrection(observed.weights) for run in observed.runs}
        for index, values in enumerate(observed.treatments.T):
            equation = solved(Roles("z", roles.noises[-MOST_EARLIER_NOISES:]))
            revealed = imputations.observe(equation, values)
            noise, expected = handed_on(complete(index, equation, revealed), revealed)
            controls = {f"c{index}": expected}
            for run in [run for run in corrections if index in run]:
                correction = corrections[run].advance(equation, revealed)
                controls |= {f"r{index}": correction} if index > run.start else {}
            imputations = revealed.imputations.with_inputs(**{f"v{index}": noise}, **controls)
            roles = roles.with_inputs(f"v{index}", () if self.linear else tuple(controls))
        for index, values in enumerate(observed.outcomes.T):
            equation = solved(roles)
            if len(problems) < len(self.axes):
                revealed = imputations.observe(equation, values)
                imputations = revealed.imputations.with_inputs(**{f"e{index}": revealed.noise})
                roles = roles.with_inputs(f"e{index}")
        return problems
