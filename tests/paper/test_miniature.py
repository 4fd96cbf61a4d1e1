"""Every experiment of the bundled `paper` study, in miniature, through the real workflow.

The public files are replaced by simulated stand-ins, so the run must not claim a verdict on them.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from divcore.study.loading import BUNDLED
from divcore.study.registry import SCENARIOS, load_class
from divcore.tables.files import RunTables

ROWS = 400
KEPT = [
    *("illustration", "linear_continuous_z", "weak_alpha_5", "quantile_effects"),
    *("two_treatments_1000", "two_treatments_fresh", "colonial_origins", "single_cell"),
]
QUICK = {
    "hsic_x": {"steps": 40, "attempts": 1},
    "deep_gmm": {"steps": 40},
    "deep_iv": {"steps": 40},
    "dive": {"steps": 40, "attempts": 1},
    "ivqr": {"points": 8},
}


def simulated_design(dataset, folder, name):
    settings = dict(dataset["truth"])
    scenario = load_class(SCENARIOS[settings.pop("simulate")])(n=ROWS, **settings)
    train, test = (scenario.simulate(np.random.default_rng(seed)) for seed in (0, 1))
    pd.concat([train.y, train.x, train.z], axis=1).to_csv(folder / dataset["file"], index=False)
    if "test" in dataset:
        dataset["test"] = f"simulated_stand_in_{name}_test.csv"
        rows = pd.DataFrame({"Xint": test.x["X"], "mean_int": scenario.true_mean(test.x)[:, 0]})
        rows.to_csv(folder / dataset["test"], index=False)


def simulated_countries(dataset, folder, name):
    z, h, noise = np.random.default_rng(0).normal(size=(3, 100))
    rows = {
        "baseco": np.arange(100) < 64,
        "logem4": z,
        "avexpr": z + h,
        "logpgp95": z + 0.5 * h + 0.3 * noise,
    }
    pd.DataFrame(rows).astype(float).to_csv(folder / dataset["file"], index=False)


def simulated_cells(dataset, folder, name):
    """A knock-down lowers its gene; three unseen environments lower several."""
    genes, rng = dataset["treatment"], np.random.default_rng(0)
    shifts = dict(zip(["non-targeting", *genes], [np.zeros(9), *(-4 * np.eye(9))], strict=True))
    shifts |= {f"unseen{i}": -rng.uniform(0, 2, 9) for i in range(3)}
    environment = np.repeat(list(shifts), 60)
    hidden = rng.normal(size=len(environment))
    x = np.array([shifts[e] for e in environment]) + hidden[:, None] + rng.normal(size=(len(environment), 9))
    rows = pd.DataFrame(x, columns=genes).assign(interventions=environment)
    rows[dataset["outcome"]] = 2 * x[:, 0] - 2 * x[:, 1] + hidden
    dataset["test"] = ["simulated_stand_in_cells_test.csv", "simulated_stand_in_environments.csv"]
    rows.to_csv(folder / dataset["file"], index=False)
    rows[rows["interventions"].str.startswith("unseen")].to_csv(folder / dataset["test"][0], index=False)
    pd.DataFrame({"genes": list(shifts)[10:]}).to_csv(folder / dataset["test"][1], index=False)
    dataset["methods"] = {"control_linear": {}, "hsic_x": {"linear": True}}


def shortened(methods):
    settings = methods if isinstance(methods, dict) else dict.fromkeys(methods)
    return {name: (given or {}) | QUICK.get(name, {}) for name, given in settings.items()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    study = yaml.safe_load((BUNDLED / "paper.yaml").read_text())
    study |= {"seeds": 1, "datasets": {name: study["datasets"][name] for name in KEPT}}
    study["datasets"]["quantile_effects"] |= {"n": ROWS, "scenario": [2]}
    study["datasets"]["two_treatments_fresh"] |= {"n": [ROWS]}
    makers = {"colonial_origins": simulated_countries, "single_cell": simulated_cells}
    for name, dataset in study["datasets"].items():
        if dataset.pop("public", None):
            dataset["file"] = f"simulated_stand_in_{name}.csv"
            makers.get(name, simulated_design)(dataset, folder, name)
        dataset["methods"] = shortened(dataset.get("methods", study["methods"]))
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    command = [Path(sys.executable).with_name("divcore"), "run", "study.yaml", "--cores", "1"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / done.stdout.splitlines()[-1]


def test_stand_ins_are_scored_but_get_no_verdict(run):
    verdicts = RunTables(run)["verdicts"]
    assert set(verdicts["experiment"]) == {
        *("means", "weak_instrument", "quantile_effects", "two_treatments", "colonial_origins", "single_cell")
    }
    assert np.isfinite(verdicts["ours"]).all()
    from_files = verdicts[verdicts["experiment"] != "quantile_effects"]
    assert set(from_files["verdict"]) == {"other data"}
    assert from_files["reason"].str.contains("simulated_stand_in").all()


def test_slopes_and_errors_are_those_of_the_stand_in_rows(run):
    tables, folder = RunTables(run), run.parents[2]
    countries = pd.read_csv(folder / "simulated_stand_in_colonial_origins.csv").query("baseco == 1").cov()
    slope = tables.rows("verdicts", dataset="colonial_origins", method="2sls")["ours"].item()
    assert slope == pytest.approx(countries.loc["logem4", "logpgp95"] / countries.loc["logem4", "avexpr"])

    train, test = (
        pd.read_csv(folder / f"simulated_stand_in_linear_continuous_z{s}.csv") for s in ("", "_test")
    )
    wald = train.cov().loc["Z", "Y"] / train.cov().loc["Z", "X"]
    line = train["Y"].mean() + wald * (test["Xint"] - train["X"].mean())
    error = tables.rows("verdicts", dataset="linear_continuous_z", method="control_linear")["ours"].item()
    assert error == pytest.approx(((line - test["mean_int"]) ** 2).mean())


def test_single_cell_trains_on_the_knock_downs_and_scores_the_rest(run):
    rows = pd.read_csv(run.parents[2] / "simulated_stand_in_single_cell.csv", index_col="interventions")
    unseen = rows.index.str.startswith("unseen")
    # With as many knock-downs as genes, the IV fit passes through each environment's means.
    means = rows[~unseen].groupby("interventions").mean()
    coefficients = np.linalg.solve(means.iloc[:, :9].assign(one=1), means.iloc[:, 9])
    squares = (rows.iloc[:, 9] - rows.iloc[:, :9].assign(one=1) @ coefficients) ** 2
    errors = RunTables(run).rows("environment_errors", method="control_linear")
    np.testing.assert_allclose(errors["error"], squares[unseen].groupby("interventions").mean())
    assert RunTables(run).rows("scores", method="hsic_x", metric="instability")["value"].item() > 0


def test_the_report_opens_with_the_verdicts(run):
    page = (run / "report.html").read_text()
    assert page.index("Verdicts") < page.index("Findings")
    assert "which is not the authors" in page
    figures = {path.stem for path in (run / "figures").glob("*.png")}
    assert figures >= {"verdicts", "single_cell", "illustration_samples", "illustration_densities"}
