"""The score and its derivatives, against autograd and the energy score's definition."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from divcore.div.axis import Axis
from divcore.div.candidates import smooth_warp
from divcore.div.equation import Roles
from divcore.div.layers import Layer, Term
from divcore.div.rows import Rows, phases
from divcore.div.score import Quadrature, loss
from divcore.div.starts import linear_start
from divcore.div.training import expand, total_loss


def problem(particles):
    """An equation with a term on every head, at random weights."""
    rng = np.random.default_rng(particles)
    x, v, y = (torch.tensor(rng.standard_normal(shape)) for shape in ((80, 1, 1), (80, particles, 1), 80))
    axis = Axis.of(y)
    mass = torch.tensor(rng.dirichlet(np.ones(particles), 80))
    rows = Rows({"x": x, "v0": v}, mass, *axis.interval(y), torch.ones_like(y), phases(80, y.device))
    both = (Layer("x", (0,), "sigmoid", (-1.0, 1.0)), Layer("v0", (0,)))
    terms = [Term("location", both), Term("scale", both[1:]), Term("skew", both[:1]), Term("tilt", both)]
    equation = linear_start(axis, rows, Roles("x", ("v0",)))
    equation = equation.with_terms([*terms, smooth_warp("link", 1.2), smooth_warp("noise", 0.9)])
    return replace(equation, weights=torch.tensor(rng.normal(0, 0.2, len(equation.weights)))), rows


@pytest.mark.parametrize("particles", [1, 3])
def test_gradient_and_curvature_match_autograd(particles):
    equation, rows = problem(particles)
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
