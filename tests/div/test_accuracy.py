"""DIV against interventional laws known in closed form. Every design is confounded."""

import numpy as np
import pandas as pd
import pytest
from linearmodels.iv import IV2SLS, IVLIML
from scipy import stats

from divcore import DIV


def normals(count, rows, seed=0):
    return np.random.default_rng(seed).standard_normal((count, rows))


def test_linear_design_gives_the_normal_law():
    z, h, ex, ey = normals(4, 6000)
    x = z + h + ex
    model, law = DIV().fit(x - 3 * h + ey, x, z), stats.norm(1, 10**0.5)
    levels = [0.05, 0.5, 0.95]
    assert model.mean([1])[0] == pytest.approx(1, abs=0.2)
    assert model.quantile([1], levels)[0] == pytest.approx(law.ppf(levels), abs=0.35)
    assert model.cdf([1], [-2, 4])[0] == pytest.approx(law.cdf([-2, 4]), abs=0.03)
    assert stats.kstest(model.sample([1], draws=2000)[0], law.cdf).statistic < 0.035


@pytest.mark.parametrize(
    "curve", [lambda x: 2 * np.sin(2 * x), lambda x: 2 * np.abs(x), lambda x: 2.0 * (x > 0.5)]
)
def test_curves_steps_and_kinks(curve):
    z, h, ex, ey = normals(4, 3000)
    x, grid = z + h + ex, np.linspace(-2.4, 2.4, 20)
    model = DIV().fit(curve(x) - h + 0.5 * ey, x, z)
    assert np.mean((model.mean(grid) - curve(grid)) ** 2) < 0.02


def test_confounder_that_picks_a_mode():
    z, h, ex, ey = normals(4, 3000)
    x = z + h + ex
    model = DIV().fit(np.sin(x) + 2 * np.sign(h) + 0.4 * ey, x, z)
    assert model.cdf([0], [-2, -0.7, 0.7, 2])[0] == pytest.approx([0.25, 0.5, 0.5, 0.75], abs=0.05)


def test_instrument_that_moves_only_the_spread():
    rng = np.random.default_rng(0)
    z, (h, ex, ey) = rng.uniform(-3, 3, 3000), rng.uniform(-1, 1, (3, 3000))
    x = 0.5 * z * (3 * h + ex)
    assert DIV().fit(x - 3 * h + ey, x, z).ate(1, -1) == pytest.approx(2, abs=0.2)


def test_multiplicative_noise_keeps_its_untrimmed_mean():
    z, h, ex, ey = normals(4, 4000)
    x = z + h + ex
    model = DIV().fit(np.exp(0.3 * x + 0.5 * h + 0.7 * ey), x, z)
    assert model.mean([-1, 1]) == pytest.approx(np.exp(0.37 + np.array([-0.3, 0.3])), rel=0.08)
    assert model.sample([-5]).min() >= 0


def test_extreme_rows_count_in_the_mean_and_leave_the_effect_alone():
    z, h, ex, ey = normals(4, 3000)
    x = z + h + ex
    y = x - 2 * h + ey
    y[:6] += 5000
    x[6], z[7] = 1e4, -1e4
    model = DIV().fit(y, x, z)
    assert model.ate(1, 0) == pytest.approx(1, abs=0.15)
    assert model.mean([0])[0] == pytest.approx(10, rel=0.1)
    assert model.quantile([0], [0.5, 0.99])[0] == pytest.approx([0, 2.4 * 5**0.5], abs=0.7)


def test_binary_outcome():
    z, h, ex, ey = normals(4, 4000)
    x = z + h + ex
    model = DIV().fit(0.5 * x - h + ey > 0, x, z)
    assert set(np.unique(model.sample([0, 1]))) == {0, 1}
    assert model.mean([-1, 2]) == pytest.approx(stats.norm.cdf(np.array([-0.5, 1]) / 2**0.5), abs=0.04)


