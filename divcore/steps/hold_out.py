"""Fit a generator to part of a file, and compare its draws with the other rows."""

from pathlib import Path

from divcore.data.sample import Sample
from divcore.diagnostics.held_out import held_out_fit
from divcore.div.preparation.prepared import prepare
from divcore.plan.tasks import Task
from divcore.steps.notes import write_notes
from divcore.store.entries import SAMPLE, Store


def build(task: Task, store: Store, folder: Path) -> None:
    sample = Sample.load(store.read("data", task.recipe["data"]) / SAMPLE)
    method = task.component("method").build(device=task.recipe["device"])
    write_notes(folder, {"diagnostics": held_out_fit(method, prepare(sample)[0])})
