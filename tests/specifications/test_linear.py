"""Fixed effects, clusters, frequencies, LIML and UJIVE against other libraries and plain dummies."""

import numpy as np
import pandas as pd
import pytest

from divcore.data.absorption import Absorber
from divcore.data.sample import Sample, make_sample
from divcore.data.terms import formula_sample
from divcore.diagnostics.checks import diagnose
from divcore.errors import InputError
from divcore.methods.control_linear import ControlLinear
from divcore.methods.ivqr import IVQR
from divcore.methods.liml import LIML
from divcore.methods.ols import OLS
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.methods.ujive import UJIVE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:::pyfixest")


def slope(model):
    return model.coefficients().iloc[0][["estimate", "std_error"]].to_numpy(dtype=float)


@pytest.mark.parametrize(
    ("effects", "weights", "clusters"),
    [
        ("firm", None, []),
        ("firm + year", "weight", ["state"]),
        ("firm + year + trade", None, ["firm", "year"]),
        ("state^year", "weight", ["trade", "state"]),
        ("year", None, ["firm", "state"]),
    ],
)
def test_against_pyfixest(panel, effects, weights, clusters):
    pyfixest = pytest.importorskip("pyfixest")
    formula = f"y ~ age + I(age**2) + C(g) | {effects} | x ~ z + z2"
    errors = {"CRV1": "+".join(clusters)} if clusters else "hetero"
    for method, theirs in (
        (OLS, f"y ~ x + age + I(age**2) + C(g) | {effects}"),
        (TwoStageLeastSquares, formula),
    ):
        model = method().fit_formula(formula, panel, weights=weights, clusters=clusters)
        reference = pyfixest.feols(theirs, panel, vcov=errors, weights=weights)
        assert model.margins.rows == reference._N
        assert slope(model) == pytest.approx([reference.coef()["x"], reference.se()["x"]], rel=1e-6)
        assert model.standard_error("ate", 15, 14) == pytest.approx(reference.se()["x"], rel=1e-6)


def test_the_effective_f_against_pyfixest(panel):
    """Without covariates, which pyfixest does not take out of the instruments."""
    formula = "y ~ 1 | firm | x ~ z + z2"
    reference = pytest.importorskip("pyfixest").feols(formula, panel, vcov={"CRV1": "state"})
    reference.IV_Diag()
    checks = diagnose(formula_sample(formula, panel, clusters="state"))["diagnostics"].set_index("check")
    assert checks.loc["effective F", "statistic"] == pytest.approx(reference._eff_F, rel=1e-6)


def test_the_china_shock(public_data):
    data = pd.read_csv(public_data / "china_shock.csv")
    controls = " + ".join(["t2", *(name for name in data if name.startswith("l_"))])
    model = TwoStageLeastSquares().fit_formula(
        f"d_sh_empl + d_sh_empl_mfg ~ {controls} | division | shock ~ IV",
        data,
        weights="weights",
        clusters="statefip",
    )
    expected = [[-0.77423, 0.17866], [-0.59636, 0.10038]]
    assert model.coefficients()[["estimate", "std_error"]].to_numpy() == pytest.approx(
        np.array(expected), abs=1e-5
    )


def test_ujive_on_the_bail_judges(public_data):
    data = pd.read_csv(public_data / "bail.csv.gz")
    model = UJIVE().fit_formula("guilt ~ black + white | bailDate | jail3 ~ C(judge_pre)", data)
    assert slope(model) == pytest.approx([0.159, 0.071], abs=6e-4)


def test_liml_against_linearmodels(panel):
    from linearmodels.iv import IVLIML

    exogenous = pd.get_dummies(panel["year"], dtype=float).assign(age=panel["age"]).rename(columns=str)
    reference = IVLIML(panel["y"], exogenous, panel["x"], panel[["z", "z2"]], weights=panel["weight"])
    reference = reference.fit(debiased=True)
    estimate, error = slope(LIML().fit_formula("y ~ age | year | x ~ z + z2", panel, weights="weight"))
    assert estimate == pytest.approx(reference.params["x"], rel=1e-8)
    assert error == pytest.approx(reference.std_errors["x"], rel=0.01)


@pytest.mark.parametrize("method", [OLS, TwoStageLeastSquares, LIML, UJIVE])
def test_absorbing_gives_what_dummies_give(panel, method, tmp_path):
    absorbed = method().fit_formula(
        "y ~ age + g | state + year + trade | x ~ z + z2", panel, weights="weight"
    )
    absorbed.save(tmp_path / "model")
    absorbed = method.load(tmp_path / "model")
    formula = "y ~ age + g + C(state) + C(year) + C(trade) | x ~ z + z2"
    dummies = method().fit_formula(formula, panel, weights="weight")
    assert slope(absorbed) == pytest.approx(slope(dummies), rel=1e-7)
    for choose in (lambda m: m, lambda m: m.among({"g": "b"}), lambda m: m.at({"age": 2})):
        assert choose(absorbed).mean([14, 16]) == pytest.approx(choose(dummies).mean([14, 16]), rel=1e-7)
    assert absorbed.standard_error("mean", 15) == pytest.approx(dummies.standard_error("mean", 15), rel=0.05)
    assert absorbed.mean(15, {"age": 2, "g": "a"}) == pytest.approx(dummies.at({"age": 2, "g": "a"}).mean(15))


