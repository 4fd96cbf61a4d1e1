"""DIV on prepared samples. Bias and coverage over many data sets are in benchmarks/panels.py."""

import numpy as np
import pandas as pd
import pytest

from divcore import DIV
from divcore.data.sample import make_sample
from divcore.data.terms import formula_sample
from divcore.diagnostics.generated import generated_checks
from divcore.div.preparation.instrument_index import FirstStage
from divcore.div.preparation.prepared import prepare
from divcore.errors import InputError
from divcore.methods.two_stage import TwoStageLeastSquares

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def two_stage(sample):
    return TwoStageLeastSquares().fit_sample(sample).coefficients().iloc[0]


def test_the_derived_covariates_give_the_within_estimator(panel):
    sample = formula_sample("y ~ age + g | firm + year | x ~ z", panel, weights="weight")
    prepared, _ = prepare(sample)
    assert two_stage(prepared).estimate == pytest.approx(two_stage(sample).estimate, rel=1e-8)
    assert not prepared.fixed_effects and (prepared.clusters == sample.fixed_effects["firm"]).all()
    assert prepare(prepared)[0] is prepared


def test_a_short_panel_with_a_skewed_instrument(tmp_path):
    rng = np.random.default_rng(0)
    unit = np.arange(2400) // 4
    level, (hidden, noise, age) = rng.gamma(2, 0.7, 600)[unit], rng.normal(size=(3, 2400))
    data = pd.DataFrame({"unit": unit, "age": age, "z": level + rng.exponential(size=2400)})
    data["x"] = np.exp(data["z"] + level + hidden)
    untreated = 2 * level + 0.8 * hidden + 0.6 * noise + age**2
    data["y"] = np.log(data["x"]) + untreated
    DIV(replicates=3).fit_formula("y ~ age + I(age**2) | unit | log(x) ~ z", data).save(tmp_path / "model")
    model = DIV.load(tmp_path / "model")
    assert model.ate(np.exp(4), np.exp(3)) == pytest.approx(1, abs=0.07)
    assert 0 < model.standard_error("ate", np.exp(4), np.exp(3)) < 0.15
    assert model.sample(30, draws=20_000).std() == pytest.approx(untreated.std(), rel=0.1)
    assert model.at({"age": 2}).mean(30) - model.at({"age": 0}).mean(30) == pytest.approx(4, abs=0.3)
    given = model.quantile(30, [0.1, 0.9], {"age": 2})
    assert given == pytest.approx(model.at({"age": 2}).quantile(30, [0.1, 0.9]), abs=0.15)
    with pytest.raises(InputError, match="cannot be generated with fixed effects"):
        model.simulate(1.0)
    checks = generated_checks(model, formula_sample("y ~ age + I(age**2) | unit | log(x) ~ z", data))
    assert checks.set_index("check").loc["2SLS on generated rows", "status"] == "ok"


def test_thin_categories_become_fixed_effects(panel):
    w = panel[["age"]].assign(firm=panel["firm"].astype("category"))
    model = DIV(linear=True).fit(panel["x"] + panel["firm"] / 100 + panel["z2"], panel["x"], panel["z"], w)
    assert model.covariates.absorbed == ("firm",) and model.ate(16, 15) == pytest.approx(1, abs=0.15)
    assert np.isfinite(model.among({"firm": [1, 2, 3]}).at({"age": 2}).mean(15)).all()
    for query in (lambda: model.at({"firm": 1}), lambda: model.mean(15, w.head())):
        with pytest.raises(InputError, match="fitted as a fixed effect"):
            query()


@pytest.mark.parametrize("size", [1, 5])
def test_the_index_is_what_the_other_clusters_predict(size):
    rng = np.random.default_rng(0)
    z, clusters = rng.normal(size=(200, 12)), np.arange(200) // size
    x = z.sum(axis=1) / 5 + rng.normal(size=200)
    first = FirstStage(make_sample(x + rng.normal(size=200), x, z))
    z, x, others = z - z.mean(axis=0), x - x.mean(), clusters != 3
    index = z @ first.slopes() - first.own_parts(clusters if size > 1 else None)
    assert index[~others, 0] == pytest.approx(z[~others] @ np.linalg.lstsq(z[others], x[others])[0])


def test_many_instruments_do_not_pull_toward_ols():
    rng = np.random.default_rng(0)
    z, (hidden, noise) = rng.normal(size=(2000, 100)), rng.normal(size=(2, 2000))
    x = z.sum(axis=1) * 0.03 + hidden
    model = DIV(linear=True).fit(y := x + hidden + 0.3 * noise, x, z)
    assert abs(model.ate(1, 0) - 1) < (TwoStageLeastSquares().fit(y, x, z).ate(1, 0) - 1) / 2
    assert model.simulate(z[:2], draws=5)[0].shape == (2, 5, 1)


def test_two_way_clusters_widen_as_they_do_for_2sls():
    rng = np.random.default_rng(0)
    ways = np.indices((40, 30)).reshape(2, -1).T
    z, noise = (rng.normal(size=(40, 2))[ways, [0, 1]].sum(axis=1) + rng.normal(size=1200) for _ in "zn")
    sample = make_sample(z + 2 * noise, z + noise, z, clusters=ways)
    prepared, adjustments = prepare(sample)
    assert adjustments.widening[0] > 1.1
    assert two_stage(prepared).std_error * adjustments.widening[0] == pytest.approx(
        two_stage(sample).std_error, rel=0.01
    )


@pytest.mark.parametrize(("terms", "scale"), [("log(x) + log(x):g", np.log), ("x:g + I(x**2)", np.positive)])
def test_a_treatment_is_fitted_as_its_only_form(panel, terms, scale):
    prepared, _ = prepare(formula_sample(f"y ~ g | {terms} ~ z * z2 + z:g", panel))
    assert prepared.x["x"].to_numpy() == pytest.approx(scale(panel["x"]))


def test_the_first_stage_cannot_read_a_rows_treatment_off_the_index():
    rng = np.random.default_rng(0)
    judge, (v, e) = rng.integers(0, 12, 500), rng.normal(size=(2, 500))
    x = 1 * (judge / 6 + v > 1)
    model = DIV().fit(x + v + e, x, pd.Categorical(judge))
    generated = model.simulate(np.arange(12))[0].mean(axis=(1, 2))
    assert generated == pytest.approx(np.bincount(judge, x) / np.bincount(judge), abs=0.1)
