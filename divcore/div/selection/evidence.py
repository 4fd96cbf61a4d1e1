"""Which terms the data support, and how strongly each is penalised.

A term's ridge is a normal prior on its weights. On the second-order expansion of the score, the evidence
for the term (the Laplace approximation to its Bayes factor) has a closed form. It equals the term's gain
in predicting each row from the rows before it, so it is a held-out score that sets no rows aside.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from divcore.div.model.equation import Equation
from divcore.div.model.layers import Term
from divcore.div.training.optimiser import Expansion, penalties, total_loss
from divcore.div.training.rows import Rows
from divcore.div.training.score import DISPERSION

PENALTIES = np.geomspace(1e-2, 1e7, 100)
# Link, scale and noise can nearly cancel one another. Left free, they drift that way without end.
LEAST_SHAPE_PENALTY = 1.0
SWAP_GAIN = 1.0


def best_penalty(information: np.ndarray, signal: np.ndarray, term: Term) -> tuple[np.ndarray, np.ndarray]:
    """Log evidence and penalty for independent directions (last axis), given the other terms."""
    information, signal = information.clip(min=0)[..., None], signal[..., None]
    grid = PENALTIES if term.head == "location" else PENALTIES[PENALTIES >= LEAST_SHAPE_PENALTY]
    explained = signal**2 / (DISPERSION[term.head] * (information + grid))
    gains = (explained - np.log1p(information / grid)).sum(-2) / 2
    return gains.max(-1), grid[gains.argmax(-1)]


def weigh(information: np.ndarray, signal: np.ndarray, term: Term) -> tuple[float, float]:
    strengths, directions = np.linalg.eigh(information)
    gain, penalty = best_penalty(strengths, signal @ directions, term)
    return float(gain), float(penalty)


def urgency(margin: float, term: Term) -> float:
    """A wrong mean also shows as wrong spread and skew, so the mean's own terms go first."""
    return margin * (3 if term.head == "location" and term.sources <= {"x", "z", "w"} else 1)


class Selection:
    """Forward and backward moves among terms, on one expansion."""

    def __init__(self, equation: Equation, at: Expansion, present: int) -> None:
        self.terms = list(equation.terms)
        self.curvature = at.curvature.cpu().numpy()
        self.signal = (at.curvature @ equation.weights - at.gradient).cpu().numpy()
        ends = np.cumsum([term.size for term in self.terms])
        self.weights = [np.arange(end - term.size, end) for term, end in zip(self.terms, ends, strict=True)]
        self.chosen = set(range(present))

    def indices(self, terms: Sequence[int]) -> np.ndarray:
        return np.concatenate([self.weights[index] for index in terms])

    def optional(self) -> list[int]:
        return [index for index in sorted(self.chosen) if self.terms[index].cost > 0]

    def posterior(self, terms: set[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where the weights of `terms` stand, and their covariance and mean in a fit of those alone."""
        inside = self.indices(sorted(terms))
        ridge = np.concatenate([np.full(self.terms[i].size, self.terms[i].penalty) for i in sorted(terms)])
        covariance = np.linalg.inv(self.curvature[np.ix_(inside, inside)] + np.diag(ridge))
        return inside, covariance, covariance @ self.signal[inside]

    def margins(self, judged: Sequence[int]) -> dict[int, tuple[float, float]]:
        """Each term's evidence beyond its cost, and its best penalty, given the other chosen terms."""
        inside, covariance, mean = self.posterior(self.chosen)
        margins = {}
        for index in judged:
            own, term = self.weights[index], self.terms[index]
            if index in self.chosen:
                place = np.searchsorted(inside, own)
                precision = np.linalg.inv(covariance[np.ix_(place, place)])
                information, signal = precision - term.penalty * np.eye(len(own)), precision @ mean[place]
            else:
                overlap = self.curvature[np.ix_(own, inside)]
                information = self.curvature[np.ix_(own, own)] - overlap @ covariance @ overlap.T
                signal = self.signal[own] - overlap @ mean
            gain, penalty = weigh(information, signal, term)
            margins[index] = (gain - term.cost, penalty)
        return margins

    def tune(self, index: int, penalty: float) -> None:
        self.terms[index] = replace(self.terms[index], penalty=penalty)

    def grow(self, offered: Sequence[int], leap: float) -> None:
        """Stops after a term that gains more than `leap`, since the expansion no longer holds beyond it."""
        while waiting := [index for index in offered if index not in self.chosen]:
            margins = self.margins(waiting)
            index = max(margins, key=lambda i: urgency(margins[i][0], self.terms[i]))
            margin, penalty = margins[index]
            if margin <= 0:
                return
            self.chosen.add(index)
            self.tune(index, penalty)
            if margin > leap:
                return

    def swap(self, offered: Sequence[int]) -> None:
        for index in self.optional():
            subject = self.terms[index].subject
            if rivals := [i for i in offered if i not in self.chosen and self.terms[i].subject == subject]:
                self.chosen.remove(index)
                margins = self.margins([index, *rivals])
                best = max(margins, key=lambda i: margins[i][0] + SWAP_GAIN * (i == index))
                self.chosen.add(best)
                self.tune(best, margins[best][1])

    def prune(self) -> None:
        while optional := self.optional():
            index, (margin, _) = min(self.margins(optional).items(), key=lambda item: item[1][0])
            # The slack stops a borderline term from leaving and returning round after round.
            if margin > -1:
                break
            self.chosen.remove(index)

    def retune(self) -> None:
        for index in sorted(self.chosen):
            if self.terms[index].tuned:
                self.tune(index, self.margins([index])[index][1])

    def equation(self, full: Equation, at: Expansion) -> Equation:
        """The chosen terms of `full`. They take over what they can of a dropped term's share."""
        self.retune()
        kept = sorted(self.chosen)
        inside = self.indices(kept)
        outside = np.setdiff1d(np.arange(len(full.weights)), inside)
        equation = replace(full, terms=tuple(self.terms[index] for index in kept))
        lost = at.curvature[inside][:, outside] @ full.weights[outside]
        handed = torch.linalg.solve(at.curvature[inside][:, inside] + penalties(equation).diag(), lost)
        return replace(equation, weights=full.weights[inside] + handed)


def select(equation: Equation, rows: Rows, at: Expansion, present: int) -> Equation:
    """Keep the terms that earn their cost, with tuned penalties. Those after `present` are on offer."""
    selection, leap = Selection(equation, at, present), 10 + len(rows) / 200
    selection.grow(range(present, len(equation.terms)), leap)
    grown = set(selection.chosen)
    selection.swap(range(present, len(equation.terms)))
    selection.prune()
    pruned = selection.equation(equation, at)
    if selection.chosen.issuperset(range(present)) or total_loss(pruned, rows, at) < at.loss + 3 * leap:
        return pruned
    # The expansion misjudged what the other terms could take over.
    selection.chosen = grown
    return selection.equation(equation, at)
