"""The baselines' shortcuts, against the plain computations that they replace."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from divcore.numerics import kernels, networks
from divcore.numerics.design import with_intercept
from divcore.numerics.generators import block_network, energy_loss, generate, weights_of
from divcore.numerics.quantile_regression import quantile_regressions


def gram(values, bandwidth):
    return np.exp(-cdist(values, values, "sqeuclidean") / (2 * bandwidth**2))


def centred(matrix):
    centring = np.eye(len(matrix)) - 1 / len(matrix)
    return centring @ matrix @ centring


@pytest.mark.parametrize("seed", range(6))
def test_quantile_regression_reaches_the_linear_programme_s_optimum(seed):
    rng = np.random.default_rng(seed)
    regressors = with_intercept(rng.normal(size=(120, 2)), rng.integers(2, size=120))
    y = regressors[:, 1] + rng.standard_t(2, 120)
    if seed % 2:  # ties, and a collinear column
        y, regressors = np.maximum(y.round(), 0), np.column_stack([regressors, regressors[:, 1]])
    levels = np.array([0.01, 0.3, 0.5, 0.95])
    for level, coefficients in zip(levels, quantile_regressions(regressors, y, levels), strict=True):
        dual = linprog(-y, A_eq=regressors.T, b_eq=np.zeros(regressors.shape[1]), bounds=(level - 1, level))
        residuals = y - regressors @ coefficients
        assert residuals @ (level - (residuals < 0)) == pytest.approx(-dual.fun, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_low_rank_hsic_and_its_test_match_the_full_matrices(seed):
    n = 200
    z, noise = np.random.default_rng(seed).normal(size=(2, n, 1))
    r = 0.15 * z + noise
    exact = (centred(gram(r, 1)) * gram(z, 1)).sum()
    fast = kernels.hsic(networks.tensor(r, "cpu"), networks.tensor(kernels.kernel_features(z, 1), "cpu"))
    assert fast.item() == pytest.approx(exact, rel=0.01)

    first, second = (gram(values, kernels.median_bandwidth(values)) for values in (r, z))
    statistic = (centred(first) * second).sum() / n
    mean = (1 - first.mean()) * (1 - second.mean()) / n
    variance = 2 * (n - 4) * (n - 5) / (n * (n - 1) * (n - 2) * (n - 3))
    variance *= (centred(first) ** 2).mean() * (centred(second) ** 2).mean()
    p_value = stats.gamma.sf(statistic, mean**2 / variance, scale=n * variance / mean)
    found = kernels.independence_test(kernels.kernel_features(r), kernels.kernel_features(z))
    assert found == pytest.approx((statistic, p_value), rel=0.01)


def test_dummies_get_the_kernel_that_tests_equality():
    labels = np.random.default_rng(0).integers(4, size=50)
    features = kernels.kernel_features(np.eye(4)[labels, 1:])
    np.testing.assert_allclose(features @ features.T, labels[:, None] == labels, atol=1e-6)


@pytest.mark.parametrize("optimistic", [False, True])
def test_adam_takes_pytorch_s_steps(optimistic):
    ours = networks.initialise([2, 3, 1], networks.generator(0, "test", "cpu"))
    theirs = [part.clone().requires_grad_() for part in ours]
    light, plain = networks.Adam(ours, optimistic=optimistic), torch.optim.Adam(theirs, lr=0.1)
    start, inputs, last = light.values.clone(), torch.linspace(-1, 1, 10).view(5, 2), 0
    for _ in range(10):
        light.step((networks.forward(ours, inputs, "sigmoid") - 5).square().mean(), 0.1)
        before = torch.nn.utils.parameters_to_vector(theirs).detach()
        plain.zero_grad()
        (networks.forward(theirs, inputs, "sigmoid") - 5).square().mean().backward()
        plain.step()
        update = before - torch.nn.utils.parameters_to_vector(theirs).detach()
        if optimistic:
            torch.nn.utils.vector_to_parameters(before - 2 * update + last, theirs)
        last = update
    assert (light.values - start).abs().max() > 0.5
    torch.testing.assert_close(light.values, torch.nn.utils.parameters_to_vector(theirs), atol=1e-4, rtol=0)


def test_training_ends_at_the_best_validation_score():
    value = torch.zeros(1)
    networks.minimise(
        lambda: (value - 5).square().sum(), [value], 1000, 0.01, lambda: (value - 2).abs().sum()
    )
    assert value.item() == pytest.approx(2, abs=0.1)


def test_energy_loss_raises_each_distance_to_beta():
    observed, first, second = torch.tensor([[[0.0, 0], [0, 0]], [[3, 4], [1, 0]], [[3, 0], [1, 0]]])
    expected = ((5**0.5 + 3**0.5 - 4**0.5) / 2 + (1 + 1 - 0) / 2) / 2
    assert energy_loss(observed, first, second, beta=0.5).item() == pytest.approx(expected, abs=1e-5)


def test_the_paper_s_network_has_four_blocks_and_survives_storage():
    network = block_network(3, 1, 4, 100, networks.generator(0, "test", "cpu"))
    assert [type(layer).__name__ for layer in network] == ["Linear", "ELU", "BatchNorm1d"] * 4 + ["Linear"]
    inputs = np.random.default_rng(0).normal(size=(1, 20, 3))
    network(networks.tensor(inputs[0], "cpu"))  # moves the running statistics off their start
    expected = network.eval()(networks.tensor(inputs[0], "cpu")).detach()
    np.testing.assert_allclose(generate(weights_of(network), inputs, 0, "cpu")[0], expected, atol=1e-6)
