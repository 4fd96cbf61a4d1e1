"""What refits, and what does not."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pytest

import divcore
from divcore.errors import InputError
from divcore.estimate.record import Estimate
from divcore.plan.jobs import JOBS_A_RULE, local_rules
from divcore.steps import estimate
from divcore.steps.runner import run_task
from divcore.store.code import sources
from divcore.study.registry import METHODS

PRINT_KEYS = """
import json, pathlib, sys
from divcore.steps.prepare import prepare
from divcore.study.loading import load_study
run = prepare(load_study("study.yaml"), pathlib.Path("results"))
keys = {f"{work.task.step} {work.task.label}": key for key, work in run.plan.work.items()}
print(json.dumps([keys, sorted(sys.modules)]))
"""


def test_touching_copying_and_reordering_change_no_key(project):
    first = project.plan().plan.run_id
    os.utime(project.folder / "survey.csv")
    project.study(methods=["2sls", "probe"], seeds=[1, 0])
    project.folder = Path(shutil.copytree(project.folder, project.folder.with_name("copy")))
    assert project.plan().plan.run_id == first


@pytest.mark.parametrize(
    "change",
    [{"title": "Another"}, {"name": "other"}, {"questions": {"levels": [0.3]}}, {"save_models": False}],
)
def test_presentation_and_questions_make_a_new_run_but_no_new_fit(project, change):
    fits, run = project.keys("fit"), project.keys("run")
    project.study(**change)
    assert project.keys("fit") == fits
    assert project.keys("run") != run


def test_curves_are_reused_by_other_questions_and_change_no_answer(project):
    def steps(run):
        return [work.task for work in run.missing() if work.task.kind == "estimate"]

    design = {"survey": {"covariates": ["w"]}, "methods": {"div": {"replicates": 3}}, "seeds": 1}
    questions = {"grid": 11, "levels": [0.3], "confidence": 0.8}
    run = project.study(questions=questions, **design).plan()
    for work in run.missing():
        if work.task.kind in ("fit", "estimate"):
            run_task(run.store, work.task)
    others = {"contrasts": [{"x0": 0, "x1": 1}], "groups": {"high": {"among": {"w": {"min": 0}}}}}
    (task,) = steps(project.study(questions=questions | others, **design).plan())
    run_task(run.store, task)
    whole = {name: value for name, value in task.recipe.items() if name != "curves"}
    estimate.build(replace(task, recipe=whole), run.store, project.folder)
    stored = run.store.path("estimate", task.key) / "tables.json"
    assert (project.folder / "tables.json").read_bytes() == stored.read_bytes()

    rows = Estimate.load(stored).tables["curves"].query("statistic == 'mean' and group == 'all'")
    model = divcore.DIV.load(run.store.path("fit", task.recipe["fit"]) / "model.safetensors")
    with warnings.catch_warnings(action="ignore"):
        assert rows["value"].tolist() == model.mean(rows["x"].to_numpy()).tolist()
        assert rows["std_error"].tolist() == model.standard_error("mean", rows["x"].to_numpy()).tolist()


def test_labels_and_number_types_do_not_count(project):
    def fits(name, alpha, methods):
        dataset = {"simulate": "weak_instrument", "n": 100, "alpha": alpha}
        return project.study(datasets={name: dataset}, methods=methods).keys("fit")

    assert fits("a", 1, ["ols"]) == fits("b", [1.0], {"naive": {"method": "ols"}}) != fits("a", 2, ["ols"])


def test_one_changed_cell_refits_everything(project):
    fits = project.keys("fit")
    project.survey.loc[7, "y"] += 1e-6
    project.survey.to_csv(project.folder / "survey.csv", index=False)
    assert not fits & project.keys("fit")


def test_a_deterministic_method_fits_a_file_once_and_each_simulation(project):
    assert len(project.study(methods=["2sls"], seeds=5).keys("fit")) == 1
    assert (
        len(project.study(methods=["2sls"], seeds=5, datasets={"d": {"simulate": "zeros"}}).keys("fit")) == 5
    )


def test_seeds_and_replicates_share_one_fit_of_a_file(project):
    def steps(**changes):
        work = project.study(**changes).plan().plan.work
        return [{key for key in work if work[key].task.step == step} for step in ("shared_fit", "fit")]

    shared, alone = steps(methods=["div"], seeds=[3])
    assert len(shared) == 1
    assert steps(methods={"div": {"replicates": 5}}, seeds=10)[0] == shared
    assert steps(methods=["div"], seeds=10)[1] > alone
    assert steps(methods=["div"], survey={"truth": {"simulate": "small_sample"}})[0] == shared


def test_each_seed_of_a_file_trains_in_its_own_job_after_the_shared_fit(project):
    jobs = project.study(methods=["div"]).plan().jobs(on_this_machine=True)
    steps = {job.label: job.work[0].task.step for job in jobs if job.rule == "train"}
    assert (
        steps.items()
        >= {"survey shared": "shared_fit", "survey seed 0 div": "fit", "survey seed 1 div": "fit"}.items()
    )


def test_edits_to_divcore_reach_only_what_they_can_change(project, tmp_path):
    package = Path(shutil.copytree(Path(divcore.__file__).parent, tmp_path / "site" / "divcore"))
    project.study(methods=["div", "2sls"], seeds=1)
    installed = {f"{w.task.step} {w.task.label}": key for key, w in project.plan().plan.work.items()}

    def plan_after_editing(*files):
        for file in files:
            (package / file).write_text((package / file).read_text() + "\n")
        environment = project.environment | {"PYTHONPATH": str(package.parent)}
        output = subprocess.check_output(
            [sys.executable, "-c", PRINT_KEYS], cwd=project.folder, env=environment
        )
        keys, modules = json.loads(output)
        assert not {"torch", "seaborn", "linearmodels", "scipy.stats", "snakemake"} & set(modules)
        return {name for name in keys if keys[name] != installed[name]}

    assert plan_after_editing("report/page.html", "study/registry.py") == {"report trial", "seal trial"}
    changed = plan_after_editing("div/model/generator.py")
    assert "fit div on survey seed 0" in changed
    assert not [name for name in changed if "2sls" in name]


@pytest.mark.parametrize("name", METHODS)
def test_no_fit_depends_on_the_report_or_the_tables(name):
    assert not [file for file in sources(METHODS[name]).files if file.split("/")[1] in ("report", "tables")]


def test_a_neighbour_imported_by_own_code_counts(project):
    (project.folder / "probe_helper.py").write_text("SCALE = 1\n")
    with (project.folder / "probe.py").open("a") as file:
        file.write("\ndef helper():\n    from probe_helper import SCALE\n")
    fits = project.keys("fit")
    (project.folder / "probe_helper.py").write_text("SCALE = 2\n")
    assert (len(fits), len(fits & project.keys("fit"))) == (3, 1)


def test_an_edit_after_planning_cannot_write_under_the_old_key(project):
    run = project.plan()
    tasks = {work.task.label + work.task.step: work.task for work in run.plan.work.values()}
    fit, ingest = tasks["probe on survey seed 0fit"], tasks["surveyingest"]
    run.store.discard(run.store.path("data", ingest.key))
    for name, task in (("probe.py", fit), ("survey.csv", ingest)):
        with (project.folder / name).open("a") as file:
            file.write("\n")
        with pytest.raises(RuntimeError, match="changed since this run was planned"):
            run_task(run.store, task)
        assert not run.store.path(task.kind, task.key).exists()


def test_a_method_that_cannot_weight_is_skipped_before_any_fit(project):
    run = project.study({"weights": "count"}).plan()
    assert "Skipping probe on survey: it cannot use sampling weights" in run.outline([])
    with pytest.raises(InputError, match="no method can handle these data"):
        project.study({"weights": "count"}, methods=["probe"]).plan()


def test_a_missing_public_file_stops_the_study_unless_it_is_optional(project, monkeypatch, tmp_path):
    for variable, value in {
        "DIVCORE_OFFLINE": 1,
        "DIVCORE_DATA": tmp_path,
        "XDG_CACHE_HOME": tmp_path,
    }.items():
        monkeypatch.setenv(variable, str(value))
    absent = {"public": "maketable4.dta", "outcome": "y", "treatment": "x", "instrument": "z"}
    with pytest.raises(InputError, match=r"at datasets.a: .*DIVCORE_DATA/maketable4.dta"):
        project.study(datasets={"a": absent}).plan()
    project.study(datasets={"a": absent | {"optional": True}, "b": {"simulate": "zeros"}})
    assert [(row["dataset"], row["method"]) for row in project.plan().plan.skipped] == [("a", "")]
    (tmp_path / "maketable4.dta").write_text("truncated")
    with pytest.raises(InputError, match="checksum"):
        project.plan()


def train_jobs(project, n=1000, **changes):
    project.study(datasets={"d": {"simulate": "small_sample", "n": n}}, **{"methods": ["div"]} | changes)
    return [job for job in project.plan().jobs(on_this_machine=False) if job.rule == "train"]


def test_small_studies_get_a_job_a_seed_and_large_ones_share_jobs(project):
    assert [job.label for job in train_jobs(project, seeds=2)] == ["d seed 0", "d seed 1"]
    jobs = train_jobs(project, seeds=500)
    assert len(jobs) <= JOBS_A_RULE
    assert sorted(work.task.recipe["seed"] for job in jobs for work in job.work) == list(range(500))


def test_resources_follow_size_method_and_device(project):
    usual = train_jobs(project)[0].resources
    for larger in (train_jobs(project, n=500_000), train_jobs(project, methods=["div_reference"])):
        assert larger[0].resources["runtime"] > usual["runtime"]
        assert larger[0].resources["mem_mb"] > usual["mem_mb"]
    assert (usual["gpu"], train_jobs(project, device="cuda")[0].resources["gpu"]) == (0, 1)
    local = local_rules(project.plan().jobs(on_this_machine=False))
    assert "simulate" in local
    assert "train" not in local
