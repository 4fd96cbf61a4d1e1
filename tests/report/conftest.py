import warnings

import numpy as np
import pandas as pd
import pytest

from divcore.errors import NotIdentifiedWarning
from divcore.steps.prepare import prepare
from divcore.steps.runner import run_task
from divcore.study.loading import parse_study


def run_study(folder, study):
    run = prepare(parse_study(study, folder, "the test"), folder / "results")
    with warnings.catch_warnings(action="ignore", category=NotIdentifiedWarning):
        for work in run.missing():
            run_task(run.store, work.task)
    return run.folder


@pytest.fixture(scope="session")
def finished():
    return run_study


@pytest.fixture(scope="session")
def hostile_survey():
    """The true slope is 2000. Every column name is an attack on some output format."""
    rng = np.random.default_rng(0)
    z, h, e, u, noise = rng.normal(size=(5, 400))
    x = z + h + u
    columns = {"<script>alert(1)</script>": 1000 * (2 * x - h + e), "=1+1": x, "a b; rm": z, "noise": noise}
    frame = pd.DataFrame(columns | {r"$\bad{x_1}$ & 5%": rng.choice(["<b>", "@b"], 400)})
    frame.iloc[:7, 2] = np.nan
    return frame


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory, hostile_survey):
    """A finished run with a file, a useless instrument, two simulations and a skipped method."""
    folder = tmp_path_factory.mktemp("report")
    hostile_survey.to_csv(folder / "survey.csv", index=False)
    outcome, treatment, instrument, noise, covariate = hostile_survey.columns
    roles = {"file": "survey.csv", "outcome": outcome, "treatment": treatment, "covariates": covariate}
    groups = {r"$\bad$": {"among": {covariate: "<b>"}}}
    datasets = {
        "../../survey": roles
        | {"instrument": instrument, "questions": {"thresholds": [0], "groups": groups}},
        "useless": roles | {"instrument": noise},
        "illustration": {"simulate": "illustration", "n": 300},
        "zeros": {"simulate": "zeros", "n": 300, "methods": ["div", "2sls", "imbens_newey"]},
    }
    methods = {"div": {"replicates": 4}, "2sls": {}, "ols": {}}
    return run_study(
        folder,
        {"name": "trial", "title": "</title><i>", "seeds": 1, "methods": methods, "datasets": datasets},
    )
