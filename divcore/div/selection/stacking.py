"""Weights for several equations of one column, by how well their mixture predicts rows that it has not seen.

With F_m each member's distribution function, the weights a minimise

    score(sum_m a_m F_m) + sum_m a_m (optimism_m + cost_m) - PRIOR sum_m log a_m

(stacking: Yao, Vehtari, Simpson and Gelman, 2018). The optimism, sum_c g_c' H^-1 g_c over clusters c with
gradients g_c and curvature H, is what a member's score would rise by, to first order, if each cluster were
left out of its training in turn. No split is drawn, so the weights move smoothly with the data. The cost pays
for a search among terms, which the optimism does not see. The last part shares weight among near equals.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.selection.catalogue import LINK_COST
from divcore.div.training.optimiser import expand, penalties
from divcore.div.training.rows import Rows
from divcore.div.training.score import Linearisation, Quadrature, distribution

PRIOR = 1.0
LEAST_WEIGHT = 0.04
# Under nearly normal noise a rank shift and the location can cancel on the observed rows and nowhere else. So
# a rank shift must gain this much a row, which takes noise that is far from normal.
RANK_SHIFT_COST = 0.01


def held_out_scores(equations: Sequence[Equation], rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Q and p such that the mixture with weights a has the held-out score a'Qa + p'a."""
    products, charges = rows.weights.new_zeros(len(equations), len(equations)), []
    for equation in equations:
        at = expand(equation, rows)
        # Each member sets its own thresholds, so all are scored on those of all.
        for chunk, nodes in zip(rows.chunks(), at.nodes, strict=True):
            gaps = torch.stack(
                [distribution(other, chunk, nodes.thresholds) - nodes.below for other in equations]
            )
            products += (gaps * nodes.weights).flatten(1) @ gaps.flatten(1).T / len(equations)
        optimism = torch.linalg.solve(
            at.curvature + penalties(equation).diag(), _spread(equation, rows, at.nodes)
        )
        charges.append(float(optimism.trace()) + _cost(equation, rows))
    return products.cpu().numpy(), np.array(charges)


def stack(products: np.ndarray, charges: np.ndarray) -> np.ndarray:
    """A member that adds next to nothing gets none, and so costs no more time."""
    products = products - products.min()  # a constant on the simplex

    def objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(logits - np.logaddexp.reduce(logits))
        slopes = weights * (2 * products @ weights + charges) - PRIOR
        value = weights @ products @ weights + charges @ weights - PRIOR * np.log(weights).sum()
        return value, slopes - weights * slopes.sum()

    start = np.zeros(len(charges))
    logits = optimize.minimize(objective, start, jac=True, bounds=[(-20, 20)] * len(start), tol=1e-13).x
    weights = (np.exp(logits - np.logaddexp.reduce(logits)) - LEAST_WEIGHT).clip(min=0)
    return weights / weights.sum()


def _spread(equation: Equation, rows: Rows, nodes: Sequence[Quadrature]) -> Tensor:
    """sum_c g_c g_c'."""
    parts = (
        Linearisation(equation, *pair).row_gradients() for pair in zip(rows.chunks(), nodes, strict=True)
    )
    if not rows.clustered:
        return sum((part @ part.T for part in parts), rows.weights.new_zeros(()))
    totals = rows.by_unit(torch.cat(list(parts), 1))
    return totals @ totals.T


def _cost(equation: Equation, rows: Rows) -> float:
    searched = sum(term.cost for term in equation.terms) / 2
    return (
        searched
        + LINK_COST * equation.matched
        + RANK_SHIFT_COST * float(rows.weights.sum()) * equation.rank_shifted
    )
