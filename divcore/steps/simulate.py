"""Draw one data set from a simulator."""

from pathlib import Path

import numpy as np

from divcore.data.sample import Sample
from divcore.plan.tasks import Task
from divcore.store.entries import SAMPLE, Store


def draw(task: Task) -> Sample:
    return task.component("scenario").build().simulate(np.random.default_rng(task.recipe["seed"]))


def build(task: Task, store: Store, folder: Path) -> None:
    draw(task).save(folder / SAMPLE)
