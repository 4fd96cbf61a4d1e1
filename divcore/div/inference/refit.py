"""One equation, fitted again from where it stands."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from divcore.div.model.equation import Equation
from divcore.div.model.moment_parts import MomentPart
from divcore.div.model.outcome import Member
from divcore.div.training.optimiser import expand, step
from divcore.div.training.rows import Rows
from divcore.div.training.score import DISPERSION, Linearisation, Quadrature

MOST_STEPS = 6


@dataclass(frozen=True)
class Sketched:
    """An equation's score on a sketch. Its curvature serves the first step of every replicate."""

    nodes: list[Quadrature]
    gaps: list[Tensor]
    curvature: Tensor

    @classmethod
    def of(cls, equation: Equation, rows: Rows) -> "Sketched":
        at = expand(equation, rows)
        gaps = [Linearisation(equation, *pair).gaps for pair in zip(rows.chunks(), at.nodes, strict=True)]
        return cls(at.nodes, gaps, at.curvature)

    def redrawn(self, factors: Tensor) -> "Sketched":
        """With targets at which each row's gap from the fit is multiplied by its factor.

        Reweighting alone would leave the gaps in, and so centre the replicates on a fit of the sketch. With a
        weak instrument that is far from the fit of all rows, and has another variance.
        """
        triples = zip(
            self.nodes, self.gaps, factors.split([gaps.shape[1] for gaps in self.gaps]), strict=True
        )
        return replace(self, nodes=[replace(n, below=n.below + gaps * (1 - own)) for n, gaps, own in triples])


def refit(equation: Equation, rows: Rows, sketched: Sketched | None, rng: np.random.Generator) -> Equation:
    """Each tuned ridge pulls toward a draw from its prior, so that intervals allow for the smoothing."""
    by_weight = [term for term in equation.terms for _ in range(term.size)]
    spreads = [
        (term.tuned or bool(term.spline)) * (DISPERSION[term.head] / term.penalty) ** 0.5
        for term in by_weight
    ]
    centre = equation.weights.new_tensor(rng.normal(0, spreads))
    nodes, curvature = (sketched.nodes, sketched.curvature) if sketched else (None, None)
    for _ in range(MOST_STEPS):
        at = expand(equation, rows, nodes, curvature)
        (equation, fall), nodes, curvature = step(equation, rows, at, centre), at.nodes, None
        # The whole way is a fall of about 1/2 a weight. A step much shorter than that leaves next to nothing.
        if fall < 4 + len(by_weight) / 8:
            break
    return equation


def refit_outcome(
    start: Equation, part: MomentPart, rows: Rows, sketched: Sketched | None, rng: np.random.Generator
) -> Equation:
    """What the moment conditions set is drawn from its normal law. The rest is refitted."""
    equation = refit(
        replace(start, offset_weights=part.offset(start.offset_weights, rng)), rows, sketched, rng
    )
    return _changed(equation, part.correction.change(rng)) if part.correction else equation


def uncorrected(member: Member, part: MomentPart) -> Equation:
    return _changed(member.equation, -part.correction.change()) if part.correction else member.equation


def _changed(equation: Equation, change: Tensor) -> Equation:
    return replace(equation, weights=equation.weights + pad(change, (0, len(equation.weights) - len(change))))
