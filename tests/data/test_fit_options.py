"""No option of `divcore fit`, and no key of a study, is silently dropped."""

import json
import sys

import pytest

from divcore.cli import main
from divcore.store.entries import TABLES

ROLES = ["--outcome", "assets", "--treatment", "years", "--instrument", "eligible", "--method", "2sls"]


@pytest.fixture
def command(survey, tmp_path, monkeypatch, capsys):
    """Runs in this process, as far as reading the file. Returns the exit status and the messages."""
    monkeypatch.chdir(tmp_path)
    survey.assign(health=["poor", "fair", "good"] * 20).to_csv("a.csv", index=False, encoding="cp850")

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["divcore", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, capsys.readouterr().err

    return command


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--clusters region --clusters id --clusters health", "one column or two"),
        ("--formula assets~income|income2~eligible", "treatment given (years) and the formula's (income2)"),
        ("--formula assets~1|region|years~eligible --fixed-effect id", "contradict the formula's"),
        ("--formula assets~lg(income)|years~eligible", "unknown function 'lg'"),
        ("--formula assets~incom|years~eligible", "incom"),
        ("--frequencies region", "must be a whole number"),
        ("--weights income --weights=years", "--weights is given 2 times"),
        ("--seeds 1 --seeds 2", "--seeds is given 2 times"),
        ("--save-models --no-save-models", "--save-models is given 2 times"),
        ("--categorical income", "'income', which has no role"),
        ("--ordered health=poor,fair,good", "'health', which has no role"),
        ("--encoding latin-99", "'latin-99' is no encoding"),
        ("--threshold good", "outcome 'assets' has no level 'good'"),
        ("--contrast 1,000,2,000", "needs two parts"),
    ],
)
def test_what_fit_refuses(command, options, message):
    status, said = command("fit", "a.csv", *ROLES, *options.split(), "--dry-run")
    assert status == 2 and message in said


@pytest.mark.parametrize(
    "options",
    ["--cores 1 --cores 2", "--set div.linear=true --set div.linear=false", "--swap div=ols --swap div=2sls"],
)
def test_run_refuses_an_option_given_twice(command, options):
    status, said = command("run", *options.split())
    assert status == 2 and "Keep one" in said


def test_the_reading_options_reach_the_file(command, tmp_path):
    options = (
        "--outcome health --ordered health=poor,fair,good --encoding cp850 --covariate region --missing Bern"
    )
    assert not command("fit", "a.csv", *ROLES[2:], *options.split(), "--threshold", "fair", "--dry-run")[0]
    (columns,) = (json.loads(path.read_bytes())["columns"] for path in tmp_path.rglob(TABLES))
    assert columns["read_as"][0] == "ordered: 'poor' as 0, 'fair' as 1, 'good' as 2"
    assert columns["read_as"][-1] == "binary: 'Genève', 'Zürich'"
