"""Which terms the data support, and how strongly each is penalised.

A term's ridge is a normal prior on its weights. On the second-order expansion of the score, the evidence
for the term (the Laplace approximation to its Bayes factor) has a closed form. It equals the term's gain
in predicting each row from the rows before it, so it is a held-out score that sets no rows aside.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from divcore.div.equation import Equation
from divcore.div.jacobian import own_curvatures, term_order
from divcore.div.layers import Term
from divcore.div.rows import Rows
from divcore.div.score import DISPERSION, Linearisation
from divcore.div.training import Expansion, expand, penalties, total_loss

PENALTIES = np.geomspace(1e-2, 1e7, 100)
# Link, scale and noise can nearly cancel one another. Left free, they drift that way without end.
LEAST_SHAPE_PENALTY = 1.0
SHORTLIST = 10
SWAP_GAIN = 1.0
UNDETECTED = 4.0  # an effect of two standard errors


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


def _urgency(margin: float, term: Term) -> float:
    """A wrong mean also shows as wrong spread and skew, so the mean's own terms go first."""
    return margin * (3 if term.head == "location" and term.sources <= {"x", "z", "w"} else 1)


def _measure(
    equation: Equation, rows: Rows, at: Expansion, candidates: Sequence[Term]
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each candidate's gradient, its curvature with the present weights, and its own (a pool's diagonal)."""
    totals: Tensor | float = 0.0
    for chunk, nodes in zip(rows.chunks(), at.nodes, strict=True):
        linear = Linearisation(equation, chunk, nodes)
        present, parts = list(linear.blocks(equation.terms)), {}
        for block in linear.blocks(candidates):
            sizes = [candidates[index].size for index in block.terms]
            gradients = block.gradient(linear.errors).split(sizes)
            crossed, own = block.curvature(present).split(sizes), own_curvatures(block, candidates)
            parts |= zip(block.terms, zip(gradients, crossed, own, strict=True), strict=True)
        tensors = [tensor for index in range(len(candidates)) for tensor in parts[index]]
        # One vector, so that it takes one addition and one copy from the device.
        totals = totals + torch.cat([tensor.flatten() for tensor in tensors])
    flat = np.split(totals.cpu().numpy(), np.cumsum([tensor.numel() for tensor in tensors[:-1]]))
    arrays = [values.reshape(tensor.shape) for values, tensor in zip(flat, tensors, strict=True)]
    order = term_order(present, equation.terms)
    return [(g, c[:, order], own) for g, c, own in zip(arrays[::3], arrays[1::3], arrays[2::3], strict=True)]


def screen(equation: Equation, rows: Rows, at: Expansion, candidates: Sequence[Term]) -> list[Term]:
    """The candidates that promise most, when added alone or put in place of a term on the same subject."""
    selection, known = _Selection(equation, at, len(equation.terms)), {term.key for term in equation.terms}
    optional = selection.optional()
    standing = {None: 0.0} | {index: m + SWAP_GAIN for index, (m, _) in selection.margins(optional).items()}
    weights, found = equation.weights.cpu().numpy(), []
    fits = {index: selection.posterior(selection.chosen - {index}) for index in standing}
    for term, (gradient, crossed, own) in zip(
        candidates, _measure(equation, rows, at, candidates), strict=True
    ):
        for rival in [None, *(index for index in optional if equation.terms[index].subject == term.subject)]:
            inside, covariance, mean = fits[rival]
            overlap = crossed[:, inside]
            signal, shared = crossed @ weights - gradient - overlap @ mean, overlap @ covariance
            if term.pool:
                gains, best = _best_penalty((own - (shared * overlap).sum(1))[:, None], signal[:, None], term)
                # Units on different columns are different ideas; units along one column are rivals.
                taken = 1 if any(layer.centres for layer in term.layers) else 4
                options = [(term.unit(int(i)), gains[i], best[i]) for i in np.argsort(-gains)[:taken]]
            else:
                options = [(term, *_weigh(own - shared @ overlap.T, signal, term))]
            for option, gain, penalty in options:
                margin = gain - option.cost - standing[rival]
                if margin > 0 and option.key not in known:
                    known.add(option.key)
                    found.append((_urgency(margin, option), replace(option, penalty=float(penalty))))
    return [term for _, term in sorted(found, key=lambda pair: -pair[0])[:SHORTLIST]]


def with_doubts(equation: Equation, rows: Rows, doubts: Sequence[Term]) -> Equation:
    """Add `doubts` at zero, each with a prior wide enough for an effect that just escapes detection."""
    if not doubts:
        return equation
    at = expand(equation, rows)
    covariance = torch.linalg.inv(at.curvature + penalties(equation).diag()).cpu().numpy()
    terms = []
    for term, (_, crossed, own) in zip(doubts, _measure(equation, rows, at, doubts), strict=True):
        information = np.linalg.eigvalsh(own - crossed @ covariance @ crossed.T)[-1]
        terms.append(replace(term, penalty=max(float(information) / UNDETECTED, LEAST_SHAPE_PENALTY)))
    return equation.with_terms(terms)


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
            gain, penalty = _weigh(information, signal, term)
            margins[index] = (gain - term.cost, penalty)
        return margins

    def tune(self, index: int, penalty: float) -> None:
        self.terms[index] = replace(self.terms[index], penalty=penalty)

    def grow(self, offered: Sequence[int], leap: float) -> None:
        """Stops after a term that gains more than `leap`, since the expansion no longer holds beyond it."""
        while waiting := [index for index in offered if index not in self.chosen]:
            margins = self.margins(waiting)
            index = max(margins, key=lambda i: _urgency(margins[i][0], self.terms[i]))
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
    selection, leap = _Selection(equation, at, present), 10 + len(rows) / 200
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
