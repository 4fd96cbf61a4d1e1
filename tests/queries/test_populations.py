"""Populations and shifts against closed forms, first on known equations and then on DIV's fits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, truncnorm

from divcore import DIV
from divcore.errors import ExtrapolationWarning, InputError
from divcore.methods.two_stage import TwoStageLeastSquares


def close(value, tolerance=0.015):
    return pytest.approx(value, abs=tolerance)


def gain_of_the_treated(offered):
    """E[v | X = 1] where this share has z = 1."""
    return norm.pdf(0.5) / (offered * norm.cdf(0.5) + (1 - offered) * norm.cdf(-0.5))


def test_compliers_are_those_between_the_two_thresholds(roy):
    compliers = roy().compliers(1, 0)
    assert compliers.share() == close(norm.cdf(0.5) - norm.cdf(-0.5), 0.002)
    assert compliers.ate(1, 0) == close(1)
    assert compliers.statistic("variance", 1) == close(4 * truncnorm.var(-0.5, 0.5) + 0.25 + 1, 0.03)
    assert compliers.sample(1, draws=20_000).var() == close(compliers.statistic("variance", 1)[0], 0.06)


def test_the_treated_keep_the_instruments_that_go_with_their_covariates(roy):
    model = roy()
    assert model.treated(1).ate(1, 0) == close(1 + gain_of_the_treated(0.5))
    assert model.treated([0]).ate(1, 0) == close(1 - gain_of_the_treated(0.5))
    for old, offered in enumerate([0.25, 0.75]):
        assert model.treated(1).among({"old": old}).ate(1, 0) == close(1 + gain_of_the_treated(offered))
        assert model.treated(1).ate(1, 0, {"old": old}) == close(1 + gain_of_the_treated(offered))
    old = 0.75 * norm.cdf(0.5) + 0.25 * norm.cdf(-0.5)
    table = model.treated(1).describe()
    assert table[["estimate", "everyone"]].to_numpy() == close(np.array([[0.5, 1], [old, 0.5]]), 0.005)


def test_sampling_weights_count(roy):
    weights = np.tile([1, 1, 1, 3, 1, 3, 3, 3], 250)
    assert roy(weights=weights).treated(1).ate(1, 0) == close(1 + gain_of_the_treated(0.75))


def test_replicates_resample_the_rows_instruments(roy):
    spread = (norm.cdf(0.5) - 0.5) / np.sqrt(2000)
    assert roy().treated(1).standard_error("share") == pytest.approx(spread, rel=0.4)


def test_ranks_give_the_marginal_effect_and_chain(roy):
    model = roy()
    assert [model.at_rank(u).ate(1, 0) for u in (0.1, 0.8)] == close(1 + norm.ppf([0.1, 0.8]), 1e-6)
    assert model.at_rank(0.8).qte(1, 0, [0.2, 0.9]) == close(1 + norm.ppf(0.8), 1e-6)
    assert model.at_rank(0.5).treated(1).share() == close(0.5, 0.005)
    assert model.compliers(1, 0).treated(1).share() == close(norm.cdf(0.5) - 0.5, 0.005)
    with pytest.raises(InputError, match="population is empty"):
        model.at_rank(0.9).compliers(1, 0)


@pytest.mark.filterwarnings("ignore::divcore.errors.ExtrapolationWarning")
def test_a_shift_starts_from_each_units_own_treatment(roy):
    model = roy(binary=False)
    policy = model.shifted()
    assert policy.mean([0, 2]) == close([0.5 + 1 + 0.5, 4])
    # Those with z + v below 0 have a mean v of -(pdf(0) + pdf(1)) / (cdf(0) + cdf(-1)).
    low = -(norm.pdf(0) + norm.pdf(1)) / (0.5 + norm.cdf(-1))
    assert policy.treated({"max": 0}).ate(1, 0) == close(1 + low)
    (start, end), centres = next(iter(model.margins.informed.values())), np.array([1, 2])
    outside = (norm.cdf(start - centres) + norm.sf(end - centres)).mean()
    assert policy.beyond_reach([0, 1]) == close([0, outside], 0.005)
    with pytest.warns(ExtrapolationWarning, match="beyond the instrument's reach"):
        policy.mean(4)


def test_remembering_changes_no_answer(roy):
    model = roy()
    kept = model.remembering()
    for pick in (lambda m: m, lambda m: m.treated(1), lambda m: m.treated(1).among({"old": 1})):
        np.testing.assert_allclose(pick(kept).interval("mean", [1, 0]), pick(model).interval("mean", [1, 0]))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.compliers(2, 0), "no level 2"),
        (lambda m: m.compliers(1, 1), "moves nobody"),
        (lambda m: m.compliers({"offer": 1}, 0), "not an instrument"),
        (lambda m: m.compliers([0, 1], 0), "one z1"),
        (lambda m: m.treated(1).treated(0), "population is empty"),
        (lambda m: m.treated([]), "population is empty"),
        (lambda m: m.treated({"min": 2}), "population is empty"),
        (lambda m: m.treated({"above": 0}), "not a treatment"),
        (lambda m: m.at_rank(1), "between 0 and 1"),
        (lambda m: m.at_rank(np.nan), "between 0 and 1"),
        (lambda m: m.at_rank(0.2).at_rank(0.3), "two ranks"),
        (lambda m: m.shifted(), "only fixed levels"),
        (lambda m: m.beyond_reach(1), "about a shift"),
    ],
)
def test_bad_questions_name_their_cause(roy, ask, message):
    with pytest.raises(InputError, match=message):
        ask(roy())


def test_a_method_that_does_not_generate_says_so():
    z, v = np.random.default_rng(0).normal(size=(2, 200))
    with pytest.raises(InputError, match="does not generate"):
        TwoStageLeastSquares().fit(v, z + v + v**2, z).treated({"min": 0})


def test_div_finds_selection_on_gains_and_saves_a_population(tmp_path):
    rng = np.random.default_rng(0)
    z, (v, e) = rng.uniform(-2, 2, 3000), rng.normal(size=(2, 3000))
    x = 1.0 * (z + v > 0)
    y = x * (1 + v) + 0.5 * e
    model = DIV().fit(y, x, z)
    assert model.treated(1).ate(1, 0) == close(1 + v[x == 1].mean(), 0.15)
    assert model.treated(0).mean(0) == close(y[x == 0].mean(), 0.03)
    assert model.compliers(0, -1).ate(1, 0) == close(1 + truncnorm.mean(0, 1), 0.15)
    assert model.at_rank(0.2).ate(1, 0) == close(1 + norm.ppf(0.2), 0.2)
    with pytest.raises(InputError, match="never observed at 3"):
        model.compliers(3, 0)
    chained = model.compliers(1, -1).treated(1)
    chained.save(tmp_path / "model")
    np.testing.assert_array_equal(DIV.load(tmp_path / "model").qte(1, 0, 0.3), chained.qte(1, 0, 0.3))


def test_values_that_differ_only_by_chance_move_nobody():
    rng = np.random.default_rng(1)
    z, (v, e) = rng.choice(["a", "b", "c"], 900), rng.normal(size=(2, 900))
    x = 1.0 * (1.5 * (z == "c") + v > 0.5)
    model = DIV().fit(x + v + e, x, pd.DataFrame({"arm": z, "noise": rng.normal(size=900)}))
    assert model.compliers({"arm": "c"}, {"arm": "a"}).share() == close(norm.cdf(1) - norm.cdf(-0.5), 0.08)
    for name, z1, z0 in [("arm", "b", "a"), ("noise", 1, -1)]:
        with pytest.raises(InputError, match="moves nobody"):
            model.compliers({name: z1}, {name: z0})


@pytest.mark.filterwarnings("ignore::divcore.errors.ExtrapolationWarning")
def test_a_shift_composes_with_fixed_effects_and_a_transformed_treatment():
    rng = np.random.default_rng(0)
    firm, (own, v, e) = np.arange(900) // 6, rng.normal(size=(3, 900))
    level = rng.normal(size=150)[firm]
    x = np.exp(1 + 0.3 * (own + level + v))
    data = pd.DataFrame({"y": 3 * np.log(x) + level + v / 2 + e / 3, "x": x, "z": own + level, "firm": firm})
    model = DIV().fit_formula("y ~ 1 | firm | log(x) ~ z", data)
    assert model.shifted().mean(0) == close(data["y"].mean(), 0.05)
    assert model.shifted().ate(1, 0) == pytest.approx(3 * np.log(1 + 1 / x).mean(), rel=0.12)
    assert model.treated({"min": 3}).share() == close((x >= 3).mean(), 0.03)
    with pytest.raises(InputError, match="formula is not defined"):
        model.shifted().mean(-5)


def test_a_model_of_the_first_format_answers_what_it_can():
    model = DIV.load(Path(__file__).parents[1] / "fixtures/format-1/models/modes.safetensors")
    ranks = (np.arange(20) + 0.5) / 20
    assert np.mean([model.at_rank(u).mean(0) for u in ranks]) == close(model.mean(0)[0], 0.1)
    with pytest.raises(InputError, match="earlier release"):
        model.shifted()
