"""The Bayesian bootstrap: rows, or whole clusters, get random weights, and every equation is refitted.

The terms are not chosen afresh. To allow for that, outcomes also get the terms most in doubt.

A large sample is refitted on a sketch: each row is kept with some chance p and weighs 1 / p. Its random
weight then has variance p, so that replicates spread as they would on all rows (as in the bag of little
bootstraps of Kleiner, Talwalkar, Sarkar and Jordan, 2014).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor

from divcore.div.catalogue import Catalogue
from divcore.div.chain import Chain, Problem
from divcore.div.equation import Equation
from divcore.div.fitting import Fit
from divcore.div.generator import Generator
from divcore.div.particles import Revealed
from divcore.div.progress import log
from divcore.div.rows import Rows
from divcore.div.score import DISPERSION, Linearisation, Quadrature
from divcore.div.screening import with_doubts
from divcore.div.sketch import keeping_chances
from divcore.div.training import expand, step
from divcore.div.treatment import Treatment

MOST_STEPS = 6


class Bootstrap:
    def __init__(self, chain: Chain, fit: Fit, rng: np.random.Generator) -> None:
        self.chain, self.fit, self.rng = chain, fit, rng
        whole = self._fitted_problems()
        observed, fitted = chain.observed, fit.generator.equations
        # The unit of each row, and the chance with which each unit was kept.
        self.units, self.chances = observed.units, keeping_chances(observed, fitted, whole)
        sketched, problems = bool(self.chances.min() < 1), whole
        if sketched:
            kept = (self.chances.new_tensor(rng.random(len(self.chances))) < self.chances)[self.units]
            weighted = replace(observed, weights=observed.weights / self.chances[self.units])
            self.chain = replace(chain, observed=weighted.take(kept))
            numbers, self.units = self.units[kept].unique(return_inverse=True)
            self.chances, problems = self.chances[numbers], self._fitted_problems()
        self.starts = [
            with_doubts(equation, problem.rows, Catalogue(equation, full.rows, full.roles).doubts(equation))
            if problem.roles.driver == "x"
            else equation
            for equation, problem, full in zip(fitted, problems, whole, strict=True)
        ]
        pairs = zip(fitted, problems, strict=True) if sketched else ()
        self.fitted_nodes = [_nodes_and_gaps(equation, problem.rows) for equation, problem in pairs]

    def replicates(self, count: int) -> Iterator[Generator]:
        chances = self.chances.cpu().numpy()
        for number in range(count):
            log.info("DIV: bootstrap refit %d of %d", number + 1, count)
            yield self._replicate(self.chances.new_tensor(self.rng.gamma(1 / chances, chances))[self.units])

    def _replicate(self, luck: Tensor) -> Generator:
        def refit(problem: Problem) -> Equation:
            rows, nodes = self._deflated(problem).rows, None
            if self.fitted_nodes:
                seen = luck[self.chain.observed.seen_by(problem.index)]
                nodes = _with_redrawn_gaps(self.fitted_nodes[problem.index], seen - 1)
            return _refit(self.starts[problem.index], rows, nodes, self.rng)

        chain = self.chain.with_weights(self.chain.observed.weights * luck)
        return chain.solve(refit, self._as_fitted).generator()

    def _fitted_problems(self) -> list[Problem]:
        solution = self.chain.solve(
            lambda problem: self.fit.generator.equations[problem.index], self._as_fitted
        )
        return list(map(self._deflated, solution.problems))

    def _deflated(self, problem: Problem) -> Problem:
        weights = problem.rows.weights / self.fit.design_effects[problem.index]
        return replace(problem, rows=replace(problem.rows, weights=weights))

    def _as_fitted(self, index: int, equation: Equation, _: Revealed) -> Treatment:
        return replace(self.fit.generator.treatments[index], equation=equation)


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


def _refit(
    equation: Equation, rows: Rows, nodes: list[Quadrature] | None, rng: np.random.Generator
) -> Equation:
    """Each tuned ridge pulls toward a draw from its prior, so that intervals allow for the smoothing."""
    by_weight = [term for term in equation.terms for _ in range(term.size)]
    spreads = [term.tuned * (DISPERSION[term.head] / term.penalty) ** 0.5 for term in by_weight]
    centre = equation.weights.new_tensor(rng.normal(0, spreads))
    for _ in range(MOST_STEPS):
        at = expand(equation, rows, nodes)
        (equation, fall), nodes = step(equation, rows, at, centre), at.nodes
        # The whole way is a fall of about 1/2 a weight. A step much shorter than that leaves next to nothing.
        if fall < 4 + len(by_weight) / 8:
            break
    return equation
