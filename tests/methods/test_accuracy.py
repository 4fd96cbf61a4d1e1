"""Each flexible baseline recovers a closed form that confounding hides from least squares."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from divcore.data.shape import Shape
from divcore.methods.deep_gmm import DeepGMM
from divcore.methods.deep_iv import DeepIV
from divcore.methods.div_reference import DIVReference
from divcore.methods.dive import DIVE
from divcore.methods.engression import Engression
from divcore.methods.hsic_x import HSICX
from divcore.methods.imbens_newey import ImbensNewey
from divcore.methods.ivqr import IVQR

LEVELS = np.array([0.25, 0.5, 0.75])
GRID = np.array([-1.0, 0.0, 1.0])


def confounded(rows):
    """Y under do(X = x) is N(x, 10), while E[Y | X] is 0."""
    z, h, e_x, e_y = np.random.default_rng(0).normal(size=(4, rows))
    return z + h + e_x - 3 * h + e_y, z + h + e_x, z


def test_imbens_newey_gives_the_closed_form():
    model = ImbensNewey().fit(*confounded(10_000))
    np.testing.assert_allclose(model.mean(GRID), GRID, atol=0.1)
    levels = [0.05, 0.5, 0.95]
    np.testing.assert_allclose(
        model.quantile(GRID, levels), stats.norm.ppf(levels, GRID[:, None], 10**0.5), atol=0.2
    )


@pytest.mark.parametrize("method", [HSICX, DeepGMM, DeepIV])
def test_mean_networks_find_a_kink(method):
    z, h, e_x, e_y = np.random.default_rng(0).normal(size=(4, 4000))
    x = 2 * z + h + 0.3 * e_x
    model = method().fit(np.abs(x) - 2 * h + 0.3 * e_y + 5, x, z)
    # Regression on X is off by 1.2 at the ends. All three methods round the kink itself.
    grid = np.array([-3, -1.5, 1.5, 3])
    np.testing.assert_allclose(model.mean(grid), np.abs(grid) + 5, atol=0.5)


def test_linear_hsic_x_separates_two_treatments_with_one_binary_instrument():
    rng = np.random.default_rng(0)
    z, (h, first, second, noise) = rng.integers(2, size=5000), rng.normal(size=(4, 5000))
    x = np.column_stack([z * (2 * h - 0.5 * first), 2 * z + h + second])
    model = HSICX(linear=True).fit(x @ [1, 2] + 2 * h + noise, x, z)
    np.testing.assert_allclose(model.ate(np.eye(2), [0, 0]), [1, 2], atol=0.15)


def test_engression_learns_the_observational_law():
    model = Engression().fit(*confounded(4000))
    np.testing.assert_allclose(
        model.quantile(GRID, LEVELS), [stats.norm.ppf(LEVELS, 0, 7**0.5)] * 3, atol=0.4
    )


@pytest.mark.parametrize("linear", [False, True])
def test_the_authors_recipe_removes_the_confounding(linear):
    model = DIVReference(width=16, noise=2, epochs=400, lr=0.01, linear=linear).fit(*confounded(1000))
    assert model.ate(1, -1) / 2 == pytest.approx(1, abs=0.3)
    assert model.sample(0).std() == pytest.approx(10**0.5, rel=0.2)
    assert (np.abs(np.diff(model.mean(3 * GRID), 2)) < 1e-4) == linear


@pytest.mark.parametrize("method", [IVQR(levels=tuple(LEVELS)), DIVE()], ids=lambda method: method.name)
def test_quantile_effects_that_grow_with_the_rank(method):
    z, h, e = np.random.default_rng(0).normal(size=(3, 3000))
    x = (2 * z + h + e > 0).astype(float)
    method.fit((1 + x) * h + 2 * x, x, z)
    np.testing.assert_allclose(method.qte(1, 0, LEVELS), 2 + stats.norm.ppf(LEVELS), atol=0.25)


def test_ivqr_matches_a_published_replication(public_data):
    """The values are those of FieldTien/DML-IVQR, whose grid has a step of 100."""
    rows = pd.read_csv(public_data / "pension401k.csv")
    covariates = [*(f"i{i}" for i in range(2, 8)), *(f"a{i}" for i in range(2, 6))]
    covariates += ["fsize", "hs", "smcol", "col", "marr", "twoearn", "db", "pira", "hown"]
    model = IVQR(levels=(0.1, 0.25, 0.5, 0.75, 0.9))
    model.fit(rows["net_tfa"], rows["p401"], rows["e401"], rows[covariates])
    np.testing.assert_allclose(model.slopes(), [3600, 3700, 5700, 13200, 20500], rtol=0.04)


@pytest.mark.parametrize(
    ("method", "shape", "reason"),
    [
        (DIVE, Shape(100), "one binary treatment"),
        (DIVE, Shape(100, treatments=("binary",), covariate_width=1), "covariates"),
        (DeepIV, Shape(100, treatments=("binary",)), "continuous treatments"),
        (ImbensNewey, Shape(100, treatments=("binary",)), "one continuous treatment"),
        (IVQR, Shape(100, outcomes=("binary",)), "continuous outcome"),
        (IVQR, Shape(10**6), "100,000 rows"),
        (HSICX, Shape(100, outcomes=("continuous", "continuous")), "one outcome"),
    ],
)
def test_refusals_give_their_reason(method, shape, reason):
    assert reason in method.refusal(shape, method.Settings())