def test_zeros_under_a_binary_treatment():
    z, h, ex, ey = normals(4, 4000)
    x = (3 * (z > 0) - 1.5 + h + ex > 0) * 1.0
    model = DIV().fit(np.maximum(0, x + h + ey), x, z > 0)
    assert (model.sample([0, 1], draws=4096) == 0).mean(1) == pytest.approx([0.5, 0.24], abs=0.04)


@pytest.mark.parametrize("decimals", [0, 1])
def test_rounded_outcome_can_leave_the_observed_range(decimals):
    z, h, ex, ey = normals(4, 3000)
    x = 0.7 * z + h + 0.3 * ex
    y = (3 * x - 3 * h + 0.5 * ey).round(decimals)
    model = DIV().fit(y, x, z)
    assert model.quantile([-2, 2], [0.05, 0.95]).diagonal() == pytest.approx([-11, 11], abs=0.7)
    assert model.mean([-2, 2]) == pytest.approx([-6, 6], abs=0.4)


def test_counts():
    z, h, ex, ey = normals(4, 3000)
    x = z + h + ex
    model = DIV().fit(stats.poisson.ppf(stats.norm.cdf(ey), np.exp(1 + 0.2 * x + 0.4 * h)), x, z)
    draws = model.sample([0])
    assert (draws == draws.round()).all() and draws.min() == 0
    assert model.mean([-1, 1]) == pytest.approx(np.exp(1.08 + np.array([-0.2, 0.2])), rel=0.07)


@pytest.mark.parametrize("ordered", [True, False])
def test_treatment_with_three_levels(ordered):
    z1, z2, h, e1, e2, ey = normals(6, 2500)
    if ordered:
        codes = np.digitize(2 * z1 + h + e1, [-1, 1])
    else:
        codes = np.argmax([0 * h, 2 * z1 + h + e1, 2 * z2 - h + e2], axis=0)
    x = pd.Series(pd.Categorical.from_codes(codes, ["a", "b", "c"], ordered=ordered))
    model = DIV().fit(np.array([0, 2, 1])[codes] + 1.5 * h + ey, x, np.c_[z1, z2])
    assert model.mean(["a", "b", "c"]) == pytest.approx([0, 2, 1], abs=0.3)
    drawn, _ = model.simulate(np.c_[z1, z2], draws=4)
    assert np.bincount(drawn.astype(int).ravel()) / drawn.size == pytest.approx(
        np.bincount(codes) / len(codes), abs=0.03
    )


def test_treatment_with_many_zeros():
    z, h, ex, ey = normals(4, 3000)
    x = np.maximum(0, 1.5 * z + h + ex)
    assert DIV().fit(x - 2 * h + ey, x, z).ate(2, 0) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("whole", [False, True])
def test_a_skewed_treatment_is_not_identified_by_its_shape(whole):
    z, h, ex, ey = normals(4, 4000)
    confounder = np.exp(0.7 * h)
    x = 0.5 * z + 2 * confounder + 0.3 * ex
    x = x.round() if whole else x
    y = x - 2 * confounder + 0.3 * ey
    wald = np.cov(z, y)[0, 1] / np.cov(z, x)[0, 1]
    assert DIV().fit(y, x, z).ate(3, 1) / 2 == pytest.approx(wald, abs=0.15)


def test_covariates_that_bend_instrument_and_outcome_alike():
    w1, w2, ez, h, ex, ey = normals(6, 4000)
    z = w1**2 + ez
    x = z + h + ex
    model = DIV().fit((1 + 0.5 * w2) * x + w1**2 - 2 * h + ey, x, z, np.c_[w1, w2])
    assert model.ate(2, 1) == pytest.approx(1, abs=0.12)
    assert model.ate([2, 2], [1, 1], [[0, -1], [0, 1]]) == pytest.approx([0.5, 1.5], abs=0.15)


