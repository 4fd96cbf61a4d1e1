import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from divcore.cli import main
from divcore.steps.prepare import prepare
from divcore.steps.runner import run_task
from divcore.store.checksums import file_checksum, sealed_json
from divcore.store.runs import read_manifest
from divcore.study.loading import load_study

STUDY = """
name: audited
seeds: 2
methods: [2sls, ols]
datasets:
  toy: {{simulate: small_sample, n: [100]}}
  own: {{file: "{file}", outcome: wage, treatment: school, instrument: near}}
"""


@pytest.fixture(scope="session")
def finish():
    """Runs a study in this process."""

    def finish(study, results):
        run = prepare(study, results)
        for work in run.missing():
            run_task(run.store, work.task)
        return run

    return finish


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an author")
    near, hidden, noise = np.random.default_rng(0).normal(size=(3, 200))
    school = near + hidden
    rows = pd.DataFrame({"wage": school - hidden + noise, "school": school, "near": near})
    rows.to_csv(folder / "wages.csv", index=False)
    (folder / "study.yaml").write_text(STUDY.format(file=folder / "wages.csv"))
    return folder


@pytest.fixture(scope="session")
def original(project, finish):
    return finish(load_study(project / "study.yaml"), project / "results")


@pytest.fixture
def run(original, tmp_path):
    """A copy of the run folder, away from its store and its data."""
    return shutil.copytree(original.folder, tmp_path / "moved here" / "copy")


@pytest.fixture
def forge():
    """Replaces text in a file of a run, or fields of its manifest, and makes the manifest agree."""

    def forge(run, name=None, old="", new="", **fields):
        manifest = read_manifest(run) | fields
        if name:
            content = (run / name).read_bytes()
            assert old.encode() in content
            (run / name).write_bytes(content.replace(old.encode(), new.encode(), 1))
            manifest["files"][name] = file_checksum(run / name)
        (run / "manifest.json").write_bytes(sealed_json(manifest))
        return read_manifest(run)

    return forge


@pytest.fixture
def divcore(monkeypatch, capsys):
    """Calls the command, and returns its exit status and all that it printed."""

    def divcore(*arguments):
        monkeypatch.setattr(sys, "argv", ["divcore", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return stop.value.code, printed.err + printed.out

    return divcore
