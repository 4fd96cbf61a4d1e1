"""Runs the manual's examples, and follows its links."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
import yaml

from divcore.cli.app import app
from divcore.study.questions import Questions

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["../README.md", "../CHANGELOG.md", *sorted(page.name for page in DOCS.glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def run_python(page):
    names = {}
    exec("\n".join(examples(page, "python")), names)
    return names


def test_the_python_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = run_python("python.md")
    assert made["lower"] < made["effect"] < made["upper"]
    assert float(made["effect"]) == pytest.approx(2, abs=0.25)
    assert made["classical"]["estimate"].iloc[0] == pytest.approx(2, abs=0.25)
    assert made["all_at_sixty"] - made["means"] == pytest.approx(2, abs=0.6)
    shapes = [
        made[name].shape for name in ("draws", "means", "deciles", "below", "effect", "quantile_effects")
    ]
    assert shapes == [(3, 500), (3,), (3, 2), (3, 3), (), (3,)]
    assert made["same"].ate(1, 0) == made["effect"]


@pytest.mark.filterwarnings("ignore::divcore.errors.ExtrapolationWarning")
def test_the_questions_page():
    made = run_python("questions.md")
    assert made["compliers"].share() == pytest.approx(0.683, abs=0.05)
    assert made["fewer_poor"] < 1


def test_the_page_for_users_of_other_tools(tmp_path, monkeypatch):
    pyfixest = pytest.importorskip("pyfixest")
    made = run_python("other-tools.md")
    theirs = pyfixest.feols(made["formula"], made["data"], weights="pop", vcov={"CRV1": "state"})
    assert made["quantiles"].shape == (2, 2)
    monkeypatch.chdir(tmp_path)
    made["data"].to_stata("wages.dta", write_index=False)
    (command,) = examples("other-tools.md", "sh")
    arguments = [sys.executable, "-m", *shlex.split(command), "--method", "2sls"]
    run = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    ours = pd.read_csv(Path(run, "tables/specifications.csv")).iloc[0]
    assert [ours["estimate"], ours["std_error"]] == pytest.approx(
        [theirs.coef()["educ"], theirs.se()["educ"]]
    )


def test_the_baselines_and_simulators_pages(capsys):
    assert run_python("simulators.md")["draws"].shape == (2, 1000, 1)
    run_python("baselines.md")
    numbers = [float(number) for number in re.findall(r"\d\.\d+", capsys.readouterr().out)]
    assert numbers == pytest.approx([1] * 5, abs=0.25)


def test_the_readme():
    z, w, hidden = np.random.default_rng(0).normal(size=(3, 200))
    names = {"y": z + w + 2 * hidden + np.sin(np.arange(200)), "x": z + hidden, "z": z, "w": w}
    exec(examples("../README.md", "python")[0].replace("100", "10"), names)
    lower, upper = names["model"].interval("ate", 1, 0)
    assert lower < 1 < upper


@pytest.mark.parametrize("page", PAGES)
def test_every_command_is_one_that_divcore_takes(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r'(?m)^divcore (?:"[^"]*"|.)*', "".join(examples(page, "sh")).replace("\\\n", "")):
        _, name, *arguments = shlex.split(line.partition(" -- ")[0], comments=True)
        assert commands[name].make_context(name, arguments, obj=[]).params


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (DOCS / page).parent / file if file else DOCS / page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_robustness_page():
    tables = run_python("robustness.md")["tables"]
    assert set(tables["sensitivity"].query("check == 'direct_effect'")["value"]) == {0, 0.1, 0.2}


def test_the_results_page_names_every_question_and_table(run_folder):
    (example,) = examples("results.md", "yaml")
    assert len(Questions(**yaml.safe_load(example)["questions"]).groups) == 2
    page = (DOCS / "results.md").read_text(encoding="utf-8")
    names = [*Questions.model_fields, *(path.name for path in run_folder.glob("tables/*.csv"))]
    names += list(pd.read_csv(run_folder / "tables/scores.csv")["metric"])
    assert [name for name in names if f"`{name}`" not in page] == []


def test_the_tutorial(tmp_path, monkeypatch):
    """The commands as written, on every tenth household and with few replicates."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def shell(command):
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    copy, *fits = examples("tutorial.md", "sh")
    shell(copy)
    savings = pd.read_csv("savings.csv")
    savings.iloc[::10].to_csv("savings.csv", index=False)
    first, second = (shell(f"{fit.strip()} --seeds 1 --replicates 2 --cores 1") for fit in fits)
    assert "Moving p401k from 0 to 1 changes the mean of nettfa by" in first.stdout + first.stderr
    before, after = (Path(done.stdout.splitlines()[-1], "tables") for done in (first, second))
    assert (before / "fits.csv").read_bytes() == (after / "fits.csv").read_bytes()
    assert len(pd.read_csv(after / "draws.csv")) == 2 * 2 * 1000
    assert set(run_python("tutorial.md")["effects"]["group"]) == {"all", "inc=..30"}


def test_the_tutorials_classical_estimates():
    from divcore.methods.ols import OLS
    from divcore.methods.two_stage import TwoStageLeastSquares

    data = pd.read_csv(DOCS.parent / "divcore/data/shipped/401ksubs.csv")
    columns = data["nettfa"], data["p401k"], data["e401k"], data[["inc", "age", "marr", "fsize"]]
    for method in (OLS, TwoStageLeastSquares):
        assert f"| {method().fit(*columns).ate(1, 0):.2f} |" in (DOCS / "tutorial.md").read_text(
            encoding="utf-8"
        )