def test_many_weak_instruments_agree_with_liml_which_they_do_not_bias():
    rng = np.random.default_rng(1)
    judge, (h, ex, ey) = rng.integers(0, 100, 3000), normals(3, 3000, 2)
    x = rng.normal(0, 0.35, 100)[judge] + h + ex
    y = x - 3 * h + ey
    model = DIV().fit(y, x, pd.Series(judge).map("judge {}".format))
    liml = IVLIML(y, np.ones(3000), x, np.eye(100)[judge, 1:]).fit().params.iloc[1]
    assert model.ate(1, 0) == pytest.approx(liml, abs=0.2)


def test_two_outcomes_keep_their_dependence():
    z1, z2, h, e1, e2, f1, f2 = normals(7, 3000)
    x = np.c_[z1 + h + e1, z2 + h + e2]
    y = np.c_[x[:, 0] - x[:, 1] + 2 * h + f1, np.sin(x[:, 0]) - h + f2]
    model = DIV().fit(y, x, np.c_[z1, z2])
    assert model.mean([[1, 0]])[0] == pytest.approx([1, np.sin(1)], abs=0.2)
    assert np.corrcoef(model.sample([[1, 0]], draws=4096)[0].T)[0, 1] == pytest.approx(-2 / 10**0.5, abs=0.05)


def test_linear_setting_gives_a_plane_from_one_instrument():
    z, h, e1, e2, ey = normals(5, 4000)
    x = np.c_[(z > 0) * (2 * h - 0.5 * e1), np.log(2 * (z > 0) + h + e2 + 7)]
    model = DIV(linear=True).fit(x @ [1, 2] + 2 * h + ey, x, z > 0)
    means = model.mean([[0, 2], [1, 2], [2, 2]])
    assert np.diff(means, 2) == pytest.approx(0, abs=1e-9)
    assert means[1] - means[0] == pytest.approx(1, abs=0.15)


def test_weights_undo_selection_on_the_effect():
    z, h, ex, ey, group = normals(5, 4000)
    x, strong = z + h + ex, group > 0
    y = np.where(strong, 1.6, 1.0) * x - h + ey
    weighted = DIV().fit(y, x, z, w=strong, weights=np.where(strong, 1, 5))
    assert weighted.ate(1, 0) == pytest.approx(1.1, abs=0.08)


@pytest.mark.parametrize("clustered", [False, True])
def test_standard_error_is_close_to_that_of_2sls(clustered):
    clusters = np.arange(1000) // (10 if clustered else 1)
    z, h, ex, ey = (normals(4, 1000) + normals(4, 1000, 1)[:, clusters]) / 2**0.5
    x = z + h + ex
    y = x - 2 * h + ey
    model = DIV(replicates=60).fit(y, x, z, clusters=clusters if clustered else None)
    classical = IV2SLS(y, np.ones(1000), x, z).fit(cov_type="clustered", clusters=clusters).std_errors.iloc[1]
    assert 0.8 < model.standard_error("ate", 1, -1) / (2 * classical) < 1.8


@pytest.mark.parametrize("names", [["low", "middle", "high"], ["a", "b", "c"]])
def test_named_levels_of_one_hidden_scale(names):
    z, h, ex, ey = normals(4, 4000)
    dose = np.digitize(z + h + ex, [-1, 1])
    model = DIV().fit(dose + h + ey, np.array(names)[dose], z)
    assert model.ate(names[1:], names[0]) == pytest.approx([1, 2], abs=0.2)
    generated = model.simulate(z, draws=8)[0]
    levels = model.treatments.levels["x"]
    shares = [np.mean(generated == levels.index(name)) for name in names]
    assert shares == pytest.approx(np.bincount(dose) / 4000, abs=0.02)


def test_choice_among_three_rivals():
    z1, z2, h, e1, e2, ey = normals(6, 5000)
    choice = np.argmax([0 * h, z1 + h + e1, z2 + 0.5 * h + e2], axis=0)
    model = DIV().fit(choice + 1.5 * h + ey, np.array(["a", "b", "c"])[choice], np.c_[z1, z2])
    # Two standard errors of 2SLS.
    assert model.ate(["b", "c"], "a") == pytest.approx([1, 2], abs=0.26)
