"""Fit one method to one data set with one seed."""

import time
from pathlib import Path

from divcore.data.sample import Sample
from divcore.plan.tasks import Task
from divcore.store.entries import MODEL, SAMPLE, Store


def build(task: Task, store: Store, folder: Path) -> dict[str, float]:
    sample = Sample.load(store.read("data", task.recipe["data"]) / SAMPLE)
    method = task.component("method").build(seed=task.recipe["seed"], device=task.recipe["device"])
    cpu, wall = time.process_time(), time.perf_counter()
    method.fit_sample(sample)
    timings = {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}
    method.save(folder / MODEL)
    return {name: round(seconds, 4) for name, seconds in timings.items()}
