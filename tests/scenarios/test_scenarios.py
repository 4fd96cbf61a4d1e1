"""What every registered simulator must do, and the designs against their closed forms."""

import itertools
import typing
from dataclasses import fields

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import integrate, stats

from divcore.errors import InputError
from divcore.scenarios.base import Scenario
from divcore.study.registry import SCENARIOS, load_class


def build(name, **settings):
    return load_class(SCENARIOS[name])(**settings)


def every_design():
    for name, target in SCENARIOS.items():
        choices = {f.name: typing.get_args(f.type) for f in fields(load_class(target).Settings)}
        choices = {key: values for key, values in choices.items() if values}
        for values in itertools.product(*choices.values()):
            settings = dict(zip(choices, values, strict=True))
            yield pytest.param(build(name, n=500, **settings), id="-".join(map(str, [name, *values])))


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("scenario", list(every_design()))
def test_contract(scenario):
    sample = scenario.simulate(rng())
    assert sample.shape == scenario.shape
    assert_frame_equal(sample.y, scenario.simulate(rng()).y)
    assert not sample.y.equals(scenario.simulate(rng(1)).y)

    x = sample.x[:4]
    for w in (None, sample.w[:4]):
        draws = scenario.intervene(x, 20_000, rng(), w)
        assert draws.shape == (4, 20_000, sample.y.shape[1])
        error = np.abs(draws.mean(axis=1) - scenario.true_mean(x, w))
        assert (error < 4.5 * draws.std(axis=1) / np.sqrt(20_000) + 1e-3).all()
    np.testing.assert_array_equal(scenario.intervene(x[2:3], 9, rng())[0], scenario.intervene(x, 9, rng())[2])


def test_integrated_means_match_quadrature():
    def weak(x):
        return integrate.dblquad(lambda h, e: np.logaddexp(0, 2 * x - 3 * h + e) / 8, -1, 1, -1, 1)[0]

    def illustration(x):
        return stats.norm.expect(lambda t: np.logaddexp(0, t) / 2, loc=2 * x, scale=np.sqrt(20))

    def log(x):
        return (2 * x + 5.5) / 5 if x <= 1 else stats.ncx2.expect(np.log, args=(2, 4 * x * x))

    points = [-1, 0.5, 1.1, 3]
    for scenario, exact in [
        (build("weak_instrument"), weak),
        (build("illustration"), illustration),
        (build("mean_design", outcome="log"), log),
    ]:
        np.testing.assert_allclose(scenario.true_mean(points)[:, 0], list(map(exact, points)), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "ols"), [("small_sample", 1 / 3), ("clustered", 1 / 3), ("many_covariates", 1 - 2.25 / 3)]
)
def test_confounding_biases_ols_as_the_equations_say(name, ols):
    sample = build(name, n=40_000).simulate(rng())
    y, x, z = (frame.iloc[:, 0] for frame in (sample.y, sample.x, sample.z))
    assert y.cov(x) / x.var() == pytest.approx(ols, abs=0.04)
    assert y.cov(z) / x.cov(z) == pytest.approx(1, abs=0.08)


def test_noise_laws():
    logistic = build("quantile_effects", scenario=1).intervene([1], 5_000, rng())[0, :, 0]
    assert (
        stats.kstest(logistic[logistic > 10], stats.truncate(stats.Logistic() * 6 + 26, lb=10).cdf).pvalue
        > 0.01
    )
    heavy = build("heavy_tails").intervene([0], 100_000, rng())[0, :, 0]
    assert np.mean(np.abs(heavy) > 15) == pytest.approx(2 * stats.t.sf(15, 2.5), rel=0.35)
    both = build("two_by_two").intervene([[0, 0]], 50_000, rng())[0]
    assert np.corrcoef(both.T)[0, 1] == pytest.approx(-2 / np.sqrt(10), abs=0.01)


def test_half_the_variance_is_shared_within_a_cluster():
    sample = build("clustered", n=20_000, cluster_size=2).simulate(rng())
    assert np.corrcoef(sample.z["Z"].to_numpy().reshape(-1, 2).T)[0, 1] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("file", "scenario"),
    [
        ("sec3.3/train_Zcont_g_softplus_f_softplus", build("illustration")),
        ("sec5.1/train_Zbin_g_lin_f_log_case", build("mean_design", outcome="log", instrument="binary")),
        ("sec5.1/train_Zcont_g_lin_f_sin_lin", build("mean_design", outcome="sine")),
        ("sec5.3/train_Zbin_g_mult_g_log_f_lin10000", build("two_treatments")),
        ("sec5.4/train_Zcont_g_fct_f_softplusalpha1", build("weak_instrument", alpha=1)),
    ],
)
def test_rows_are_distributed_like_the_authors(public_data, file, scenario):
    theirs = np.genfromtxt(public_data / "div-paper" / f"{file}.csv", delimiter=",", names=True)
    sample = scenario.simulate(rng())
    for frame in (sample.y, sample.x, sample.z):
        for name in frame:
            assert stats.ks_2samp(frame[name], theirs[name], method="asymp").pvalue > 1e-3


def test_two_equations_make_a_simulator():
    class Kink(Scenario):
        def treatment(self, z, w, h, e):
            return z + h + e

        def outcome(self, x, w, h, e):
            return np.abs(x) + h * h + e

    np.testing.assert_allclose(Kink().true_mean([-2, 3])[:, 0], [3, 4], atol=1e-3)
    with pytest.raises(InputError, match="n is 3"):
        Kink(n=3)
