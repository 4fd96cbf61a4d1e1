"""Profiles, resources and places, as far as they show without running a job."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

from divcore.cli.execution import execute
from divcore.errors import InputError
from divcore.execution.launch import Launch
from divcore.plan import costs
from divcore.scenarios.small_sample import SmallSample
from divcore.steps.gpus import least_busy
from divcore.study.components import Component
from divcore.study.loading import load_study
from divcore.study.registry import METHODS

PROFILE = """
executor: slurm
jobs: 2
default-resources: {slurm_account: theirs, slurm_partition: theirs, qos: long, gpu_model: a100}
"""


def test_a_profiles_resources_are_merged_and_only_gpu_jobs_name_a_model(project):
    (project.folder / "site").mkdir()
    (project.folder / "site" / "config.yaml").write_text(PROFILE)
    project.study(methods=["probe", "2sls", "div"], seeds=1, device="cuda")
    printed = project.command("run", "study.yaml", "--profile", "site", "--account", "007", "--", "-n")
    jobs = re.findall(r"resources: (.*)", printed.stdout + printed.stderr)
    assert all(
        "slurm_account=007" in job and "slurm_partition=theirs" in job and "qos=long" in job for job in jobs
    )
    assert {("gpu=1" in job, "gpu_model=a100" in job) for job in jobs} == {(True, True), (False, False)}


@pytest.mark.parametrize("content", [None, "jobs: [", "executor: nowhere"])
def test_a_broken_profile_in_the_environment_is_blamed(tmp_path, monkeypatch, content):
    if content:
        (tmp_path / "config.yaml").write_text(content)
    monkeypatch.setenv("SNAKEMAKE_PROFILE", str(tmp_path))
    with pytest.raises(InputError, match=r"\(from SNAKEMAKE_PROFILE\).*unset SNAKEMAKE_PROFILE") as refusal:
        Launch().check()
    assert len(str(refusal.value)) < 700


def test_a_local_profile_in_the_environment_is_named_and_gets_cores(project, monkeypatch, capsys):
    (project.folder / "config.yaml").write_text("printshellcmds: true")
    monkeypatch.setenv("SNAKEMAKE_PROFILE", str(project.folder))
    execute(load_study(project.folder / "study.yaml"), project.results, launch := Launch(), dry_run=True)
    assert f"{str(project.folder)!r} (from SNAKEMAKE_PROFILE)" in capsys.readouterr().err
    assert "--cores" in launch.command(project.folder)


@pytest.mark.parametrize("used", [False, True])
def test_a_read_only_results_folder_is_said_to_be_so(project, monkeypatch, used):
    project.plan() if used else project.results.mkdir()
    before = project.snapshot(project.results)
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    with pytest.raises(InputError, match=r"Cannot write to .*results.*: it is read-only"):
        execute(load_study(project.folder / "study.yaml"), project.results, Launch(), dry_run=False)
    assert project.snapshot(project.results) == before


def test_local_jobs_take_the_gpus_in_turn(tmp_path):
    with ExitStack() as held:
        assert [held.enter_context(least_busy(tmp_path, 2)) for _ in range(3)] == [0, 1, 0]
    with least_busy(tmp_path, 2) as index:
        assert index == 0


def test_costs_grow_with_treatments_and_a_cuda_context():
    one, div = SmallSample(n=10_000).shape, Component(METHODS["div"], {})
    nine = replace(one, treatments=("continuous",) * 9, treatment_width=9)
    assert costs.fit_cost(nine, div, "cpu").seconds > 9 * costs.fit_cost(one, div, "cpu").seconds
    assert costs.estimate_cost(nine, div, 0).seconds > 9 * costs.estimate_cost(one, div, 0).seconds
    for cost in (costs.fit_cost, costs.seed_cost):
        assert cost(one, div, "cuda").mem_mb >= cost(one, div, "cpu").mem_mb + 2_000


def test_refits_that_no_seed_affects_are_planned_once(project):
    project.study({"experiment": "single_cell", "test": ["survey.csv"]}, methods=["div", "probe"], seeds=3)
    recipes = [work.task.recipe for work in project.plan().plan.work.values() if work.task.step == "estimate"]
    assert sorted(recipe["method"]["class"] for recipe in recipes if recipe["refits"]) == [
        "DIV",
        *["Probe"] * 3,
    ]


WITHOUT_UNIX = """
import sys
import numpy as np, pandas, scipy.stats, torch, matplotlib.figure, seaborn  # they have Windows branches
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
from divcore import DIV
from divcore.diagnostics import checks, held_out
z, h = np.random.default_rng(0).normal(size=(2, 100))
DIV().fit(z + 2 * h + h**2, z + h, z).save(sys.argv[1])
DIV.load(sys.argv[1]).summary(), DIV.load(sys.argv[1]).plot()
"""


def test_the_python_api_imports_no_unix_module(tmp_path):
    subprocess.run([sys.executable, "-c", WITHOUT_UNIX, tmp_path / "model"], check=True)
