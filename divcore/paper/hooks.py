"""Where the workflow hands over to the paper's analyses."""

import warnings
from pathlib import Path

import pandas as pd

from divcore.data.sample import Sample
from divcore.errors import InputError, NotIdentifiedWarning
from divcore.estimate.record import Estimate
from divcore.methods.base import Method
from divcore.paper import single_cell, slopes
from divcore.paper.means import error_on_test_file
from divcore.paper.verdicts import verdict_table
from divcore.tables.files import write_table
from divcore.tables.inputs import DatasetNotes, Skipped


def score_test_files(
    estimate: Estimate,
    method: Method,
    sample: Sample,
    experiment: str | None,
    test_files: list[Path],
    refits: bool,
) -> None:
    """Add one fit's scores on the test files of its data set."""
    if len(test_files) != (needed := 2 if experiment == "single_cell" else 1):
        raise InputError(f"`test` lists {len(test_files)} files, and this experiment takes {needed}.")
    if not method.identified:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotIdentifiedWarning)  # the estimate's status says it
        if experiment == "single_cell":
            test = single_cell.read_test_rows(test_files[0], test_files[1], sample)
            errors = single_cell.environment_errors(method, sample, test)
            estimate.add("environment_errors", errors)
            scores = {f"environment_mse_{s}": float(errors["error"].agg(s)) for s in ("min", "median", "max")}
            if refits:
                scores["instability"] = single_cell.instability(method, sample, test)
        else:
            scores = {"test_file_mse": error_on_test_file(method, test_files[0])}
    estimate.add_scores(
        {metric: value for metric, value in scores.items() if pd.notna(value)}, method.outcomes[0]
    )


def write_paper_tables(
    run: Path, tables: dict[str, pd.DataFrame], datasets: list[DatasetNotes], skipped: list[Skipped]
) -> None:
    """Write `slopes.csv`, by seed, and `verdicts.csv`."""

    def named(prefix: str) -> list[str]:
        return [notes.dataset for notes in datasets if notes.family.startswith(prefix)]

    effects = tables["effects_by_seed"]
    by_seed = pd.concat(
        [
            slopes.coefficient_errors(effects, named("two_treatments")),
            slopes.slopes(effects, named("colonial")),
        ]
    )[[*slopes.FIT, "metric", "value"]]
    if len(by_seed):
        write_table(run, "slopes", by_seed)
    sources = {notes.dataset: notes.source for notes in datasets}
    verdicts = verdict_table(pd.concat([tables["scores"], by_seed]), tables["fits"], sources, skipped)
    if len(verdicts):
        write_table(run, "verdicts", verdicts)