def test_a_chain_of_levels_is_absorbed_in_full():
    """Each worker links two neighbouring firms, where alternating projections all but stall."""
    worker = np.arange(3000) // 3
    firm = worker + (np.arange(3000) % 3 == 0)
    rng = np.random.default_rng(0)
    column = rng.normal(size=1000)[worker] + rng.normal(size=1001).cumsum()[firm]
    assert not Absorber([worker, firm], None).within(column[:, None]).any()


def test_frequencies_give_what_the_rows_give(panel, tmp_path):
    formula, rows = "y ~ age | firm | x ~ z", panel.loc[panel.index.repeat(panel["n"])]
    counted = formula_sample(formula, panel, frequencies="n", clusters=["state", "year"])
    counted.save(tmp_path / "sample")
    repeated = TwoStageLeastSquares().fit_formula(formula, rows, clusters=["state", "year"])
    assert (
        slope(TwoStageLeastSquares().fit_sample(Sample.load(tmp_path / "sample"))) == slope(repeated)
    ).all()


def test_a_table_of_eight_counts():
    y, x, z = np.indices((2, 2, 2)).reshape(3, -1)
    counts = np.array([400, 200, 100, 200, 300, 100, 200, 500])
    model = TwoStageLeastSquares().fit(y, x, z, frequencies=counts)
    assert model.margins.rows == 2000 and model.ate(1, 0) == pytest.approx((0.6 - 0.5) / (0.7 - 0.3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"x": d["state"].rename("dose") ** 2}, "'firm'. absorb treatment 'dose'"),
        (lambda d: {"z": np.sin(d["firm"]).rename("push")}, "absorb instrument 'push'"),
        (lambda d: {"y": np.cos(d["firm"]).rename("size")}, "absorb outcome 'size'"),
        (lambda d: {"x": (d["z"] + np.sin(d["firm"])).rename("x")}, "silently be OLS"),
        (lambda d: {"fixed_effects": np.arange(len(d))}, "like a row id"),
        (lambda d: {"frequencies": d["n"] - 1}, "the frequency is -1"),
        (lambda d: {"frequencies": d["weight"]}, "must be a whole number"),
        (lambda d: {"frequencies": d["n"] * 1e9}, "add up to"),
        (lambda d: {"clusters": d[["firm", "year", "state"]]}, "one or two"),
    ],
)
def test_refusals(panel, change, message):
    columns = {name: panel[name] for name in "yxz"} | {"fixed_effects": panel["firm"]}
    with pytest.raises(InputError, match=message):
        make_sample(**columns | change(panel))


def test_absorbed_covariates_are_left_out(panel):
    panel["since"] = panel["year"] - panel["state"]
    sample = formula_sample("y ~ state + since + age | firm + year | x ~ z", panel)
    assert list(sample.w) == ["age"] and set(sample.dropped) == {"state", "since"}


def test_an_instrument_that_only_follows_the_effects_is_irrelevant(panel):
    panel["push"] = panel.groupby("firm")["x"].transform("mean") + np.random.default_rng(1).normal(
        size=len(panel)
    )
    assert not TwoStageLeastSquares().fit_formula("y ~ 1 | firm | x ~ push", panel).identified


def test_other_methods_say_why_not(panel):
    with pytest.raises(InputError, match="cannot absorb fixed effects"):
        ControlLinear().fit_formula("y ~ 1 | firm | x ~ z", panel)
    with pytest.raises(InputError, match="transforms or interacts a treatment"):
        ControlLinear().fit_formula("y ~ 1 | log(x) ~ z", panel)


def test_the_error_of_ivqr_is_that_of_a_quantile():
    """With normal noise, and an instrument that moves the treatment one for one, it has a closed form."""
    z, hidden = np.random.default_rng(0).normal(size=(2, 3000))
    model = IVQR(levels=(0.5,)).fit(z + 2 * hidden, z + hidden, z)
    assert model.standard_error("qte", 1, 0, [0.5]) == pytest.approx(np.sqrt(np.pi / 2 / 3000), rel=0.15)
    doubled = IVQR(levels=(0.5,)).fit(
        z + 2 * hidden, z + hidden, z, clusters=np.arange(3000), frequencies=[2] * 3000
    )
    assert doubled.standard_error("ate", 1, 0) == pytest.approx(model.standard_error("ate", 1, 0), rel=0.1)
