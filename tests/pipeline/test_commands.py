"""The commands, through the real Snakemake."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from linearmodels import IV2SLS

from divcore import DIV
from divcore.cli import main
from divcore.study.loading import TOP_LEVEL

ROLES = ["--outcome", "y", "--treatment", "x", "--instrument", "z"]
REPOSITORY = Path(__file__).parents[2]


def run_folder(result):
    return Path(result.stdout.splitlines()[-1])


def test_a_rerun_rewrites_nothing_and_one_more_seed_runs_only_its_fit(project, undisturbed):
    result = project.command("run", "study.yaml", "--cores", 2)
    first = run_folder(result)
    assert result.stdout == f"{first}\n"
    assert "3 of 3 fits to run" in result.stderr
    assert project.estimates(first) == project.estimates(undisturbed)

    before = project.snapshot(project.results)
    assert run_folder(project.command("run", "study.yaml")) == first
    assert project.snapshot(project.results) == before

    before = project.snapshot(first)
    second = run_folder(project.command("run", "study.yaml", "--seeds", 3, "--cores", 1))
    assert (second != first, project.fitted(), project.snapshot(first)) == (True, [0, 1, 2], before)


def test_plain_snakemake_makes_the_same_run(project, undisturbed):
    for name in ("Snakefile", "workflow", "profiles"):
        (project.folder / name).symlink_to(REPOSITORY / name)
    arguments = ["--cores", 1, "--configfile", "study.yaml", "--config", "results=out {put}"]
    project.command(*arguments, module="snakemake")
    run = project.folder / "out {put}" / "trial" / undisturbed.name
    assert project.estimates(run) == project.estimates(undisturbed)
    before = project.snapshot(run.parents[1])
    again = project.command(*arguments, module="snakemake").stderr
    assert str(run) in again
    assert "Nothing to be done" in again
    assert project.snapshot(run.parents[1]) == before
    assert (
        "Did you mean 'seeds'" in project.command(*arguments, "seed=1", module="snakemake", status=2).stderr
    )


def test_flags_reach_snakemake(project):
    result = project.command("run", "study.yaml", "--", "--dry-run")
    assert re.search(r"^train +2$", result.stdout + result.stderr, re.MULTILINE)
    assert not (project.results / "trial").exists()


def test_fit_answers_the_questions_asked_with_intervals(project):
    name = "a b; rm $x_1$"
    survey = project.survey.rename(columns={"w": name})
    survey.to_csv(project.folder / "my {survey}.csv", index=False)
    questions = ["--contrast", "-1,1", "--level", 0.5, "--among", f"{name}=0.."]
    design = ["--covariate", name, "--weights", "count", "--rows", "z2=..1.5"]
    result = project.command(
        "fit", "my {survey}.csv", *ROLES, *design, *questions, "--seeds", 1, "--replicates", 5
    )
    run = run_folder(result)
    assert run.parent == project.results / "my-survey"
    assert "95% interval" in result.stderr

    effects = pd.read_csv(run / "tables" / "effects.csv").query("estimand == 'ate' and group == 'all'")
    effects = effects.set_index("method")
    rows = survey[survey["z2"] <= 1.5].assign(one=1.0)
    slope = (
        IV2SLS(rows["y"], rows[["one", name]], rows["x"], rows["z"], weights=rows["count"]).fit().params["x"]
    )
    assert effects.loc["2sls", "estimate"] == pytest.approx(2 * slope, rel=1e-6)
    assert effects.loc["div", "lower"] < effects.loc["div", "estimate"] < effects.loc["div", "upper"]
    (model,) = run.glob("models/*/div.seed0.safetensors")
    assert DIV.load(model).ate(1, -1) == pytest.approx(effects.loc["div", "estimate"], rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.yaml"], "no study file absent.yaml"),
        (["run", "study.yaml", "--swap", "probe"], "needs two parts"),
        (["run", "study.yaml", "--account", "lab"], "Add --profile slurm"),
        (["run", "study.yaml", "--results", "survey.csv"], "a file is in the way"),
        (["fit", "absent.csv", *ROLES], "no file .*absent.csv"),
        (["fit", "survey.csv", *ROLES, "--covariate", "wage"], "survey.csv.*'wage'"),
        (["fit", "survey.csv", *ROLES, "--method", "2sl"], "Did you mean '2sls'"),
        (["fit", "survey.csv", *ROLES, "--level", "50"], "levels.*less than 1"),
        (["fit", "survey.csv", *ROLES, "--contrast", "low,high"], "low"),
        (["fit", "survey.csv", *ROLES, "--among", "z2=1"], "z2"),
        (["fit", "flawed.csv", *ROLES], "flawed.csv.*'y'.*row"),
        (["fit", "flawed.csv", "--outcome", "w", "--treatment", "x", "--instrument", "z2"], "'z2'"),
    ],
)
def test_bad_input_exits_with_2_before_any_fit(project, monkeypatch, capsys, arguments, message):
    flawed = project.survey.assign(z2=1.0)
    flawed.loc[5, "y"] = np.inf
    flawed.to_csv(project.folder / "flawed.csv", index=False)
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "argv", ["divcore", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert re.search(message, err)
    assert not (project.results / "store" / "fit").exists()


def test_cuda_without_a_gpu_is_refused_before_any_job(project):
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    project.study(methods=["div"], device="cuda")
    assert "no GPU" in project.command("run", "study.yaml", status=2).stderr
    assert not list(project.results.rglob("*.log"))


def test_names_that_look_like_paths_stay_inside_the_results(project):
    before = set(project.folder.parent.rglob("*"))
    survey = {"file": "survey.csv", "outcome": "y", "treatment": "x", "instrument": {"../../../set": "z"}}
    project.study(
        datasets={"../../../up": survey}, methods={"../../../../m": {"method": "ols"}}, extensions={}
    )
    run = project.compute().folder
    assert len(list(run.glob("models/*/*.safetensors"))) == 1
    assert all(
        path.is_relative_to(project.results) for path in set(project.folder.parent.rglob("*")) - before
    )


def test_the_examples_of_extending_run(project):
    page = (REPOSITORY / "docs" / "extending.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (project.folder / name).write_text(text)
    run = run_folder(project.command("run", "own.yaml"))
    effects = pd.read_csv(run / "tables" / "effects.csv").query("estimand == 'ate'")
    estimates = effects.pivot(index="dataset", columns="method", values="estimate")
    assert list(estimates.index) == ["bend[kink=0]", "bend[kink=2]"]
    np.testing.assert_allclose(estimates["wald"], estimates["2sls"], rtol=1e-6)

    # The run folder holds all the code that it needs.
    for name in ("kinked.py", "wald.py"):
        (project.folder / name).unlink()
    assert "nothing to do" in project.command("run", run / "config.yaml").stderr
    assert not list(run.rglob("__pycache__"))


def test_an_importable_module_extends_a_study(project):
    project.study(extensions={"probe": "probe:Probe"}, methods=["probe"], seeds=1)
    project.command("run", "study.yaml", "--", "--until", "train")
    assert project.fitted() == [0]


def test_a_wheel_runs_outside_the_checkout(project, undisturbed, tmp_path):
    pytest.importorskip("hatchling")
    if TOP_LEVEL != REPOSITORY:
        pytest.skip("divcore is not installed from this checkout")
    project.command("--no-isolation", "--outdir", tmp_path, REPOSITORY, module="build")
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site packages", "zip")
    project.environment["PYTHONPATH"] = str(tmp_path / "site packages")
    assert "default: " in project.command("run", "--dry-run").stderr
    run = run_folder(project.command("run", "study.yaml"))
    assert (run.name, project.estimates(run)) == (undisturbed.name, project.estimates(undisturbed))
    assert "site packages" in next(project.results.rglob("snakemake.log")).read_text()


def test_the_examples_of_the_study_reference_can_be_planned(project):
    page = (REPOSITORY / "docs" / "studies.md").read_text()
    study, methods = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    for text, fits in ((study, 11), (study.replace("methods: [div, 2sls]\n", methods), 17)):
        (project.folder / "study.yaml").write_text(text)
        run = project.plan()
        assert f"{fits} of {fits} fits" in run.outline(run.jobs(on_this_machine=True))
