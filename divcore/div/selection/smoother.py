"""The smooth structure: a smoothing-spline ANOVA (Wahba, 1990) for the location, log scale and skew.

Each is a sum of products of up to three functions of single columns, with normal priors on their weights. The
priors' few parameters maximise the marginal likelihood, so no term is picked and the fit moves smoothly with
the data.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from divcore.div.model.equation import Equation, Roles
from divcore.div.model.layers import Head, Term
from divcore.div.model.splines import TensorSpline
from divcore.div.selection.bases import MOST_COLUMNS, Bases
from divcore.div.selection.evidence import Selection
from divcore.div.selection.priors import Prior
from divcore.div.training.optimiser import Expansion, expand, penalties, train
from divcore.div.training.rows import Rows
from divcore.div.training.score import DISPERSION

# The most products of each head at 3,000 rows. They grow with the rows to the power 0.3.
FEATURES: dict[Head, int] = {"location": 200, "scale": 33, "skew": 10}
LEAST_FEATURES = 6
LEAST_SIGNAL = 0.03  # a product's prior variance over its sampling variance
# The rows of each turn of tuning. The first find what matters, for which a few do.
TURNS = (4_000, 10_000, 20_000)


class Smoother:
    """The splines of one head while they are being tuned."""

    def __init__(self, bases: Bases, head: Head, classical: bool) -> None:
        self.bases, self.prior, self.head = tuple(bases.every), Prior.of(bases, head, classical), head
        self.theta = np.zeros(self.prior.design.shape[1])
        self.coefficients = np.zeros(len(self.prior.centre))
        self.chosen = np.arange(0)

    def spreads(self) -> np.ndarray:
        return np.exp((self.prior.centre + self.prior.design @ self.theta).clip(-60, 4) / 2)

    def term(self, information: float, rows: Rows) -> tuple[Term, Tensor]:
        """The products that the data can tell from zero, and their weights so far."""
        spreads = self.spreads()
        most = FEATURES[self.head] * (min(len(rows), TURNS[1]) / 3000) ** 0.3
        ranked = np.argsort(-spreads, kind="stable")[: max(round(most), LEAST_FEATURES)]
        ranked = ranked[: max(int((spreads[ranked] ** 2 * information > LEAST_SIGNAL).sum()), LEAST_FEATURES)]
        # Those that share their degrees in the noises go together, which `TensorSpline.factored` gains by.
        noises = [basis.source not in MOST_COLUMNS for basis in self.bases]
        self.chosen = ranked[np.lexsort([ranked, *self.prior.degrees[ranked][:, noises].T])]
        own = rows.weights.new_tensor(spreads[self.chosen])
        spline = TensorSpline(self.bases, self.prior.degrees[self.chosen], own)
        weights = own.new_tensor(self.coefficients[self.chosen]) / own
        return Term(self.head, penalty=1.0, spline=spline), weights

    def tune(self, equation: Equation, at: Expansion) -> None:
        """Fisher scoring on the marginal likelihood of the score's second-order expansion."""
        own = np.repeat(
            [t.spline is not None and t.head == self.head for t in equation.terms],
            [t.size for t in equation.terms],
        )
        curvature, weights = at.curvature.cpu().numpy(), equation.weights.cpu().numpy()
        signal = curvature @ weights - at.gradient.cpu().numpy()
        others = curvature[np.ix_(~own, ~own)] + np.diag(penalties(equation).cpu().numpy()[~own])
        overlap = curvature[np.ix_(own, ~own)]
        shared = np.linalg.solve(others, overlap.T).T
        information = curvature[np.ix_(own, own)] - shared @ overlap.T
        signal = signal[own] - shared @ signal[~own]
        start = self.spreads()[self.chosen]
        self.coefficients[:] = 0
        self.coefficients[self.chosen] = weights[own] * start
        design = self.prior.design[self.chosen]
        active = np.unique(design.indices)
        design, centre = design[:, active].toarray(), self.prior.centre[self.chosen]
        theta = self.theta[active]
        for _ in range(8):
            ratios = np.exp((centre + design @ theta).clip(-60, 4) / 2) / start
            precision = information * np.outer(ratios, ratios) + np.eye(len(ratios))
            covariance = linalg.inv(precision, assume_a="pos", check_finite=False)
            mean, resolved = covariance @ (ratios * signal), np.eye(len(ratios)) - covariance
            excess = mean**2 / DISPERSION[self.head] - resolved.diagonal()
            fisher = design.T @ (resolved**2 + np.diag(excess.clip(min=0))) @ design / 2 + np.eye(len(theta))
            change = linalg.solve(fisher, design.T @ excess / 2 - theta, assume_a="pos", check_finite=False)
            longest = np.abs(design @ change).max()
            theta += change * 3 / max(longest, 3)
            if longest < 0.3:
                break
        self.theta[:] = 0
        self.theta[active] = theta


def smooth(start: Equation, rows: Rows, roles: Roles, history: list[float]) -> Equation:
    """A linear `start` with splines, whose priors are tuned in turn with the fit."""
    slopes: dict[str, Tensor | None] = {"z": None} if roles.classical else {}
    for term, weights in zip(start.terms, start.term_weights, strict=True):
        slopes |= {layer.source: weights for layer in term.layers if layer.source in MOST_COLUMNS}
    bases = Bases.of(rows, slopes, roles.noises)
    heads = [head for head in FEATURES if bases.every and roles.allows(head, start.axis.binary)]
    smoothers = [Smoother(bases, head, roles.classical) for head in heads]
    smoothers = [smoother for smoother in smoothers if len(smoother.coefficients)]
    equation, some = start, rows.thinned(TURNS[0])
    level = float(expand(start, some).curvature[0, 0]) / len(some)
    for size in TURNS:
        some = rows.thinned(size)
        equation = _renewed(equation, smoothers, some, level, history)
        at = expand(equation, some)
        level = float(at.curvature[0, 0]) / len(some)
        for smoother in smoothers:
            smoother.tune(equation, at)
        selection = Selection(equation, at, len(equation.terms))
        selection.retune()
        equation = replace(equation, terms=tuple(selection.terms))
    return _renewed(equation, smoothers, some, level, history)


def _renewed(
    equation: Equation, smoothers: list[Smoother], rows: Rows, level: float, history: list[float]
) -> Equation:
    """Trained with the products that the priors call for. `level` is a row's information on the location."""
    pairs = [pair for pair in zip(equation.terms, equation.term_weights, strict=True) if not pair[0].spline]
    for smoother in smoothers:
        information = level * len(rows) if smoother.head == "location" else float(rows.weights.sum())
        pairs.append(smoother.term(information, rows))
    terms, weights = zip(*pairs, strict=True)
    equation = replace(equation, terms=terms, weights=torch.cat(weights))
    return train(equation, rows, history, steps=4, tolerance=10.0 + len(rows) / 1000)
