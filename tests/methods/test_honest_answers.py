"""Answers carry the signs of their limits, and stored models nobody else's rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from linearmodels.iv import IV2SLS

from divcore import DIV, ExtrapolationWarning, InputError, NotIdentifiedWarning
from divcore.data.sample import make_sample
from divcore.diagnostics.checks import diagnose
from divcore.methods.dive import DIVE
from divcore.methods.two_stage import TwoStageLeastSquares

ROWS = 600
Z, HIDDEN, OWN, NOISE, W = np.random.default_rng(0).normal(size=(5, ROWS))
X = Z + HIDDEN + OWN
Y = 2 * X - 2 * HIDDEN + NOISE


def test_2sls_is_shown_with_its_set_however_weak_the_instrument(tmp_path):
    with pytest.warns(NotIdentifiedWarning):
        TwoStageLeastSquares().fit(Y, X, W).save(tmp_path / "model")
    model = TwoStageLeastSquares.load(tmp_path / "model")
    with pytest.warns(NotIdentifiedWarning, match="weak_instrument_sets"):
        assert model.ate(1, 0) == pytest.approx(IV2SLS(Y, np.ones(ROWS), X, W).fit().params.iloc[1])
    assert not model.identified
    assert model.weak_instrument_sets["upper"].max() == np.inf


def test_intervals_of_a_rare_outcome_are_possible_and_have_width():
    event = 1.0 * (np.quantile(Y, 0.985) < Y)
    for model in (DIV(replicates=5), TwoStageLeastSquares()):
        lower, upper = model.fit(event, X, Z).interval("mean", [-3, 0, 3])
        assert ((lower >= 0) & (lower < upper) & (upper <= 1)).all()


def test_a_quantile_of_a_count_has_width_in_python_and_in_tables():
    model = DIV(replicates=5).fit(np.random.default_rng(1).poisson(np.exp(0.1 * X)), X, Z)
    lower, upper = model.interval("quantile", [0, 1], [0.05, 0.5])
    assert (lower >= 0).all() and (upper - lower >= 1).all()
    table = model.summary(contrasts=[{"x0": 0, "x1": 1}], levels=[0.05, 0.5]).query("estimand == 'qte'")
    np.testing.assert_allclose([table.lower, table.upper], model.interval("qte", 1, 0, [0.05, 0.5]))
    lower, upper = model.interval("cdf", 0, [-1, 50])
    assert (lower[0, 0], upper[0, 0], lower[0, 1], upper[0, 1]) == (0, 0, pytest.approx(1 - 3 / ROWS), 1)


def test_extrapolation_is_flagged_where_the_report_flags_it(tmp_path):
    TwoStageLeastSquares().fit_sample(sample := make_sample(Y, X, Z)).save(tmp_path / "model")
    model, support = TwoStageLeastSquares.load(tmp_path / "model"), diagnose(sample)["support"].iloc[0]
    points = [support.lower - 0.01, support.lower, support.upper, support.upper + 0.01]
    assert model.extrapolates(points).tolist() == [True, False, False, True]
    with warnings.catch_warnings(action="error"):
        model.ate(1, 0)
        assert not model.summary().extrapolated.any()
    with pytest.warns(ExtrapolationWarning) as caught:
        model.ate(50, 0)
        assert model.summary(contrasts=[{"x0": 0, "x1": 50}]).extrapolated.all()
    assert [warning.filename for warning in caught] == [__file__] * 2
    shades = [shade.get_bbox() for shade in model.plot("curves").axes[0].patches]
    assert (shades[0].x1, shades[1].x0) == pytest.approx((support.lower, support.upper))


def test_a_saved_group_holds_its_own_rows_only(tmp_path):
    model = TwoStageLeastSquares().fit(Y + W, X, Z, pd.DataFrame({"w": W}), weights=1 + (OWN > 0))
    group = model.among({"w": {"min": 1}})
    group.save(tmp_path / "model")
    stored = (tmp_path / "model").read_bytes()
    assert [value.tobytes() in stored for value in W] == list(W >= 1)
    assert TwoStageLeastSquares.load(tmp_path / "model").mean(0) == pytest.approx(group.mean(0))
    assert len(model.population.rows) == ROWS


def test_dive_refuses_an_outcome_with_a_mass_point():
    with pytest.raises(InputError, match="smooth outcome"):
        DIVE().fit(np.maximum(Y, 0), X > 0, Z)
