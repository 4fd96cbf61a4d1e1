"""Specification tables, and the commands of the pages on specifications."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from divcore.errors import InputError
from divcore.study.cases import expand
from divcore.study.loading import parse_study

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def study(**changes):
    content = yaml.safe_load(examples("specifications.md", "yaml")[0])
    content["datasets"]["families"] |= changes
    return parse_study(content, Path(), "study.yaml")


def test_the_reference_example():
    exec(examples("specifications.md", "python")[0], made := {})
    assert made["model"].coefficients()["estimate"][0] == pytest.approx(0.1, abs=0.02)


def test_each_specification_replaces_only_its_own_keys():
    written = expand(study(weights="fsize", clusters=["marr", "male"], categorical="inc")).config
    written["datasets"]["families"]["specifications"]["Plain"] = {"weights": []}
    plain, income, ages = (case.dataset for case in expand(parse_study(written, Path(), "again")).cases)
    assert (plain.weights, plain.clusters, plain.categorical) == (None, ["marr", "male"], [])
    assert (income.weights, income.covariates, income.categorical) == ("fsize", ["inc"], ["inc"])
    assert (ages.outcome, ages.clusters) == (None, "age")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"specifications": {"a": {"covariate": "inc"}}}, "Did you mean 'covariates'"),
        (
            {"specifications": {"a": {"formula": "y ~ eval(a) | x ~ z"}}},
            "specification 'a'.*unknown function",
        ),
        ({"formula": "nettfa ~ 1 | p401k ~ e401k"}, "specification 'Income'.*contradict"),
        ({"instrument": {"one": "e401k"}}, "both list variants"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        study(**changes)


def test_the_second_tutorial(public_data, tmp_path, monkeypatch):
    """The commands as written, for 2SLS alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copy(public_data / "china_shock.csv", tmp_path)
    page = "tutorial-fixed-effects.md"
    Path("china.yaml").write_text(examples(page, "yaml")[0])
    options = "--seeds 1 --method 2sls --cores 1", "--method 2sls --cores 1"
    fit, run = (
        subprocess.run(f"{command.strip()} {more}", shell=True, capture_output=True, text=True)
        for command, more in zip(examples(page, "sh"), options, strict=True)
    )
    assert fit.returncode == run.returncode == 0, fit.stderr + run.stderr
    assert examples(page, "text")[0].strip() in fit.stderr
    folder = Path(run.stdout.splitlines()[-1])
    table = pd.read_csv(folder / "tables/specifications.csv")
    assert list(table["specification"]) == ["Period", "Divisions", "Zones"] and set(table["rows"]) == {1444}
    (row,) = re.findall(r"\| 2SLS: shock .*", (DOCS / page).read_text(encoding="utf-8"))
    for shown in (folder / "report.html", folder / "tables/specifications.tex"):
        assert all(number in shown.read_text(encoding="utf-8") for number in re.findall(r"\d\.\d+", row))
