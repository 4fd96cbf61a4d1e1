"""What a shared report shows, and what it keeps to itself."""

import numpy as np
import pandas as pd
import pytest

from divcore.audit.export import export_run
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.report import style
from divcore.steps.prepare import prepare
from divcore.steps.runner import run_task
from divcore.study.loading import parse_study
from divcore.tables.findings import findings_table

Z, HIDDEN, OWN, NOISE = np.random.default_rng(0).normal(size=(4, 300))
X = Z + HIDDEN + OWN


def test_a_rare_level_is_counted_and_never_named(tmp_path):
    def with_rare(values, name, rows):
        return np.where(np.isin(np.arange(300), rows), name, values)

    columns = {
        "y": X + NOISE,
        "arm": with_rare(np.where(X > 0, "b", "a"), "zzarm", [0, 1, 2]),
        "offer": with_rare(pd.qcut(Z, 3, list("lmh")).astype(str), "zzoffer", [0, 1, 3, 4]),
        "job": with_rare(np.where(OWN > 0, "clerk", "nurse"), "zzjob", [9]),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    roles = {"file": "a.csv", "outcome": "y", "treatment": "arm", "instrument": "offer", "covariates": "job"}
    study = {"name": "rare", "seeds": 1, "methods": ["2sls", "ols"], "datasets": {"a": roles}}
    run = prepare(parse_study(study, tmp_path, "the test"), tmp_path / "results")
    for work in run.missing():
        run_task(run.store, work.task)
    shared = export_run(run.folder, tmp_path / "a.zip")["files"]
    texts = [(run.folder / name).read_text() for name in shared if name.endswith((".csv", ".tex", ".yaml"))]
    texts += [(run.folder / "manifest.json").read_text(), page := (run.folder / "report.html").read_text()]
    assert not [text for text in texts for name in ("zzarm", "zzoffer", "zzjob") if name in text]
    assert "1 with under 5 rows" in page and "(rare level 1)" in page and "nurse" in page


@pytest.mark.parametrize(("estimate", "said"), [(4.2, False), (5.0, True)])
def test_an_estimate_outside_the_weak_instrument_set_is_said_to_be(estimate, said):
    labels = {"dataset": "d", "outcome": "y", "treatment": "x"}
    effect = {
        "method": "div",
        "group": "all",
        "held": "",
        "estimand": "ate",
        "level": np.nan,
        "x0": 1.0,
        "x1": 3.0,
    }
    effect |= {"estimate": estimate, "lower": 4.0, "upper": 6.0, "confidence": 0.95, "status": "identified"}
    tables = {
        "datasets": pd.DataFrame([{"dataset": "d", "truth_known": False}]),
        "effects": pd.DataFrame([labels | effect]),
        "weak_instrument_sets": pd.DataFrame([labels | {"lower": 1.8, "upper": 2.2}]),
    }
    cautions = " ".join(findings_table(tables, pd.DataFrame()).query("kind == 'caution'")["text"])
    assert (
        "DIV lies outside the 95% weak-instrument set for a linear effect, [3.6, 4.4]" in cautions
    ) == said


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_japanese_and_korean_names_have_glyphs():
    model = TwoStageLeastSquares().fit(
        pd.Series(X + NOISE, name="임금 소득"), pd.Series(X, name="教育年限 ひらがな"), Z
    )
    for kind in ("png", "pdf"):
        assert style.render(model.plot("curves"), kind)
