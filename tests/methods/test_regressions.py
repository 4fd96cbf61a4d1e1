"""OLS, 2SLS and the control functions, against textbook formulas and published values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linearmodels.datasets import card, mroz
from linearmodels.iv import IV2SLS
from scipy.interpolate import CubicSpline

from divcore.errors import InputError, NotIdentifiedWarning
from divcore.methods.control_linear import ControlLinear
from divcore.methods.control_spline import ControlSpline
from divcore.methods.ols import OLS
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.numerics.design import least_squares, with_intercept
from divcore.numerics.splines import spline_basis, spline_knots

rng = np.random.default_rng(1)
Z, H, W, E, NOISE = rng.normal(size=(5, 600))
X = Z + W + H + E
Y = X + 2 * W - 3 * H + NOISE * (1 + np.abs(Z))
CLUSTERS = np.arange(600) // 10
CARD_COVARIATES = [
    "exper",
    "expersq",
    "black",
    "smsa",
    "south",
    "smsa66",
    *(f"reg66{i}" for i in range(1, 10)),
]


@pytest.mark.filterwarnings("ignore:Left out redundant")
@pytest.mark.parametrize(
    ("data", "instruments", "covariates", "two_stage", "ordinary"),
    [
        (card, ["nearc4"], CARD_COVARIATES, 0.1315, 0.0747),
        (mroz, ["motheduc", "fatheduc"], ["exper", "expersq"], 0.0614, 0.1075),
    ],
)
def test_returns_to_schooling(data, instruments, covariates, two_stage, ordinary):
    rows = data.load().dropna(subset="lwage")
    for method, slope in ((TwoStageLeastSquares, two_stage), (ControlLinear, two_stage), (OLS, ordinary)):
        model = method().fit(rows["lwage"], rows["educ"], rows[instruments], rows[covariates])
        assert model.ate(13, 12) == pytest.approx(slope, abs=5e-5)


@pytest.mark.parametrize("clusters", [None, CLUSTERS])
def test_ols_errors_match_statsmodels(clusters):
    options = (
        {"cov_type": "HC1"} if clusters is None else {"cov_type": "cluster", "cov_kwds": {"groups": clusters}}
    )
    expected = sm.OLS(Y, with_intercept(X, W)).fit(**options)
    model = OLS().fit(Y, X, Z, W, clusters=clusters)
    assert model.standard_error("ate", 2, 0) == pytest.approx(2 * expected.bse[1])
    assert model.standard_error("mean", 2, w=1) == pytest.approx(expected.get_prediction([1, 2, 1]).se_mean)
    assert model.mean(2) == pytest.approx(expected.predict([1, 2, W.mean()]))


def test_few_clusters_give_students_interval_in_python_and_in_tables():
    states = np.arange(600) % 6
    expected = sm.OLS(Y, with_intercept(X, W)).fit(
        cov_type="cluster", cov_kwds={"groups": states}, use_t=True
    )
    model = OLS().fit(Y, X, Z, W, clusters=states)
    table = model.summary(contrasts=[{"x0": 0, "x1": 1}])
    assert np.ravel(model.interval("ate", 1, 0)) == pytest.approx(expected.conf_int()[1])
    assert table[["lower", "upper"]].to_numpy()[0] == pytest.approx(expected.conf_int()[1])


@pytest.mark.parametrize("clusters", [None, CLUSTERS])
def test_weighted_two_stage_with_spare_instruments_matches_linearmodels(clusters):
    x, z, weights = np.c_[X, Z**2 + H], np.c_[Z, Z**2, E], np.exp(W)
    options = {"cov_type": "robust"} if clusters is None else {"cov_type": "clustered", "clusters": clusters}
    expected = IV2SLS(Y, with_intercept(W), x, z, weights=weights).fit(debiased=True, **options)
    model = TwoStageLeastSquares().fit(Y, x, z, W, weights, clusters)
    assert model.ate(np.eye(2), [0, 0]) == pytest.approx(expected.params.iloc[2:])
    assert model.standard_error("ate", np.eye(2), [0, 0]) == pytest.approx(expected.std_errors.iloc[2:])


@pytest.mark.parametrize("condition", [{"max": 0.3}, [0.1, 0.3]])
def test_a_group_matches_single_precision_values(condition):
    share = np.resize(np.float32([0.1, 0.3, 0.7]), 600)
    model = OLS().fit(Y, X, Z, share)
    assert model.among({"w": condition}).mean(0) == pytest.approx(model.mean(0, w=0.2))


def test_two_stage_error_is_the_sandwich():
    regressors, instruments = with_intercept(X, W), with_intercept(Z, W)
    influence = np.linalg.solve(instruments.T @ regressors, instruments.T)
    residuals = Y - regressors @ influence @ Y
    expected = np.sqrt(influence[1] ** 2 @ residuals**2 * 600 / 597)
    assert TwoStageLeastSquares().fit(Y, X, Z, W).standard_error("ate", 1, 0) == pytest.approx(expected)


@pytest.mark.parametrize("method", [OLS, TwoStageLeastSquares, ControlLinear])
def test_integer_weights_act_as_repeated_rows(method):
    weights = np.arange(600) % 4 + 1
    repeated = method().fit(*(np.repeat(column, weights) for column in (Y, X, Z, W)))
    np.testing.assert_allclose(method().fit(Y, X, Z, W, weights).mean([0, 1]), repeated.mean([0, 1]))


@pytest.mark.parametrize("method", [TwoStageLeastSquares, ControlSpline])
def test_several_outcomes_and_a_large_offset(method):
    both = method().fit(np.column_stack([Y, W * X]), X + 1e9, Z)
    expected = [method().fit(y, X, Z).ate(1, 0) for y in (Y, W * X)]
    np.testing.assert_allclose(both.ate(1e9 + 1, 1e9), expected, atol=1e-5)


@pytest.mark.parametrize("method", [OLS, TwoStageLeastSquares])
def test_categories_that_share_a_dummy(method):
    town = np.resize(["a", "b", "c", "abroad"], 600)
    job = np.where(town == "abroad", "unknown", np.resize(["farm", "shop", "mill"], 600))
    w = pd.DataFrame({"town": town, "job": job})
    model = method().fit(Y, X, Z, w)
    expected = method().fit(Y, X, Z, pd.get_dummies(w, drop_first=True).drop(columns="job_unknown"))
    np.testing.assert_allclose(model.interval("mean", [0, 1]), expected.interval("mean", [0, 1]))


def test_two_treatments_need_two_instruments():
    with pytest.raises(InputError, match="as many instrument columns"):
        TwoStageLeastSquares().fit(Y, np.column_stack([X, W]), Z)


def test_an_instrument_that_moves_only_the_spread_is_no_use_to_a_regression(tmp_path):
    z = np.tile([0.0, 1.0], 300)
    x = (1 + 3 * z) * (H - pd.Series(H).groupby(z).transform("mean"))
    with pytest.warns(NotIdentifiedWarning):
        assert np.isnan(TwoStageLeastSquares().fit(Y, x, z).ate(1, 0))
    ControlLinear().fit(Y, x, z).save(tmp_path / "model")
    with pytest.warns(NotIdentifiedWarning):
        ControlLinear.load(tmp_path / "model").mean(0)


@pytest.mark.parametrize("seed", range(3))
def test_spline_basis_spans_scipy_s_natural_splines(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(50, 1))
    knots = spline_knots(x, 5)
    spline = CubicSpline(knots[:, 0], rng.normal(size=6), bc_type="natural")
    coefficients = least_squares(with_intercept(spline_basis(x, knots)), spline(x))
    new = np.array([[0.1], [x.max() + 3]])
    expected = [[spline(0.1)], [spline(x.max()) + 3 * spline(x.max(), 1)]]
    np.testing.assert_allclose(with_intercept(spline_basis(new, knots)) @ coefficients, expected, atol=1e-7)


def test_a_spline_in_the_residual_keeps_the_level():
    z, v, noise = np.random.default_rng(0).normal(size=(3, 20_000))
    model = ControlSpline(residual_degrees=5).fit(z + v + v**2 + 0.1 * noise, z + v, z)
    np.testing.assert_allclose(model.mean([-1, 1]), [0, 2], atol=0.05)


@pytest.mark.parametrize("size", [1, 10])
def test_the_error_of_a_mean_counts_that_of_the_covariates(size):
    rng, clusters = np.random.default_rng(0), np.arange(1000) // size
    (x, z, e), w = rng.normal(size=(3, 1000)), rng.normal(size=1000)[clusters]
    model = OLS().fit(x + 5 * w + e, x, z, w, clusters=clusters if size > 1 else None)
    expected = np.sqrt((25 * size * w.var() + 1) / 1000)
    assert model.standard_error("mean", 0) == pytest.approx(expected, rel=0.03)
    assert model.at({"w": 0}).standard_error("mean", 0) == pytest.approx(np.sqrt(1 / 1000), rel=0.2)
