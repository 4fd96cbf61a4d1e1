"""Populations, shifts, statistics and tests, from a study to its tables and its page."""

import html

import numpy as np
import pandas as pd
import pytest

from divcore import DIV
from divcore.cli import fit
from divcore.errors import InputError
from divcore.steps.prepare import prepare
from divcore.study.loading import parse_study
from divcore.tables.files import RunTables
from divcore.tables.population_findings import PopulationFindings

ROLES = {"file": "rows.csv", "outcome": "y", "covariates": "<b>"}
OFFER = ROLES | {"treatment": "took", "instrument": "offer"}
DOSE = ROLES | {"outcome": "response", "treatment": "dose", "instrument": "price"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("questions"), np.random.default_rng(0)
    price, v, e, w = rng.normal(size=(4, 500))
    offer, dose = np.where(price > 0, "yes", "no"), price + v
    took = 1 * (2 * (price > 0) + v > 1)
    columns = {"y": 5 + took * (2 + v) + v + e / 2, "response": 2 * dose + v + e, "never": took * (e > 0)}
    columns |= {"took": took, "offer": offer, "dose": dose, "price": price, "<b>": 1 * (w > 0)}
    pd.DataFrame(columns).to_csv(folder / "rows.csv", index=False)
    (folder / "own.py").write_text(
        "def top(y):\n    return y[-len(y) // 10 :].mean()\n\ndef none(y):\n    return 0\n"
    )
    return folder


@pytest.fixture(scope="module")
def run(folder, finished):
    offer = {"treated": [0], "ranks": [0.3, 0.7], "statistics": ["top", "none"], "ratios": True}
    dose = {"shifts": [0.5, {"by": 3, "treated": {"min": 0}}], "groups": {"b": {"among": {"<b>": 1}}}}
    datasets = {
        "offer": OFFER | {"questions": offer | {"thresholds": [6]}},
        "dose": DOSE | {"questions": dose | {"grid": 5}, "seeds": 1},
    }
    study = {"name": "asked", "methods": {"div": {"replicates": 4}, "2sls": {}}, "datasets": datasets}
    return finished(folder, study | {"extensions": {name: f"own.py:{name}" for name in ("top", "none")}})


def test_the_old_tables_hold_everyone_alone(run):
    tables = RunTables(run)
    assert len(tables.rows("effects", dataset="offer")) == 1 + 5 + 1
    assert set(tables["effects"]["method"]) == set(tables["curves"]["method"]) == {"div", "2sls"}


def test_the_tables_hold_what_the_saved_models_answer(run):
    tables = RunTables(run)
    models = [DIV.load(run / f"models/offer/div.seed{seed}.safetensors") for seed in (0, 1)]
    asked = {"dataset": "offer", "method": "div"}
    for condition, select in [
        ("offer from no to yes", lambda model: model.compliers("yes", "no")),
        ("took = 0", lambda model: model.treated(0)),
        ("took at rank 0.7", lambda model: model.at_rank(0.7)),
    ]:
        rows = tables.rows("population_effects", **asked, condition=condition, estimand="ate")
        assert rows["estimate"].item() == pytest.approx(np.mean([select(m).ate(1, 0) for m in models]))
    ratio = tables.rows("statistics", **asked, population="everyone", statistic="top", estimand="ratio")
    ratios = [m.effect(lambda y: y[-len(y) // 10 :].mean(), 1, 0, ratio=True) for m in models]
    assert ratio["estimate"].item() == pytest.approx(np.mean(ratios))


def test_one_seed_has_the_band_and_the_tests_of_python(run):
    tables, model = RunTables(run), DIV.load(run / "models/dose/div.seed0.safetensors").shifted()
    asked = {"dataset": "dose", "group": "all", "population": "shifted", "condition": ""}
    rows = tables.rows("population_effects", **asked, estimand="qte")
    band = model.interval("qte", 0.5, 0, rows["level"], simultaneous=True)
    np.testing.assert_allclose(rows[["band_lower", "band_upper"]].T, band)
    assert rows["estimate"].to_numpy() == pytest.approx(1, abs=0.25)
    p = tables.rows("tests", **asked, test="constant_effect")["p_value"].item()
    assert p == pytest.approx(model.test("constant_effect", 0.5, 0).p_value)
    assert model.summary().loc[0, ["treatment", "x0", "x1"]].tolist() == ["shift of dose", 0, 1]


def test_the_report_opens_with_the_compliers(run):
    findings = RunTables(run).rows("findings", dataset="offer", kind="answer")["text"].tolist()
    assert findings[0].startswith("For the compliers of offer from no to yes")
    assert findings[1].endswith("for everyone.")
    raw = (run / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;</th>" in raw
    page = html.unescape(raw)
    assert page.index("For the compliers</h3>") < page.index("Model-free") < page.index("For everyone</h3>")
    assert "Caution.</b> The shift leaves" in page
    assert (run / "figures/offer_compliers.pdf").exists()


def test_distributions_outside_the_model_free_band_get_a_caution(run):
    stored = RunTables(run)
    tables = {name: stored[name].copy() for name in ("population_effects", "population_distributions")}
    laws = tables["population_distributions"]
    laws.loc[laws["method"] == "div", "estimate"] = 0.5
    sentences = PopulationFindings(tables, stored.rows("effects", dataset="offer")).compliers()
    assert any(kind == "caution" and "leave the model-free band" in text for kind, text in sentences)


def test_what_a_fit_cannot_answer_is_said_and_leaves_no_gap(run):
    tables = RunTables(run)
    assert "is zero" in tables.rows("unanswered", method="div", question="ratio of none")["reason"].iloc[0]
    assert (
        "does not generate" in tables.rows("unanswered", method="2sls", population="treated")["reason"].item()
    )
    for name in ("population_effects", "population_distributions", "populations", "statistics"):
        assert tables[name][["estimate", "lower", "upper"]].notna().all(axis=None)


@pytest.mark.parametrize(
    ("dataset", "questions", "message"),
    [
        (OFFER, {"compliers": [{"z0": "no", "z1": "maybe"}]}, "no level 'maybe'"),
        (OFFER, {"compliers": [{"z0": "no", "z1": "no"}]}, "moves nobody"),
        (DOSE, {"compliers": [{"z0": 0, "z1": 9}]}, "never observed at 9"),
        (DOSE, {"treated": [0.123]}, "population is empty"),
        (OFFER, {"ranks": [1.5]}, "questions.ranks.0: Input should be less than 1"),
        (OFFER, {"shifts": [1]}, "only fixed levels"),
        (DOSE, {"shifts": [{"by": 1, "treat": 0}]}, "Did you mean 'treated'"),
        (DOSE, {"statistics": ["gini"]}, "never negative"),
        (DOSE, {"statistics": ["varience"]}, "Did you mean 'variance'"),
        (OFFER | {"outcome": "never"}, {"ratios": True}, "ratio divides by the mean"),
    ],
)
def test_bad_questions_are_refused_before_any_fit(folder, dataset, questions, message):
    study = {"name": "bad", "methods": ["div"], "datasets": {"rows": dataset}, "questions": questions}
    with pytest.raises(InputError, match=message):
        prepare(parse_study(study, folder, "the test"), folder / "results").jobs(True)


def test_options_become_questions():
    assert fit._compliers("near=0,1") == {"z0": {"near": 0}, "z1": {"near": 1}}
    assert fit._of_treatment("educ=..11", fit._condition) == {"educ": {"max": 11}}
    assert fit._of_treatment("1,2", fit._condition) == [1, 2]
