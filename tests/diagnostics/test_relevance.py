import numpy as np
import pytest

from benchmarks.identification import DESIGNS
from divcore.data.sample import make_sample
from divcore.diagnostics.relevance import instrument_relevance
from divcore.scenarios.small_sample import SmallSample
from divcore.scenarios.weak_instrument import WeakInstrument


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(("name", "target", "design"), DESIGNS, ids=[name for name, _, _ in DESIGNS])
def test_share_called_informative(name, target, design):
    share = np.mean([instrument_relevance(design(rng(seed))).identified for seed in range(100)])
    assert share >= 0.95 if target in ("at least 95%", "mostly") else share <= 0.1


def test_says_what_the_instrument_moves():
    for scenario, moves in [(WeakInstrument(alpha=0), "spread"), (SmallSample(), "mean")]:
        assert instrument_relevance(scenario.simulate(rng())).treatments[0].moves == moves


def test_every_treatment_must_be_moved():
    y, z, *x = rng().normal(size=(4, 500))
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
