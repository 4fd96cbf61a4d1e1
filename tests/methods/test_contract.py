"""What every registered method promises, checked on small data with short training."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch

from divcore.data.sample import make_sample
from divcore.errors import InputError, NotIdentifiedWarning
from divcore.study.registry import METHODS, load_class

QUICK = {
    "div_reference": {"epochs": 5, "width": 8, "noise": 2},
    "hsic_x": {"steps": 20, "attempts": 2},
    "deep_gmm": {"steps": 20},
    "deep_iv": {"steps": 20},
    "dive": {"steps": 20, "attempts": 2},
    "engression": {"steps": 20},
    "ivqr": {"levels": (0.25, 0.5, 0.75)},
    "imbens_newey": {"levels": 10},
}
LEVELS = [0.1, 0.5, 0.9]

pytestmark = pytest.mark.parametrize("name", METHODS)


def build(name, seed=0):
    return load_class(METHODS[name])(seed=seed, **QUICK.get(name, {}))


def data_for(name, strength=2.0):
    """Arguments of `fit`: a dose and two covariates, or a binary treatment for a method that needs one."""
    rng = np.random.default_rng(0)
    z, h, e, noise, age = rng.normal(size=(5, 200))
    w = pd.DataFrame({"age": age, "town": rng.choice(["north", "south", "west"], 200)})
    x = strength * z + h + e
    method = build(name)
    if method.refusal(make_sample(noise, x, z, w).shape, method.settings):
        x, w = (x > 0).astype(float), None
    return {"y": x + age - h + noise, "x": pd.Series(x, name="dose"), "z": z, "w": w}


@functools.cache
def fitted(name):
    return build(name).fit(**data_for(name))


def test_name_is_the_registry_s(name):
    assert build(name).name == name


def test_shapes(name):
    model = fitted(name)
    means = model.mean([0, 1, 1])
    assert means.shape == (3,)
    assert np.isfinite(means).all()
    assert model.ate(1, 0).shape == ()
    np.testing.assert_allclose(model.ate([1, 0], 0), [means[1] - means[0], 0], atol=1e-5)
    assert model.standard_error("ate", 1, 0).shape == ()
    assert model.standard_error("mean", [0, 1]).shape == (2,)


def test_queries_come_from_one_distribution(name):
    model = fitted(name)
    if not model.distributional:
        with pytest.raises(InputError, match="estimates means"):
            model.quantile(1, LEVELS)
        return
    draws, quantiles = model.sample([0, 1], draws=4000), model.quantile([0, 1], LEVELS)
    assert draws.shape == (2, 4000)
    assert (np.diff(quantiles) >= 0).all()
    np.testing.assert_allclose(draws.mean(axis=1), model.mean([0, 1]), atol=0.15 * draws.std())
    np.testing.assert_allclose(model.cdf(1, quantiles[1])[0], LEVELS, atol=0.01)
    np.testing.assert_allclose((draws[1, :, None] <= quantiles[1]).mean(axis=0), LEVELS, atol=0.03)
    np.testing.assert_allclose(model.qte(1, 0, LEVELS), quantiles[1] - quantiles[0], atol=1e-5)


def test_one_row_answers_as_it_does_in_a_batch(name):
    model, w = fitted(name), data_for(name)["w"]
    batch, row = (None, None) if w is None else (w.iloc[:3], w.iloc[[2], ::-1])
    np.testing.assert_allclose(model.mean(1, row), model.mean([0, 0, 1], batch)[2:], atol=1e-5)


def test_refit_is_identical_and_leaves_global_state_alone(name):
    def global_state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return (
            torch.get_rng_state().tolist(),
            numpy_state[1].tolist(),
            numpy_state[2],
            torch.get_num_threads(),
        )

    before = global_state()
    means = build(name).fit(**data_for(name)).mean([0, 1])
    assert global_state() == before
    np.testing.assert_array_equal(means, fitted(name).mean([0, 1]))


def test_the_seed_matters_exactly_when_declared(name):
    other = build(name, seed=1).fit(**data_for(name))
    query = "sample" if other.distributional else "mean"
    assert np.array_equal(getattr(other, query)(1), getattr(fitted(name), query)(1)) != other.seeded


def test_results_follow_the_outcome_s_units(name):
    data = data_for(name)
    rescaled = build(name).fit(**data | {"y": 1024 * data["y"] + 1e6})
    np.testing.assert_allclose((rescaled.mean([0, 1]) - 1e6) / 1024, fitted(name).mean([0, 1]), atol=0.02)


def test_save_and_load(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model")
    assert (loaded.settings, loaded.history) == (model.settings, model.history)
    assert loaded.margins == model.margins
    np.testing.assert_array_equal(loaded.mean([0, 1]), model.mean([0, 1]))
    if model.distributional:
        np.testing.assert_array_equal(loaded.sample(1), model.sample(1))


def test_an_irrelevant_instrument_gives_no_number(name):
    model, data = build(name), data_for(name, strength=0)
    if not model.uses_instrument:
        assert np.isfinite(model.fit(**data).ate(1, 0))
        return
    with pytest.warns(NotIdentifiedWarning):
        model.fit(**data)
    with pytest.warns(NotIdentifiedWarning):
        blank = np.isnan([model.ate(1, 0), *model.interval("ate", 1, 0)])
    assert blank.all() != model.fits_unidentified


def test_weights_are_used_or_refused(name):
    data = data_for(name) | {"weights": np.arange(200) % 3 + 1}
    if build(name).accepts_weights:
        assert build(name).fit(**data).ate(1, 0) != fitted(name).ate(1, 0)
    else:
        with pytest.raises(InputError, match="weights"):
            build(name).fit(**data)
