"""Everyone's curves from one saved model. They are the slowest answers, and few questions change them."""

from pathlib import Path

from divcore.estimate.answers import answer
from divcore.estimate.layout import lay_out
from divcore.plan.tasks import Task
from divcore.store.entries import MODEL, TABLES, Store
from divcore.study.questions import Questions


def build(task: Task, store: Store, folder: Path) -> None:
    method = task.component("method").cls.load(store.read("fit", task.recipe["fit"]) / MODEL)
    questions = Questions.model_validate(task.recipe["questions"])
    layout = lay_out(questions, method.treatments, method.margins)
    answer(method, layout, questions, parts=["curves"]).save(folder / TABLES)
