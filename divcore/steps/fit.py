"""Fit one method to one data set with one seed."""

import time
from functools import partial
from pathlib import Path

from divcore.data.sample import Sample
from divcore.plan.tasks import Task
from divcore.store.entries import MODEL, SAMPLE, Store


def build(task: Task, store: Store, folder: Path) -> dict[str, float]:
    recipe, component = task.recipe, task.component("method")
    sample = Sample.load(store.read("data", recipe["data"]) / SAMPLE)
    method = component.build(seed=recipe["seed"], device=recipe["device"])
    fit = method.fit_sample
    if "shared" in recipe:
        shared = component.cls.load(store.read("fit", recipe["shared"]) / MODEL, recipe["device"])
        fit = partial(method.fit_from, shared)
    cpu, wall = time.process_time(), time.perf_counter()
    fit(sample)
    timings = {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}
    method.save(folder / MODEL)
    return {name: round(seconds, 4) for name, seconds in timings.items()}
