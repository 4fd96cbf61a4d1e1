import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divcore.data import margins


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.integers(1, 5)), min_size=1, max_size=30), st.floats(0, 1))
def test_whole_number_weights_give_the_quantiles_of_repeated_rows(rows, level):
    values, weights = np.array(rows).T
    expected = np.quantile(np.repeat(values, weights.astype(int)), level)
    assert margins.quantiles(values, level, weights) == pytest.approx(expected, abs=1e-6)


def test_equal_weights_below_one_change_nothing():
    values = np.random.default_rng(0).normal(size=50)
    weighted = margins.quantiles(values, [0.25, 0.75], np.full(50, 0.02))
    assert weighted == pytest.approx(np.quantile(values, [0.25, 0.75]))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.arange(101.0), [(25, 75)]),
        ([0.0, 1.0, 0.0, 0.0, 0.0, 0.0], [(0, 1)]),
        ([2.0, 1.0, 2.0], [(1, 2)]),
        ([0.0] * 20 + [1.0, 3.0, 8.0], [(0, 3)]),
        ([9.0] * 20 + [1.0, 3.0, 8.0], [(3, 9)]),
        (pd.Categorical(list("abcabc")), [("a", "b"), ("a", "c")]),
        (pd.Categorical(list("zzyyyxxww"), list("zyxw"), ordered=True), [("y", "x")]),
    ],
)
def test_default_contrasts(column, expected):
    assert margins.default_contrasts(pd.Series(column), None) == expected


def test_a_mostly_zero_dose_is_compared_with_its_weighted_median():
    doses, weights = pd.Series([0.0, 1.0, 3.0, 8.0]), np.array([90.0, 1, 1, 5])
    assert margins.default_contrasts(doses, weights) == [(0, 8)]


def test_outcome_grid_knows_discrete_and_non_negative_outcomes():
    rng = np.random.default_rng(0)
    values, discrete = margins.outcome_grid(pd.Series(rng.integers(0, 2, 100).astype(float)))
    assert discrete and list(values) == [0, 1]
    mostly_zero = np.where(rng.random(1000) < 0.9, 0, rng.exponential(size=1000))
    values, discrete = margins.outcome_grid(pd.Series(mostly_zero))
    assert not discrete and values[0] == 0 and values[-1] > np.quantile(mostly_zero, 0.98)
