"""Scores many candidate terms in one pass over the rows, without adding any of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.model.layers import Term
from divcore.div.selection.evidence import (
    LEAST_SHAPE_PENALTY,
    SWAP_GAIN,
    Selection,
    best_penalty,
    urgency,
    weigh,
)
from divcore.div.training.jacobian import own_curvatures, term_order
from divcore.div.training.optimiser import Expansion, expand, penalties
from divcore.div.training.rows import Rows
from divcore.div.training.score import Linearisation

SHORTLIST = 10
UNDETECTED = 4.0  # an effect of two standard errors


def screen(equation: Equation, rows: Rows, at: Expansion, candidates: Sequence[Term]) -> list[Term]:
    """The candidates that promise most, when added alone or put in place of a term on the same subject."""
    selection, known = Selection(equation, at, len(equation.terms)), {term.key for term in equation.terms}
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
                gains, best = best_penalty((own - (shared * overlap).sum(1))[:, None], signal[:, None], term)
                # Units on different columns are different ideas; units along one column are rivals.
                taken = 1 if any(layer.centres for layer in term.layers) else 4
                options = [(term.unit(int(i)), gains[i], best[i]) for i in np.argsort(-gains)[:taken]]
            else:
                options = [(term, *weigh(own - shared @ overlap.T, signal, term))]
            for option, gain, penalty in options:
                margin = gain - option.cost - standing[rival]
                if margin > 0 and option.key not in known:
                    known.add(option.key)
                    found.append((urgency(margin, option), replace(option, penalty=float(penalty))))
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


def _measure(
    equation: Equation, rows: Rows, at: Expansion, candidates: Sequence[Term]
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each candidate's gradient, its curvature with the present weights, and its own (a pool's diagonal)."""
    totals = equation.weights.new_zeros(())
    for chunk, nodes in zip(rows.chunks(), at.nodes, strict=True):
        linear = Linearisation(equation, chunk, nodes)
        present = list(linear.blocks(equation.terms))
        parts: dict[int, tuple[Tensor, ...]] = {}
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
