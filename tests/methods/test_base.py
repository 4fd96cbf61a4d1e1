"""The shared interface, on a method whose answers are known exactly."""

import copy
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from scipy import stats

from divcore.errors import FitError, InputError
from divcore.methods.base import Method
from divcore.methods.div_reference import DIVReference
from divcore.methods.ols import OLS
from divcore.queries.functionals import even_levels
from divcore.study.registry import METHODS, load_class


class Known(Method):
    """Y = slope x + age + standard normal noise, whatever the data."""

    distributional = accepts_weights = True
    uses_instrument = False
    slope = 2.0

    def _fit(self, sample):
        pass

    def _state(self):
        return {}, {}

    def _restore(self, arrays, values):
        pass

    def _draws(self, x, w, draws):
        age = self._covariate_draws(w, draws)[..., :1]
        return self.slope * x.to_numpy()[:, None] + age + stats.norm.ppf(even_levels(draws, 1))[:, None]

    def _replicates(self):
        for slope in (1.0, 2.0, 3.0):
            replicate = copy.copy(self)
            replicate.slope = slope
            yield replicate


rng = np.random.default_rng(0)
Y, X, Z = rng.normal(size=(3, 100))
W = pd.DataFrame({"age": np.arange(100.0), "town": ["north", "south"] * 50, "owner": rng.choice([1, 2], 100)})
ROW = {"age": 5, "town": "north", "owner": 1}


@pytest.fixture(scope="module")
def model():
    return Known().fit(Y, X, Z, W)


def test_functionals_match_the_normal_law(model):
    x = np.linspace(0, 1, 250)  # more points than one chunk holds
    np.testing.assert_allclose(model.mean(x, ROW), 2 * x + 5, atol=1e-9)
    np.testing.assert_allclose(
        model.quantile(0, [0.1, 0.8], ROW)[0], stats.norm.ppf([0.1, 0.8], 5), atol=1e-3
    )
    np.testing.assert_allclose(model.cdf(0, [4, 7], ROW)[0], stats.norm.cdf([4, 7], 5), atol=1e-3)


def test_trimmed_mean_matches_scipy(model):
    skewed = model.among({"age": [0, 1, 2, 90]})
    expected = stats.trim_mean(skewed.sample(0, draws=model.query_draws)[0], 0.05)
    assert skewed.trimmed_mean(0)[0] == pytest.approx(expected)


def test_averages_follow_weights_groups_and_set_values(model):
    weights = np.where(W["age"] < 50, 3, 1)
    weighted = Known().fit(Y, X, Z, W, weights)
    assert weighted.mean(0)[0] == pytest.approx(np.average(W["age"], weights=weights), abs=0.01)
    assert weighted.among({"age": [0, 80]}).mean(0)[0] == pytest.approx(20)
    assert model.among({"town": "south", "age": {"min": 10, "max": 19}}).mean(0)[0] == pytest.approx(15)
    assert model.at({"age": 7}).mean(0)[0] == pytest.approx(7)
    assert model.mean(0)[0] == pytest.approx(49.5)


def test_intervals_come_from_the_spread_of_replicates(model):
    assert model.standard_error("ate", 3, 1) == pytest.approx(2)
    np.testing.assert_allclose(model.interval("ate", 3, 1, level=0.9), stats.t.interval(0.9, 2, 4, 2))
    lower, upper = model.interval("cdf", 1, [5, 9], ROW)
    assert (lower[0, 0], upper[0, 1]) == (0, 1)


def test_bootstrap_gives_the_query_in_each_replicate(model):
    np.testing.assert_allclose(model.bootstrap("ate", 3, 1), [2, 4, 6])
    np.testing.assert_allclose(model.bootstrap("mean", [0, 1], w=ROW), [[5, 6], [5, 7], [5, 8]], atol=1e-9)
    with pytest.raises(InputError, match="no bootstrap replicates"):
        OLS().fit(Y, X, Z).bootstrap("ate", 1, 0)


@pytest.mark.parametrize("name", METHODS)
def test_scikit_learn_clones_every_method(name):
    original = load_class(METHODS[name])(seed=1000)
    twin = pytest.importorskip("sklearn.base").clone(original)
    assert (type(twin), twin.seed, twin.settings) == (type(original), 1000, original.settings)


def test_set_params_checks_its_values_and_drops_the_fit():
    model = DIVReference(epochs=7)
    assert model.set_params(seed=3, width=5) is model
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        model.set_params(seed=4, epoch=3)
    assert model.get_params().items() >= {"seed": 3, "device": "cpu", "epochs": 7, "width": 5}.items()
    with pytest.raises(InputError, match="not been fitted"):
        OLS().fit(Y, X, Z).set_params(seed=1).mean(0)


def test_a_loaded_model_keeps_its_population(model, tmp_path):
    model.among({"town": "south"}).save(tmp_path / "model")
    loaded = Known.load(tmp_path / "model")
    owners = W[(W["town"] == "south") & (W["owner"] == 2)]
    assert loaded.among({"owner": True}).mean(0)[0] == pytest.approx(owners["age"].mean(), abs=0.02)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.quantile(0, [0.5, 90]), "between 0 and 1, not 90"),
        (lambda m: m.cdf(0, [np.nan]), "none of them missing"),
        (lambda m: m.sample(0, draws=0), "draws must be"),
        (lambda m: m.sample(np.zeros(1000), draws=10**6), "over the limit"),
        (lambda m: m.mean([0, 1], W.iloc[:3]), "2 and 3 rows"),
        (lambda m: m.mean(0, ROW | {"town": "east"}), "'town' has no level 'east'"),
        (lambda m: m.among({"age": {"min": 500}}), "No training row"),
        (lambda m: m.among({"town": {"min": "north"}}), "no order"),
        (lambda m: m.at({"height": 2}), "'height' is not a covariate"),
        (lambda m: m.standard_error("median", 0), "Unknown query"),
        (lambda m: Known().mean(0), "not been fitted"),
        (lambda m: Known(seed=-1), "seed"),
        (lambda m: Known(device="gpu"), "Unknown device"),
        (lambda m: DIVReference(epoch=3), "Did you mean 'epochs'"),
        (lambda m: DIVReference(epochs=0), "'epochs' must be positive"),
        (lambda m: DIVReference(beta=2), "between 0 and 2"),
        (lambda m: OLS().fit(Y, X, Z).mean(0, w=1), "without covariates"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_other_files_are_refused(model, tmp_path):
    model.save(tmp_path / "known")
    (tmp_path / "cut").write_bytes((tmp_path / "known").read_bytes()[:-10])
    save_file({"a": np.zeros(1)}, tmp_path / "foreign")
    save_file({"a": np.zeros(1)}, tmp_path / "newer", {"divcore": json.dumps({"format": 99})})
    expected = {"known": "a Known model", "cut": "damaged", "foreign": "not a divcore", "newer": "Upgrade"}
    for name, message in (expected | {"absent": "no model file"}).items():
        with pytest.raises(InputError, match=message):
            OLS.load(tmp_path / name)


def test_a_diverging_fit_fails_and_leaves_no_model():
    model = DIVReference(lr=1e30, epochs=20, width=4, noise=1)
    with pytest.raises(FitError):
        model.fit(Y, X + 2 * Z, Z)
    with pytest.raises(InputError, match="not been fitted"):
        model.mean(0)


def test_naming_the_methods_imports_nothing_heavy():
    code = (
        "import sys; from divcore.study.registry import METHODS, load_class;"
        "[load_class(target) for target in METHODS.values()];"
        "print([name for name in ('torch', 'scipy.stats', 'linearmodels', 'seaborn') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
