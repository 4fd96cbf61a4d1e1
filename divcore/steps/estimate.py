"""Answer a study's questions from one saved model."""

import warnings
from pathlib import Path

from divcore.data.sample import Sample
from divcore.errors import ExtrapolationWarning, NotIdentifiedWarning
from divcore.estimate.answers import estimate_fit
from divcore.estimate.record import Estimate
from divcore.plan.tasks import Task
from divcore.store.entries import MODEL, SAMPLE, TABLES, Store
from divcore.study.questions import Questions
from divcore.study.registry import load_class


def build(task: Task, store: Store, folder: Path) -> None:
    recipe = task.recipe
    sample = Sample.load(store.read("data", recipe["data"]) / SAMPLE)
    method = task.component("method").cls.load(store.read("fit", recipe["fit"]) / MODEL)
    truth = task.component("truth").build() if "truth" in task.targets else None
    questions = Questions.model_validate(recipe["questions"])
    own = {name: task.targets.get(f"statistic {name}") for name in questions.statistics}
    functions = {name: load_class(target) for name, target in own.items() if target}
    curves = None
    if "curves" in recipe:
        curves = Estimate.load(store.read("estimate", recipe["curves"]) / TABLES).tables["curves"]
    with warnings.catch_warnings(action="ignore", category=NotIdentifiedWarning):  # the tables say so
        warnings.simplefilter("ignore", ExtrapolationWarning)
        estimate = estimate_fit(method, sample, questions, truth, functions, curves)
        if "hook" in task.targets:
            tests = [Path(task.paths[checksum]) for checksum in recipe["tests"]]
            load_class(task.targets["hook"])(
                estimate, method, sample, recipe["experiment"], tests, recipe["refits"]
            )
    estimate.save(folder / TABLES)
