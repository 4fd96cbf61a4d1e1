import numpy as np
import pytest

from benchmarks.identification import DESIGNS, SIX, coverage, line
from divcore.data.sample import make_sample
from divcore.diagnostics.checks import diagnose
from divcore.diagnostics.relevance import instrument_relevance
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.scenarios.small_sample import SmallSample
from divcore.scenarios.weak_instrument import WeakInstrument


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(("name", "target", "design"), DESIGNS, ids=[name for name, _, _ in DESIGNS])
def test_share_called_informative(name, target, design):
    irrelevant = target in ("at most 8%", "rarely")
    seeds = range(40 if irrelevant and "instruments" not in name else 10)
    share = np.mean([instrument_relevance(design(rng(seed))).identified for seed in seeds])
    assert share <= 0.15 if irrelevant else share >= (0.7 if target == "often" else 0.9)


@pytest.mark.parametrize("settings", [{}, {"covariates": 3}, {"sizes": (20,) * 30, "shared": 0.3}])
def test_a_significant_f_is_never_contradicted_without_a_reason(settings):
    for seed in range(30):
        sample = line(0.2, **settings)(rng(seed))
        checks = diagnose(sample)["diagnostics"].set_index("check")
        if checks.p_value["first-stage F"] < 0.05 and not instrument_relevance(sample).identified:
            assert "covariates" in settings and "not valid" in checks.meaning["first-stage F"]


def test_two_rare_instruments_in_a_few_states_are_informative():
    state, (hidden, noise) = np.arange(700) // 14, rng().normal(size=(2, 700))
    z = np.column_stack([(state < 9) & (np.arange(700) % 14 // 3 == period) for period in (1, 2)]) * 1.0
    x = z @ [-1.2, -0.8] + hidden
    sample = make_sample(x + hidden + noise, x, z, rng(1).normal(size=(700, 5)), clusters=state)
    assert instrument_relevance(sample).identified


def test_six_uneven_clusters_are_identified_and_their_intervals_cover():
    assert min(coverage("test", line(1, sizes=SIX, shared=0.2), 40)) >= 35
    assert TwoStageLeastSquares().fit_sample(line(1, sizes=SIX)(rng())).identified


def test_one_stray_instrument_value_is_named_and_the_effect_found():
    z, hidden, own, noise = rng().normal(size=(4, 200))
    x = z + hidden + own
    z[17] = 1e6
    with pytest.warns(UserWarning, match="is 1000000 in row 17"):
        sample = make_sample(2 * x - 2 * hidden + noise, x, z)
    assert TwoStageLeastSquares().fit_sample(sample).ate(1, 0) == pytest.approx(2, abs=0.4)
    assert "row 17" in diagnose(sample)["diagnostics"].set_index("check").meaning["extreme value"]


def test_a_small_group_with_a_large_instrument_is_left_alone():
    z, noise = rng().normal(size=(2, 1_000))
    z[:20] += 100
    assert not make_sample(noise, 1.0 * (z + 5 * noise > 5), z).capped


def test_says_what_the_instrument_moves():
    for scenario, moves in [(WeakInstrument(alpha=0), "spread"), (SmallSample(), "mean")]:
        assert instrument_relevance(scenario.simulate(rng())).treatments[0].moves == moves


def test_every_treatment_must_be_moved():
    y, z, *x = rng(1).normal(size=(4, 500))
    found = instrument_relevance(make_sample(y, np.column_stack([x[0] + z, x[1]]), z))
    assert [treatment.p_value < 0.05 for treatment in found.treatments] == [True, False]
    assert not found.identified


def test_categories_on_both_sides():
    z, y = rng().integers(0, 4, 600), rng().normal(size=600)
    x = np.where(z == 3, 2, rng(1).integers(0, 3, 600))
    letters = np.array(list("abcd"))
    assert instrument_relevance(make_sample(y, letters[x], letters[z])).identified
    assert not instrument_relevance(make_sample(y, letters[x], letters[z[::-1]])).identified


def test_weights_decide_whose_rows_count():
    y, z, noise = rng().normal(size=(3, 2_000))
    complies = np.arange(2_000) % 2
    x = complies * z + noise
    assert instrument_relevance(make_sample(y, x, z, weights=complies + 1e-4)).identified
    assert not instrument_relevance(make_sample(y, x, z, weights=1 - complies + 1e-4)).identified


def test_units_do_not_matter():
    y, x, z, w = rng().normal(size=(4, 300))
    x += 0.15 * z + w
    moved = instrument_relevance(make_sample(y, 1e6 * x, z + 1e6, 1e-6 * w))
    assert moved.p_value == pytest.approx(instrument_relevance(make_sample(y, x, z, w)).p_value, rel=1e-4)


def test_a_faint_instrument_is_found_in_many_rows():
    y, noise, z = rng().normal(size=(3, 200_000))
    assert instrument_relevance(make_sample(y, 0.01 * z + noise, z)).identified


def test_a_strong_effect_on_the_spread_does_not_hide_a_faint_one_on_the_mean():
    z, e = np.random.default_rng(1).normal(size=(2, 200_000))
    x = 0.015 * z + np.exp(0.3 * z) * e
    assert instrument_relevance(make_sample(x + e, x, z)).treatments[0].moves == "mean"


@pytest.mark.parametrize("strength", [0, 1])
def test_levels_of_one_row_fool_neither_the_test_nor_the_set(strength):
    informative, covered = 0, 0
    for seed in range(40):
        z, hidden, own, noise = rng(seed).normal(size=(4, 300))
        x = strength * z + hidden + own
        levels = ["p", "q", *np.where(z[2:] > 0, "high", "low")]
        sample = make_sample(2 * x - 2 * hidden + noise, x, levels)
        informative += instrument_relevance(sample).identified
        covered += len(diagnose(sample)["weak_instrument_sets"].query("lower <= 2 <= upper"))
    assert covered >= 35 and (informative == 40 if strength else informative <= 5)
