"""Gather a study's estimates into its tables."""

import functools
from pathlib import Path

from divcore.estimate.record import Estimate
from divcore.plan.tasks import Task
from divcore.steps.notes import read_notes
from divcore.store.entries import TABLES, Store
from divcore.study.registry import load_class
from divcore.tables.inputs import DatasetNotes, LabelledEstimate, Skipped
from divcore.tables.write import write_tables


def build(task: Task, store: Store, folder: Path) -> None:
    load = functools.cache(lambda key: Estimate.load(store.read("estimate", key) / TABLES))

    @functools.cache
    def fit_seconds(key: str) -> float:
        """What the fit would take alone, so a shared part counts for each seed."""
        record = store.require("fit", key)
        shared = record["recipe"].get("shared")
        return record["cpu_seconds"] + (fit_seconds(shared) if shared else 0)

    estimates = [
        LabelledEstimate(
            **{name: fit[name] for name in ("dataset", "method", "seed", "fit_key", "data_key")},
            fit_seconds=fit_seconds(fit["fit_key"]),
            estimate=load(fit["estimate_key"]),
        )
        for fit in task.recipe["fits"]
    ]
    datasets = [
        DatasetNotes(
            **{name: row[name] for name in ("dataset", "family", "setting", "source", "simulated")},
            tables=read_notes([store.read(kind, key) for kind, key in row["notes"]]),
        )
        for row in task.recipe["datasets"]
    ]
    skipped = [Skipped(**row) for row in task.recipe["skipped"]]
    tables = write_tables(folder, estimates, datasets, skipped)
    if "hook" in task.targets:
        load_class(task.targets["hook"])(folder, tables, datasets, skipped)
