"""Draw the figures and write the page."""

import shutil
from pathlib import Path

from divcore.plan.tasks import Task
from divcore.report.page import write_report
from divcore.store.entries import Store


def build(task: Task, store: Store, folder: Path) -> None:
    shutil.copytree(store.read("tables", task.recipe["tables"]) / "tables", folder / "tables")
    write_report(folder, task.recipe["title"], task.recipe["holds_rows"])
    shutil.rmtree(folder / "tables")
