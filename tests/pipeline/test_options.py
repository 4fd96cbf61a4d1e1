"""The study that a command's options stand for. No job runs."""

import re
import shlex
from pathlib import Path

import pytest

from divcore.cli import execution
from divcore.cli.app import app
from divcore.errors import InputError
from divcore.study.cases import expand


@pytest.fixture
def study_of(monkeypatch):
    studies = []
    monkeypatch.setattr(execution, "execute", lambda study, *_: studies.append(study))

    def study_of(command):
        app(shlex.split(command)[1:], obj=[], standalone_mode=False)
        return studies[-1]

    return study_of


def test_the_documented_commands_give_the_recipe_the_papers_training(study_of):
    page = (Path(__file__).parents[2] / "docs" / "paper.md").read_text(encoding="utf-8").replace("\\\n", "")
    means, quantiles = (expand(study_of(line)).cases for line in re.findall(r"divcore run .* --set .*", page))
    assert (len(means), len(quantiles)) == (9, 2)
    for case in means:
        assert case.methods["div_reference"].settings.items() >= {"blocks": 4, "epochs": 10_000}.items()
    for case in quantiles:
        assert case.methods["div_reference"].settings.items() >= {"epochs": 20_000, "lr": 1e-4}.items()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("dvi.replicates=3", "--set: unknown method 'dvi'"),
        ("div.replicate=3", "Did you mean 'replicates'"),
        ("replicates=3", "needs two parts"),
        ("div.replicates=[", "is not a value"),
    ],
)
def test_a_bad_setting_is_refused(study_of, assignment, message):
    with pytest.raises(InputError, match=message):
        expand(study_of(f"divcore run --set {assignment}"))


def test_fit_keeps_the_zeros_of_codes_and_can_leave_the_models_out(study_of):
    roles = "--outcome y --treatment x --instrument z"
    study = study_of(f"divcore fit a.csv {roles} --rows item=01,1.10,20 --no-save-models").study
    assert study.datasets["a"].rows == {"item": ["01", "1.10", 20]}
    assert not study.save_models
