"""Bounds, checks of the instrument and the sensitivity of 2SLS, for a file."""

from pathlib import Path

from divcore.data.sample import Sample
from divcore.plan.tasks import Task
from divcore.robustness.examination import examine
from divcore.steps.notes import write_notes
from divcore.store.entries import SAMPLE, Store
from divcore.study.questions import Questions


def build(task: Task, store: Store, folder: Path) -> None:
    recipe = task.recipe
    keys = [recipe["data"], *recipe["placebos"]]
    sample, *placebos = (Sample.load(store.read("data", key) / SAMPLE) for key in keys)
    write_notes(folder, examine(sample, Questions(**recipe["questions"]), placebos, recipe["direct_effects"]))
