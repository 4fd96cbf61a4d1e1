"""The model-free compliers' distributions, against Wald's ratio and a known law."""

import numpy as np
import pytest
from scipy.special import expit

from divcore.errors import InputError
from divcore.methods.complier_weights import ComplierWeights
from divcore.methods.two_stage import TwoStageLeastSquares


def test_without_covariates_it_is_walds_ratio(tmp_path):
    rng = np.random.default_rng(0)
    z, (v, e), weights = rng.integers(0, 2, 4000), rng.normal(size=(2, 4000)), rng.uniform(1, 3, 4000)
    x = 1.0 * (v - z > -0.5)
    y = x * (1 + v) + v + e
    design = {"weights": weights, "clusters": np.arange(4000) // 4}
    model, wald = ComplierWeights(replicates=300).fit(y, x, z, **design), TwoStageLeastSquares()
    assert model.ate(1, 0) == pytest.approx(wald.fit(y, x, z, **design).ate(1, 0))
    assert model.standard_error("ate", 1, 0) == pytest.approx(wald.standard_error("ate", 1, 0), rel=0.12)
    assert model.cdf(1, 1).item() == pytest.approx(wald.fit(x * (y <= 1), x, z, **design).ate(1, 0), abs=0.01)
    model.save(tmp_path / "model")
    assert ComplierWeights.load(tmp_path / "model").compliers(1, 0).share() == model.share()


def test_it_adjusts_for_covariates_that_drive_the_instrument():
    rng = np.random.default_rng(0)
    w, v, e = rng.normal(size=(3, 40_000))
    z = rng.random(40_000) < expit(np.abs(w) - 1)
    x, complies = 1.0 * (2 * z + v > 1), np.abs(v) < 1
    y0 = w**2 + v + e
    y1 = y0 + 1 + e
    model = ComplierWeights(replicates=0).fit(np.where(x, y1, y0), x, z, w)
    assert model.share() == pytest.approx(complies.mean(), abs=0.01)
    levels = [0.1, 0.5, 0.9]
    truth = [np.quantile(y[complies], levels) for y in (y0, y1)]
    np.testing.assert_allclose(model.quantile([0, 1], levels), truth, atol=0.1)
    with pytest.raises(InputError, match="no model of the covariates"):
        model.mean(1, 0.5)
