"""Fit a method again, to a file less a direct effect of the instrument or less its most influential rows."""

from pathlib import Path

from divcore.data.sample import Sample
from divcore.plan.tasks import Task
from divcore.robustness.examination import refit
from divcore.steps.notes import write_notes
from divcore.store.entries import SAMPLE, Store
from divcore.study.questions import Questions


def build(task: Task, store: Store, folder: Path) -> None:
    recipe = task.recipe
    sample = Sample.load(store.read("data", recipe["data"]) / SAMPLE)
    method = task.component("method").build(device=recipe["device"])
    write_notes(folder, refit(method, sample, Questions(**recipe["questions"]), recipe["direct_effect"]))
