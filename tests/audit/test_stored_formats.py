"""Runs and models of every released format must still open. tests/fixtures/make.py writes them."""

import json
from pathlib import Path

import numpy as np
import pytest

from divcore import DIV
from divcore.audit.recompute import compare_runs
from divcore.methods import model_file
from divcore.store import runs
from divcore.study.loading import load_study
from divcore.tables.files import RunTables

NEWEST = max(runs.FORMAT_VERSION, model_file.FORMAT_VERSION)


@pytest.fixture(params=range(1, NEWEST + 1))
def stored(request):
    return Path(__file__).parents[1] / "fixtures" / f"format-{request.param}"


def test_a_stored_run_is_audited_traced_compared_and_exported(stored, original, divcore, tmp_path):
    run = stored / "run"
    assert divcore("audit", run)[0] == 0
    assert "simulator: SmallSample" in divcore("trace", run, "effects", 2)[1]
    assert "line, 2sls: only in the first run" in divcore("diff", run, original.folder)[1]
    assert divcore("export", run, tmp_path / "a.zip")[0] == 0
    assert RunTables(run)["effects"].estimand.tolist() == ["ate"]


def test_a_stored_run_is_recomputed_although_its_checks_have_changed(stored, finish, tmp_path):
    again = finish(load_study(stored / "run/config.yaml"), tmp_path)
    assert (
        compare_runs(stored / "run", runs.read_manifest(stored / "run"), again, None).outcome != "different"
    )


def test_a_stored_model_gives_the_answers_that_it_gave(stored):
    model = DIV.load(stored / "model.safetensors")
    for name, query, answer in json.loads((stored / "answers.json").read_text()):
        np.testing.assert_allclose(getattr(model, name)(*query), answer, atol=1e-3)
