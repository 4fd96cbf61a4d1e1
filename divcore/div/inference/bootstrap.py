"""The Bayesian bootstrap: rows, or whole clusters, get random weights, and every equation is refitted.

Each replicate refits one member of each outcome, drawn by its weight, so that the replicates differ as the
structures do. Where the two routes to identification both have a chance, their shares are drawn toward a
half, so that an interval reaches the answers of both. Terms and priors are not chosen afresh; `doubts`
allows for that.

A large sample is refitted on a sketch: each row is kept with some chance p and weighs 1 / p. Its random
weight then has variance p, so that replicates spread as they would on all rows (as in the bag of little
bootstraps of Kleiner, Talwalkar, Sarkar and Jordan, 2014).
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from divcore.div.inference.doubts import doubted
from divcore.div.inference.refit import Sketched, refit, refit_outcome, uncorrected
from divcore.div.inference.sketch import MOST_CLUSTERS, Gradients, Raking, keeping_chances
from divcore.div.model.equation import Equation
from divcore.div.model.generator import Replicate
from divcore.div.model.outcome import Outcome
from divcore.div.model.treatment import Treatment
from divcore.div.progress import log
from divcore.div.selection.fitting import Fit
from divcore.div.selection.members import NUMERICAL_FAILURES
from divcore.div.training.calibration import calibrate
from divcore.div.training.chain import Chain, Problem
from divcore.div.training.imputations import Revealed
from divcore.errors import FitError

ATTEMPTS = 3
ROUTE_POWER = 1 / 3  # a route with a chance of 5% then makes 27% of the replicates, enough to be covered


class Bootstrap:
    def __init__(self, chain: Chain, fit: Fit, rng: np.random.Generator) -> None:
        self.chain, self.fit, self.rng, generator = chain, fit, rng, fit.generator
        problems = whole = self._fitted_problems()
        observed, self.first = chain.observed, len(generator.treatments)
        # The chance with which each row was kept.
        self.chances = keeping_chances(observed, generator.equations, whole)
        self.unit_count = int(observed.units.max()) + 1
        if sketching := bool(self.chances.min() < 1):
            kept = self.chances.new_tensor(rng.random(len(self.chances))) < self.chances
            weighted = replace(observed, weights=observed.weights / self.chances)
            self.chain = replace(chain, observed=weighted.take(kept))
            self.chances, problems = self.chances[kept], self._fitted_problems()
            self.unit_count = min(self.unit_count, MOST_CLUSTERS)
        triples = zip(generator.outcomes, problems[self.first :], whole[self.first :], strict=True)
        outcomes = [
            replace(o, members=tuple(doubted(m, some, full) for m in o.members)) for o, some, full in triples
        ]
        self.form = replace(generator, outcomes=tuple(outcomes))
        # For each equation, its members' starts.
        self.starts = [[treatment.equation] for treatment in generator.treatments]
        self.starts += [
            list(map(uncorrected, o.members, p)) for o, p in zip(outcomes, fit.moment_parts, strict=True)
        ]
        self.sketched: list[list[Sketched]] = []
        self.gradients: list[list[Gradients]] = []
        self._rakings: dict[tuple[int, ...], Raking] = {}
        for starts, some, full in zip(self.starts, problems, whole, strict=True) if sketching else ():
            self.sketched.append([Sketched.of(start, some.rows) for start in starts])
            if full.rows.clustered:
                rows = some.rows, self.chain.observed.seen_by(some.index), full.rows
                self.gradients.append([Gradients.of(start, *rows, self.unit_count) for start in starts])

    def replicates(self, count: int) -> Iterator[Replicate]:
        """Of `self.form`. Members take turns in even steps, which leaves their shares next to no error."""
        ends, start = [np.cumsum(_shares(outcome))[:-1] for outcome in self.form.outcomes], self.rng.random()
        for number, turn in enumerate(self.rng.permutation(count)):
            log.info("DIV: bootstrap refit %d of %d", number + 1, count)
            yield self._replicate(tuple(int(np.searchsorted(own, (start + turn) / count)) for own in ends))

    def _replicate(self, picks: tuple[int, ...]) -> Replicate:
        every = (0,) * self.first + picks
        for _ in range(ATTEMPTS):
            with suppress(*NUMERICAL_FAILURES):
                parameters = self._parameters(self._luck(every), every)
                if parameters.isfinite().all():
                    return Replicate(picks, parameters)
        raise FitError("The bootstrap refits of DIV became non-finite. Look for extreme values in the data.")

    def _luck(self, picks: tuple[int, ...]) -> Tensor:
        """Each row's random weight."""
        by_unit = self.chances.new_tensor(self.rng.exponential(size=self.unit_count))
        if not self.sketched:
            return by_unit[self.chain.observed.units]
        chances = self.chances.cpu().numpy()
        by_row = self.chances.new_tensor(self.rng.gamma(1 / chances, chances))
        if not self.gradients:
            return by_row
        if picks not in self._rakings:
            gradients = [own[pick] for own, pick in zip(self.gradients, picks, strict=True)]
            self._rakings[picks] = Raking(gradients, self.chances)
        return self._rakings[picks](by_row, by_unit)

    def _parameters(self, luck: Tensor, picks: tuple[int, ...]) -> Tensor:
        parts = []

        def solve(problem: Problem) -> Equation:
            index, rows, pick = problem.index, self._deflated(problem).rows, picks[problem.index]
            start, sketched = self.starts[index][pick], None
            if self.sketched:
                sketched = self.sketched[index][pick].redrawn(luck[self.chain.observed.seen_by(index)] - 1)
            if index < self.first:
                equation = refit(start, rows, sketched, self.rng)
                parts.append(equation.weights)
                return equation
            member = self.form.outcomes[index - self.first].members[pick]
            part = self.fit.moment_parts[index - self.first][pick]
            equation = refit_outcome(start, part, rows, sketched, self.rng)
            calibration, slopes = (
                calibrate(equation, problem.rows),
                part.extrapolation(member.slopes, self.rng),
            )
            parts.append(
                replace(member, equation=equation, calibration=calibration, extrapolation=slopes).parameters()
            )
            return equation

        # Raking can take a weight below zero.
        self.chain.with_weights(self.chain.observed.weights * luck.clamp(min=1e-12)).solve(
            solve, self._as_fitted
        )
        return torch.cat(parts)

    def _fitted_problems(self) -> list[Problem]:
        problems = self.chain.solve(
            lambda problem: self.fit.generator.equations[problem.index], self._as_fitted
        )
        return list(map(self._deflated, problems))

    def _deflated(self, problem: Problem) -> Problem:
        return problem.deflated(self.fit.design_effects[problem.index])

    def _as_fitted(self, index: int, equation: Equation, _: Revealed) -> Treatment:
        return replace(self.fit.generator.treatments[index], equation=equation)


def _shares(outcome: Outcome) -> np.ndarray:
    weights = np.array([member.weight for member in outcome.members])
    classical = np.array([bool(member.equation.offset) for member in outcome.members])
    routes = np.where(classical, weights @ classical, weights @ ~classical)
    shares = weights * routes ** (ROUTE_POWER - 1)
    return shares / shares.sum()
