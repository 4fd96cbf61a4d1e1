"""Fit one method to one data set with one seed."""

import contextlib
import importlib
import time
from pathlib import Path

from divcore.data.sample import Sample
from divcore.plan.tasks import Task
from divcore.store.code import sources
from divcore.store.entries import MODEL, SAMPLE, Store


def build(task: Task, store: Store, folder: Path) -> dict[str, float]:
    sample = Sample.load(store.read("data", task.recipe["data"]) / SAMPLE)
    method = task.component("method").build(seed=task.recipe["seed"], device=task.recipe["device"])
    _import_libraries(task.targets["method"], method.uses_torch)
    cpu, wall = time.process_time(), time.perf_counter()
    method.fit_sample(sample)
    timings = {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}
    method.save(folder / MODEL)
    return {name: round(seconds, 4) for name, seconds in timings.items()}


def _import_libraries(target: str, uses_torch: bool) -> None:
    """Methods import their libraries on first use, which would be timed as part of a job's first fit."""
    for module in sorted(sources(target).outside):
        if module.startswith(("scipy", "linearmodels")) or (uses_torch and module == "torch"):
            with contextlib.suppress(ModuleNotFoundError):  # a name inside a module, such as scipy.stats.norm
                importlib.import_module(module)
