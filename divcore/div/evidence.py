"""Which terms the data support, and how strongly each is penalised.

A term's ridge is a normal prior on its weights. On the second-order expansion of the score, the evidence
for the term (the Laplace approximation to its Bayes factor) has a closed form. It equals the term's gain
in predicting each row from the rows before it, so it is a held-out score that sets no rows aside.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from divcore.div.equation import Equation
from divcore.div.layers import Term
from divcore.div.rows import Rows
from divcore.div.score import DISPERSION, Linearisation
from divcore.div.training import Expansion, penalties, term_order

PENALTIES = np.geomspace(1e-2, 1e7, 55)
# Link, scale and noise can nearly cancel one another. Left free, they drift that way without end.
LEAST_SHAPE_PENALTY = 1.0
SHORTLIST = 10


def _best_penalty(information: np.ndarray, signal: np.ndarray, term: Term) -> tuple[np.ndarray, np.ndarray]:
    """Log evidence and penalty for independent directions (last axis), given the other terms."""
    information, signal = information.clip(min=0)[..., None], signal[..., None]
    grid = PENALTIES if term.head == "location" else PENALTIES[PENALTIES >= LEAST_SHAPE_PENALTY]
    explained = signal**2 / (DISPERSION[term.head] * (information + grid))
    gains = (explained - np.log1p(information / grid)).sum(-2) / 2
    return gains.max(-1), grid[gains.argmax(-1)]


def _weigh(information: np.ndarray, signal: np.ndarray, term: Term) -> tuple[float, float]:
    strengths, directions = np.linalg.eigh(information)
    gain, penalty = _best_penalty(strengths, signal @ directions, term)
    return float(gain), float(penalty)


def screen(equation: Equation, rows: Rows, at: Expansion, candidates: Sequence[Term]) -> list[Term]:
    """The candidates with the most evidence beyond their cost, each added alone to the present terms."""
    sums: dict[int, list[torch.Tensor]] = {}
    for chunk, nodes in zip(rows.chunks(), at.nodes, strict=True):
        linear = Linearisation(equation, chunk, nodes)
        present = linear.blocks(equation.terms)
        for block in linear.blocks(candidates):
            sizes = [candidates[index].size for index in block.terms]
            cross = torch.cat([block.curvature(other) for other in present], 1)
            left, right = (factor.split(sizes, 1) for factor in block.factors(block))
            parts = zip(block.pull(linear.errors).split(sizes), cross.split(sizes), left, right, strict=True)
            for index, (gradient, crossed, a, b) in zip(block.terms, parts, strict=True):
                new = [gradient, crossed, (a * b).sum(0) if candidates[index].pool else a.T @ b]
                sums[index] = [x + y for x, y in zip(sums[index], new, strict=True)] if index in sums else new
    ridge, order = penalties(equation), term_order(present, equation.terms)
    covariance = torch.linalg.inv(at.curvature + ridge.diag()).cpu().numpy()
    pending = covariance @ (at.gradient + ridge * equation.weights).cpu().numpy()
    known = {(term.head, term.layers) for term in equation.terms}
    found = []
    for index, term in enumerate(candidates):
        slope, overlap, own = (part.cpu().numpy() for part in sums[index])
        overlap = overlap[:, order]
        signal, shared = slope - overlap @ pending, overlap @ covariance
        if term.pool:
            gains, best = _best_penalty((own - (shared * overlap).sum(1))[:, None], signal[:, None], term)
            # Units on different columns are different ideas; units along one column are rivals.
            taken = 1 if any(layer.centres for layer in term.layers) else 4
            options = [(term.unit(int(i)), gains[i], best[i]) for i in np.argsort(-gains)[:taken]]
        else:
            options = [(term, *_weigh(own - shared @ overlap.T, signal, term))]
        for option, gain, penalty in options:
            if gain > option.cost and (option.head, option.layers) not in known:
                known.add((option.head, option.layers))
                found.append((gain - option.cost, replace(option, penalty=float(penalty))))
    return [term for _, term in sorted(found, key=lambda pair: -pair[0])[:SHORTLIST]]


class _Selection:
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

    def margins(self, judged: Sequence[int]) -> dict[int, tuple[float, float]]:
        """Each term's evidence beyond its cost, and its best penalty, given the other chosen terms."""
        chosen = sorted(self.chosen)
        inside = self.indices(chosen)
        ridge = np.concatenate([np.full(self.terms[i].size, self.terms[i].penalty) for i in chosen])
        covariance = np.linalg.inv(self.curvature[np.ix_(inside, inside)] + np.diag(ridge))
        mean = covariance @ self.signal[inside]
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
            gain, penalty = _weigh(information, signal, term)
            margins[index] = (gain - term.cost, penalty)
        return margins

    def tune(self, index: int, penalty: float) -> None:
        self.terms[index] = replace(self.terms[index], penalty=penalty)

    def grow(self, offered: Sequence[int], leap: float) -> None:
        """Stops after a term that gains more than `leap`, since the expansion no longer holds beyond it."""
        while waiting := [index for index in offered if index not in self.chosen]:
            index, (margin, penalty) = max(self.margins(waiting).items(), key=lambda item: item[1][0])
            if margin <= 0:
                return
            self.chosen.add(index)
            self.tune(index, penalty)
            if margin > leap:
                return

    def prune(self) -> None:
        while optional := [index for index in sorted(self.chosen) if self.terms[index].cost > 0]:
            index, (margin, _) = min(self.margins(optional).items(), key=lambda item: item[1][0])
            # The slack stops a borderline term from leaving and returning round after round.
            if margin > -1:
                break
            self.chosen.remove(index)
        for index in sorted(self.chosen):
            if self.terms[index].tuned:
                self.tune(index, self.margins([index])[index][1])


def select(equation: Equation, at: Expansion, present: int, rows: int) -> Equation:
    """Keep the terms that earn their cost, with tuned penalties. Those after `present` are on offer."""
    selection = _Selection(equation, at, present)
    selection.grow(range(present, len(equation.terms)), leap=10 + rows / 200)
    selection.prune()
    kept = sorted(selection.chosen)
    # A dropped term's share of the fit passes to the others, as far as they can imitate it.
    inside = selection.indices(kept)
    outside = np.setdiff1d(np.arange(len(equation.weights)), inside)
    equation = replace(equation, terms=tuple(selection.terms[index] for index in kept))
    lost = at.curvature[inside][:, outside] @ equation.weights[outside]
    handed = torch.linalg.solve(at.curvature[inside][:, inside] + penalties(equation).diag(), lost)
    return replace(equation, weights=equation.weights[inside] + handed)
