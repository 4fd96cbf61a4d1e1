import numpy as np
import pandas as pd
import pytest

from divcore import DIV, InputError, rests_on
from divcore.data.sample import make_sample
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.report.terminal import summary_text
from divcore.robustness import names, refutation
from divcore.robustness.design import Design
from divcore.steps.prepare import prepare
from divcore.steps.runner import run_task
from divcore.study.loading import parse_study
from divcore.tables.robustness_text import beyond_bounds


def trial(seed=0, rows=1000, direct=0.0):
    """The effect is 1. The instrument is valid only given w, on which it depends through a square."""
    rng = np.random.default_rng(seed)
    w, own, v, e, noise = rng.normal(size=(5, rows))
    z = 1.0 * (own + 0.5 * (w * w - 1) > 0)
    x = 1.0 * (v + z * (v > -0.8) > 0.5)
    frame = pd.DataFrame({"y": x + v + e + w * w + direct * z, "x": x, "z": z, "w": w})
    return frame.assign(before=noise + v + w * w, firm=np.arange(rows) // 20, size=rng.uniform(1, 3, rows))


def roles(data):
    return data["y"], data["x"], data["z"], data["w"]


def test_kitagawas_test_keeps_its_level_and_finds_a_direct_effect():
    def failures(direct, count):
        samples = (make_sample(*roles(trial(seed, direct=direct))) for seed in range(count))
        return sum(refutation.kitagawa(Design(sample), "y").status == "warning" for sample in samples)

    assert failures(0, 30) <= 2
    assert failures(3, 5) == 5


def test_kitagawas_statistic_is_the_breach_in_standard_errors():
    counts = np.array([300, 300, 200, 200, 100, 100, 150, 650])
    z, x, y = np.repeat(np.indices((2, 2, 2)).reshape(3, -1), counts, axis=1)
    found = refutation.kitagawa(Design(make_sample(pd.Series(y, name="y"), x, z)), "y")
    assert found.statistic == pytest.approx(0.05 / np.sqrt((0.2 * 0.8 + 0.15 * 0.85) / 1000), rel=0.005)


def test_balance_names_the_covariate_and_ignores_a_rare_one_on_one_side():
    rng = np.random.default_rng(0)
    z, (v, e, age) = 1.0 * (np.arange(2000) < 150), rng.normal(size=(3, 2000))
    w = pd.DataFrame({"rare": 1.0 * (np.arange(2000) >= 1985), "age": age})
    assert refutation.balance(Design(make_sample(v + e, z + v, z, w))).status == "ok"
    found = refutation.balance(Design(make_sample(v + e, z + v, z, w.assign(age=age + z))))
    assert found.status == "warning" and "age differs" in found.meaning


def test_a_placebo_allows_for_curved_covariates_and_for_clusters():
    data = trial(rows=3000)
    assert refutation.placebo(make_sample(data["before"], *roles(data)[1:]), 1).status == "ok"
    rng = np.random.default_rng(2)
    z, shared = rng.normal(size=(2, 150))[:, data["firm"]]
    columns = shared + 0.1 * rng.normal(size=3000), z + data["w"], z
    assert refutation.placebo(make_sample(*columns), 1).status == "warning"
    assert refutation.placebo(make_sample(*columns, clusters=data["firm"]), 1).status == "ok"


def test_the_rows_and_the_tipping_point_of_2sls_are_those_of_a_refit():
    data = trial(rows=4000).eval("y = y - w * w")
    rows = {"weights": data["size"], "clusters": data["firm"]}

    def less(direct):
        return TwoStageLeastSquares().fit(data["y"] - direct * data["z"], *roles(data)[1:], **rows)

    tables = rests_on(TwoStageLeastSquares().fit(*roles(data), **rows), *roles(data), **rows)
    grid = tables["sensitivity"].query("check == 'direct_effect'")
    assert grid["share"].tolist() == pytest.approx(np.linspace(-1, 1, 9))
    for row in grid.iloc[::3].itertuples():
        assert (row.lower, row.upper) == pytest.approx(less(row.value).interval("ate", 1, 0))
    point = tables["tipping_points"].iloc[0]
    assert less(point.overturned_at).interval("ate", 1, 0)[0] == pytest.approx(0, abs=1e-9)
    assert less(point.reversed_at).ate(1, 0) == pytest.approx(0, abs=1e-9)


def test_the_most_influential_cluster_is_found_and_not_named():
    data = trial().eval("y = y - w * w + 40 * (firm == 7) * z")
    model = TwoStageLeastSquares().fit(*roles(data), clusters=data["firm"])
    tables = rests_on(model, *roles(data), clusters="firm " + data["firm"].astype(str))
    approximation, refit = tables["sensitivity"].query("check == 'without_cluster'")["estimate"]
    assert refit == pytest.approx(TwoStageLeastSquares().fit(*roles(data[data["firm"] != 7])).ate(1, 0))
    assert abs(approximation - refit) < 0.1 * abs(model.ate(1, 0) - refit)
    assert not any("firm 7" in table.to_csv() for table in tables.values())


def test_python_refuses_what_has_no_meaning():
    data = trial(rows=300)
    y, x, z, w = roles(data)
    model = TwoStageLeastSquares().fit(y, x, z, w)
    for placebo in (y, y.to_numpy()):
        with pytest.raises(InputError, match="is also an outcome"):
            rests_on(model, y, x, z, w, placebos=placebo)
    with pytest.raises(InputError, match="finite numbers"):
        rests_on(model, y, x, z, w, direct_effects=["much"])
    with pytest.raises(InputError, match="not the data that the model was fitted to"):
        rests_on(model, 2 * y, x, z, w)


def planned(folder, data, methods, **keys):
    data.to_csv(folder / "trial.csv", index=False)
    dataset = {"file": "trial.csv", "outcome": "y", "treatment": "x", "instrument": "z"} | keys
    study = {"name": "trial", "seeds": 1, "methods": methods, "datasets": {"trial": dataset}}
    return prepare(parse_study(study, folder, "the test"), folder / "results")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"placebos": ["y"]}, "placebo 'y' is also an outcome"),
        ({"placebos": ["W"], "covariates": "w"}, "placebo 'W' is also a covariate"),
        ({"placebos": ["absent"]}, "placebo 'absent'.*no column"),
        ({"instrument": "firm", "categorical": "firm", "direct_effects": 1}, "no numeric meaning"),
        ({"instrument": ["z", "w"], "direct_effects": 1}, "several instruments"),
        ({"direct_effects": [float("nan")]}, "finite"),
    ],
)
def test_a_study_is_refused_before_any_fit(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, trial(rows=300), methods=["2sls"], **keys)


