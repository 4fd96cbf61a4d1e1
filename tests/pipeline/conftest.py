import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from divcore.steps.prepare import prepare
from divcore.steps.runner import run_task
from divcore.study.loading import load_study
from divcore.study.yaml_io import to_yaml
from divcore.tables.files import TIMED_TABLES

SNAKEFILE = Path(__file__).parents[2] / "Snakefile"
SURVEY = {"file": "survey.csv", "outcome": "y", "treatment": "x", "instrument": "z"}


class Project:
    """A user's folder, with a small survey whose true slope is 2, and ways to run studies in it."""

    def __init__(self, folder):
        self.folder, self.results, self.orders = folder, folder / "results", folder / "orders"
        self.orders.mkdir(parents=True)
        self.processes = []
        self.environment = os.environ | {"PROBE_ORDERS": str(self.orders)}
        shutil.copy(Path(__file__).with_name("probe.py"), folder)
        rng = np.random.default_rng(0)
        z, z2, w, h, e = rng.normal(size=(5, 300))
        x = z + z2 + h + rng.normal(size=300)
        columns = {"y": 2 * x + w - 2 * h + e, "x": x, "z": z, "z2": z2, "w": w}
        self.survey = pd.DataFrame(columns | {"count": rng.integers(1, 4, 300)}).round(6)
        self.survey.to_csv(folder / "survey.csv", index=False)
        self.study()

    def study(self, survey=None, **changes):
        """Write study.yaml. `survey` changes keys of its one data set."""
        content = {
            "name": "trial",
            "extensions": {"probe": "probe.py:Probe"},
            "methods": ["probe", "2sls"],
            "datasets": {"survey": SURVEY | (survey or {})},
        }
        (self.folder / "study.yaml").write_text(to_yaml(content | changes))
        return self

    def plan(self):
        return prepare(load_study(self.folder / "study.yaml"), self.results)

    def keys(self, kind):
        return {key for key, work in self.plan().plan.work.items() if work.task.kind == kind}

    def compute(self, until="run"):
        """Run the study's tasks in this process, which is quicker than starting jobs."""
        run = self.plan()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PROBE_ORDERS", str(self.orders))
            for work in run.missing():
                if work.task.kind in ("report", "run") and until == "tables":
                    break
                run_task(run.store, work.task)
        return run

    def start(self, *arguments, module="divcore", prefix=()):
        process = subprocess.Popen(
            [*prefix, sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def command(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def snakemake(self, *arguments, **options):
        """Plain Snakemake on study.yaml, as in a checkout."""
        study = ("--snakefile", SNAKEFILE, "--configfile", "study.yaml", "--cores", 2)
        return self.command(*study, *arguments, module="snakemake", **options)

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=600)
        assert process.returncode == status, err
        return subprocess.CompletedProcess(process.args, status, out, err)

    def wait_for(self, condition, process=None):
        deadline = time.monotonic() + 300
        while not condition():
            assert not process or process.poll() is None, process.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def fitted(self):
        """The seed of every fit that the probe has completed."""
        file = self.orders / "fitted"
        return sorted(map(int, file.read_text().split())) if file.exists() else []

    @staticmethod
    def estimates(run):
        """The bytes of everything in a run folder that must not depend on how it was run."""
        files = [*Path(run).glob("tables/*"), *Path(run).glob("models/*/*")]
        assert files
        return {str(f.relative_to(run)): f.read_bytes() for f in files if f.stem not in TIMED_TABLES}

    @staticmethod
    def snapshot(folder):
        return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


@pytest.fixture
def project(tmp_path):
    yield (made := Project(tmp_path / "my project"))
    # A test that fails midway must not leave its command waiting.
    for process in made.processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The run folder of the usual study, computed in one go."""
    return Project(tmp_path_factory.mktemp("undisturbed")).compute().folder
