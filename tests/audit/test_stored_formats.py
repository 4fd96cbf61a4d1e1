"""Runs and models of every released format must still open. tests/fixtures/make.py writes them."""

import json
from pathlib import Path

import numpy as np
import pytest

from divcore import DIV, model_file
from divcore.audit.recompute import compare_runs
from divcore.store import runs
from divcore.study.loading import load_study
from divcore.tables.files import RunTables

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = [
    pytest.param(folder / f"{name}.safetensors", answers, id=f"{folder.parent.name} {name}")
    for folder in (FIXTURES / f"format-{n + 1}" / "models" for n in range(model_file.FORMAT_VERSION))
    for name, answers in json.loads((folder / "answers.json").read_text()).items()
]


@pytest.mark.parametrize("version", range(1, runs.FORMAT_VERSION + 1))
def test_a_stored_run_is_audited_traced_compared_and_exported(version, original, divcore, tmp_path):
    run = FIXTURES / f"format-{version}" / "run"
    assert divcore("audit", run)[0] == 0
    assert "simulator: SmallSample" in divcore("trace", run, "effects", 2)[1]
    assert "line, 2sls: only in the first run" in divcore("diff", run, original.folder)[1]
    assert divcore("export", run, tmp_path / "a.zip")[0] == 0
    assert RunTables(run)["effects"].estimand.tolist() == ["ate"]


def test_a_stored_run_is_recomputed_although_its_checks_have_changed(finish, tmp_path):
    stored = FIXTURES / "format-1"
    again = finish(load_study(stored / "run/config.yaml"), tmp_path)
    assert (
        compare_runs(stored / "run", runs.read_manifest(stored / "run"), again, None).outcome != "different"
    )


def test_the_first_stored_model_gives_the_answers_that_it_gave():
    model = DIV.load(FIXTURES / "format-1" / "model.safetensors")
    for name, query, answer in json.loads((FIXTURES / "format-1" / "answers.json").read_text()):
        np.testing.assert_allclose(getattr(model, name)(*query), answer, atol=1e-3)


@pytest.mark.parametrize(("path", "answers"), MODELS)
def test_a_stored_model_gives_the_answers_that_it_gave_even_when_saved_again(path, answers, tmp_path):
    DIV.load(path).save(tmp_path / "again")
    model = DIV.load(tmp_path / "again")
    for (name, *query), answer in answers:
        given = np.concatenate([np.ravel(part) for part in getattr(model, name)(*query)])
        np.testing.assert_allclose(given, answer, rtol=1e-6, atol=1e-8, err_msg=name)
