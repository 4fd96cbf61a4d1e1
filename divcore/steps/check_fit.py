"""Compare the rows that a fitted generator makes with the file that it was fitted to."""

from pathlib import Path

from divcore.data.sample import Sample
from divcore.diagnostics.generated import generated_checks
from divcore.plan.tasks import Task
from divcore.steps.notes import write_notes
from divcore.store.entries import MODEL, SAMPLE, Store


def build(task: Task, store: Store, folder: Path) -> None:
    sample = Sample.load(store.read("data", task.recipe["data"]) / SAMPLE)
    model = task.component("method").cls.load(store.read("fit", task.recipe["fit"]) / MODEL)
    write_notes(folder, {"diagnostics": generated_checks(model, sample)})
