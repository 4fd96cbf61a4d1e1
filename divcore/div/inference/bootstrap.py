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
from torch.nn.functional import pad

from divcore.div.inference.doubts import doubted
from divcore.div.inference.sketch import keeping_chances
from divcore.div.model.equation import Equation
from divcore.div.model.generator import Replicate
from divcore.div.model.moment_parts import MomentPart
from divcore.div.model.outcome import Member, Outcome
from divcore.div.model.treatment import Treatment
from divcore.div.progress import log
from divcore.div.selection.fitting import Fit
from divcore.div.selection.members import NUMERICAL_FAILURES
from divcore.div.training.calibration import calibrate
from divcore.div.training.chain import Chain, Problem
from divcore.div.training.imputations import Revealed
from divcore.div.training.optimiser import expand, step
from divcore.div.training.rows import Rows
from divcore.div.training.score import DISPERSION, Linearisation, Quadrature
from divcore.errors import FitError

MOST_STEPS = 6
ATTEMPTS = 3
ROUTE_POWER = 1 / 3  # a route with a chance of 5% then makes 27% of the replicates, enough to be covered


class Bootstrap:
    def __init__(self, chain: Chain, fit: Fit, rng: np.random.Generator) -> None:
        self.chain, self.fit, self.rng, generator = chain, fit, rng, fit.generator
        whole = self._fitted_problems()
        observed, self.first = chain.observed, len(generator.treatments)
        # The unit of each row, and the chance with which each unit was kept.
        self.units, self.chances = observed.units, keeping_chances(observed, generator.equations, whole)
        sketched, problems = bool(self.chances.min() < 1), whole
        if sketched:
            kept = (self.chances.new_tensor(rng.random(len(self.chances))) < self.chances)[self.units]
            weighted = replace(observed, weights=observed.weights / self.chances[self.units])
            self.chain = replace(chain, observed=weighted.take(kept))
            numbers, self.units = self.units[kept].unique(return_inverse=True)
            self.chances, problems = self.chances[numbers], self._fitted_problems()
        triples = zip(generator.outcomes, problems[self.first :], whole[self.first :], strict=True)
        outcomes = [
            replace(o, members=tuple(doubted(m, some, full) for m in o.members)) for o, some, full in triples
        ]
        self.form = replace(generator, outcomes=tuple(outcomes))
        # For each equation, its members' starts.
        self.starts = [[treatment.equation] for treatment in generator.treatments]
        self.starts += [
            list(map(_uncorrected, o.members, p)) for o, p in zip(outcomes, fit.moment_parts, strict=True)
        ]
        pairs = zip(self.starts, problems, strict=True) if sketched else ()
        self.fitted_nodes = [[_nodes_and_gaps(e, problem.rows) for e in starts] for starts, problem in pairs]

    def replicates(self, count: int) -> Iterator[Replicate]:
        """Of `self.form`. Members take turns in even steps, which leaves their shares next to no error."""
        ends, start = [np.cumsum(_shares(outcome))[:-1] for outcome in self.form.outcomes], self.rng.random()
        for number, turn in enumerate(self.rng.permutation(count)):
            log.info("DIV: bootstrap refit %d of %d", number + 1, count)
            yield self._replicate(tuple(int(np.searchsorted(own, (start + turn) / count)) for own in ends))

    def _replicate(self, picks: tuple[int, ...]) -> Replicate:
        chances = self.chances.cpu().numpy()
        for _ in range(ATTEMPTS):
            luck = self.chances.new_tensor(self.rng.gamma(1 / chances, chances))[self.units]
            with suppress(*NUMERICAL_FAILURES):
                parameters = self._parameters(luck, picks)
                if parameters.isfinite().all():
                    return Replicate(picks, parameters)
        raise FitError("The bootstrap refits of DIV became non-finite. Look for extreme values in the data.")

    def _parameters(self, luck: Tensor, picks: tuple[int, ...]) -> Tensor:
        parts = []

        def refit(problem: Problem) -> Equation:
            place = problem.index - self.first
            rows, nodes, pick = self._deflated(problem).rows, None, picks[place] if place >= 0 else 0
            start = self.starts[problem.index][pick]
            if self.fitted_nodes:
                seen = luck[self.chain.observed.seen_by(problem.index)]
                nodes = _with_redrawn_gaps(self.fitted_nodes[problem.index][pick], seen - 1)
            if place < 0:
                equation = _refit(start, rows, nodes, self.rng)
                parts.append(equation.weights)
            else:
                equation = _refit_outcome(start, self.fit.moment_parts[place][pick], rows, nodes, self.rng)
                parts.append(Member("", equation, calibrate(equation, problem.rows), 1.0).parameters())
            return equation

        self.chain.with_weights(self.chain.observed.weights * luck).solve(refit, self._as_fitted)
        return torch.cat(parts)

    def _fitted_problems(self) -> list[Problem]:
        _, problems = self.chain.solve(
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


def _nodes_and_gaps(equation: Equation, rows: Rows) -> list[tuple[Quadrature, Tensor]]:
    parts = (Linearisation(equation, chunk) for chunk in rows.chunks())
    return [(part.nodes, part.gaps) for part in parts]


def _with_redrawn_gaps(fitted: list[tuple[Quadrature, Tensor]], factors: Tensor) -> list[Quadrature]:
    """Targets at which each row's gap from the fit is multiplied by its factor.

    Reweighting alone would leave the gaps in, and so centre the replicates on a fit of the sketch. With a
    weak instrument that is far from the fit of all rows, and has another variance.
    """
    parts = factors.split([gaps.shape[1] for _, gaps in fitted])
    return [
        replace(nodes, below=nodes.below + gaps * (1 - part))
        for (nodes, gaps), part in zip(fitted, parts, strict=True)
    ]


def _refit_outcome(
    start: Equation, part: MomentPart, rows: Rows, nodes: list[Quadrature] | None, rng: np.random.Generator
) -> Equation:
    """What the moment conditions set is drawn from its normal law. The rest is refitted."""
    if part.offset_covariance is not None:
        root = torch.linalg.cholesky(part.offset_covariance)
        moved = root @ root.new_tensor(rng.normal(size=len(root)))
        start = replace(start, offset_weights=start.offset_weights + moved)
    equation = _refit(start, rows, nodes, rng)
    return _changed(equation, part.correction.change(rng)) if part.correction else equation


def _changed(equation: Equation, change: Tensor) -> Equation:
    return replace(equation, weights=equation.weights + pad(change, (0, len(equation.weights) - len(change))))


def _uncorrected(member: Member, part: MomentPart) -> Equation:
    return _changed(member.equation, -part.correction.change()) if part.correction else member.equation


def _refit(
    equation: Equation, rows: Rows, nodes: list[Quadrature] | None, rng: np.random.Generator
) -> Equation:
    """Each tuned ridge pulls toward a draw from its prior, so that intervals allow for the smoothing."""
    by_weight = [term for term in equation.terms for _ in range(term.size)]
    spreads = [
        (term.tuned or bool(term.spline)) * (DISPERSION[term.head] / term.penalty) ** 0.5
        for term in by_weight
    ]
    centre = equation.weights.new_tensor(rng.normal(0, spreads))
    for _ in range(MOST_STEPS):
        at = expand(equation, rows, nodes)
        (equation, fall), nodes = step(equation, rows, at, centre), at.nodes
        # The whole way is a fall of about 1/2 a weight. A step much shorter than that leaves next to nothing.
        if fall < 4 + len(by_weight) / 8:
            break
    return equation