def test_a_run_recovers_a_planted_direct_effect_and_names_the_check_that_fails(tmp_path):
    rng = np.random.default_rng(0)
    z, v, e, noise = rng.normal(size=(4, 500))
    data = pd.DataFrame({"y": 1.5 * z + 2 * v + 0.5 * e, "x": z + v, "z": z, "before": z + noise})
    data.loc[:49, "before"] = np.nan
    run = planned(tmp_path, data, ["div", "2sls"], placebos="before", direct_effects=[0.5])
    for work in run.missing():
        run_task(run.store, work.task)
    tables = {path.stem: pd.read_csv(path) for path in run.folder.glob("tables/*.csv")}
    assert tables["reading"]["rows_used"].tolist() == [500]
    planted = tables["sensitivity"].query("check == 'direct_effect' and value == 0.5 and estimand == 'ate'")
    assert planted[["method", "computed"]].to_numpy().tolist() == [["div", "fit"], ["2sls", "fit"]]
    assert (planted["estimate"] / (planted["x1"] - planted["x0"])).tolist() == pytest.approx([1, 1], abs=0.2)
    assert tables["bounds"]["assumptions"][:3].tolist() == [names.VALID, names.ONE_RANK, "DIV's model"]
    assert "The placebo outcome before fails" in summary_text(run.folder)
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "What this rests on" in page and "Left out. It needs one treatment with two values." in page

    model = DIV.load(next(run.folder.glob("models/trial/div*")))
    same = rests_on(model, data["y"], data["x"], data["z"], placebos=data["before"], refits=False)
    pd.testing.assert_frame_equal(same["bounds"], tables["bounds"].drop(columns="dataset"), check_dtype=False)


def test_checks_and_bounds_allow_for_fixed_effects_and_two_way_clusters():
    data = trial(rows=3000).assign(year=np.arange(3000) % 20)
    rng = np.random.default_rng(0)
    own, (first, second) = rng.normal(size=150)[data["firm"]], rng.normal(size=(2, 3000))
    data["z"] = 1.0 * (own + first > 0)
    data["x"] = np.where(np.abs(second) > 1.3, second > 0, data["z"])
    data = data.assign(y=data["x"] + second + 2 * own > 0.5, w=data["w"] + own, before=data["before"] + own)

    def checks(formula):
        model = TwoStageLeastSquares().fit_formula(formula, data, clusters=["firm", "year"])
        tables = rests_on(model, formula, data, clusters=["firm", "year"], placebos="before")
        fitted = tables["sensitivity"].query("value == 0").iloc[0]
        assert (fitted.lower, fitted.upper) == pytest.approx(model.interval("ate", 1, 0))
        return set(tables["diagnostics"].query("status == 'warning'")["check"]), tables["bounds"]

    assert checks("y ~ w | x ~ z")[0] >= {names.BALANCE, names.PLACEBO}
    failed, bounds = checks("y ~ w | firm | x ~ z")
    truth = np.mean(second + 2 * own > -0.5) - np.mean(second + 2 * own > 0.5)
    assert not failed and -0.3 < bounds["least"][0] < truth < bounds["most"][0] < 0.6


def test_an_estimate_outside_the_bounds_is_a_warning():
    rows = [(names.VALID, 0.1, 0.3, 0.05, 0.35), ("DIV's model", 0.5, 0.5, 0.4, 0.6)]
    ladder = pd.DataFrame(rows, columns=["assumptions", "least", "most", "lower", "upper"])
    ladder = ladder.assign(outcome="y", estimand="ate")
    (found,) = beyond_bounds(ladder)
    assert "by 0.500, where weaker assumptions allow at most 0.350" in found.meaning
    assert [each.status for each in (found, *beyond_bounds(ladder.assign(lower=[0.05, 0.3])))] == [
        "warning",
        "info",
    ]
    assert not list(beyond_bounds(ladder.assign(upper=0.6)))
