"""What can be said about a data set's instruments without a fit."""

from pathlib import Path

from divcore.data.sample import Sample
from divcore.diagnostics.checks import diagnose
from divcore.plan.tasks import Task
from divcore.steps.notes import write_notes
from divcore.store.entries import SAMPLE, Store


def build(task: Task, store: Store, folder: Path) -> None:
    write_notes(folder, diagnose(Sample.load(store.read("data", task.recipe["data"]) / SAMPLE)))
