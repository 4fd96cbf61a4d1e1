"""The score and its derivatives, against autograd and the energy score's definition."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from divcore.div.model.axis import Axis
from divcore.div.model.equation import Roles
from divcore.div.model.layers import Layer, Term
from divcore.div.model.splines import TensorSpline
from divcore.div.selection.bases import demmler_reinsch
from divcore.div.selection.candidates import smooth_warp
from divcore.div.selection.starts import linear_start
from divcore.div.training.optimiser import expand, total_loss
from divcore.div.training.rows import Rows, phases
from divcore.div.training.score import Quadrature, loss


def problem(imputations):
    """An equation with a term on every head, at random weights."""
    rng = np.random.default_rng(imputations)
    x, v, y = (torch.tensor(rng.standard_normal(shape)) for shape in ((80, 1, 1), (80, imputations, 1), 80))
    axis = Axis.of(y)
    mass = torch.tensor(rng.dirichlet(np.ones(imputations), 80))
    rows = Rows({"x": x, "v0": v}, mass, *axis.interval(y), torch.ones_like(y), phases(80, y.device), None)
    both = (Layer("x", (0,), "erf", (-1.0, 1.0)), Layer("v0", (0,)))
    terms = [
        Term("location", both),
        Term("scale", both[1:]),
        Term("skew", both[:1]),
        Term("rank_shift", both),
    ]
    normal, one = rng.standard_normal(100), x.new_ones(1)
    bases = demmler_reinsch("x", (0,), one, normal), demmler_reinsch("v0", (0,), one, normal)
    terms.append(
        Term(
            "location", spline=TensorSpline(bases, np.array([[2, 0], [1, 1], [3, 1], [0, 2]]), one.repeat(4))
        )
    )
    equation = linear_start(axis, rows, Roles("x", ("v0",)))
    equation = equation.with_terms([*terms, smooth_warp("link", 1.2), smooth_warp("noise", 0.9)])
    return replace(equation, weights=torch.tensor(rng.normal(0, 0.2, len(equation.weights)))), rows


@pytest.mark.parametrize("imputations", [1, 3])
def test_gradient_and_curvature_match_autograd(imputations):
    equation, rows = problem(imputations)
    at = expand(equation, rows)
    (nodes,) = at.nodes

    def errors(weights):
        noise = replace(equation, weights=weights).given(rows.inputs).noise(nodes.thresholds[..., None])
        return ((2 * nodes.weights).sqrt() * (torch.special.ndtr(noise) * rows.mass).sum(-1)).flatten()

    gradient = torch.autograd.functional.jacobian(
        lambda weights: total_loss(replace(equation, weights=weights), rows, at), equation.weights
    )
    jacobian = torch.autograd.functional.jacobian(errors, equation.weights)
    torch.testing.assert_close(at.gradient, gradient)
    torch.testing.assert_close(at.curvature, jacobian.T @ jacobian)


def test_integral_is_the_energy_score_of_the_generators_draws():
    equation, rows = problem(1)
    row = rows.take(slice(0, 1))
    thresholds = torch.linspace(-12, 12, 24_001, dtype=torch.float64)[:, None]
    integral = loss(
        equation, row, Quadrature(thresholds, torch.tensor(1e-3), 1.0 * (row.upper <= thresholds))
    )
    law = equation.given(row.inputs)
    noise = torch.special.ndtri((torch.arange(2000, dtype=torch.float64) + 0.5) / 2000)[None]
    draws = equation.link.inverse(law.latent(law.from_noise(noise)))[0]
    energy = (draws - row.upper).abs().mean() - (draws[:, None] - draws).abs().mean() / 2
    assert float(integral) == pytest.approx(float(energy), abs=2e-3)
