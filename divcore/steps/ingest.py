"""Read a file's columns by role."""

import json
from pathlib import Path

from divcore.data.ingest import ingest
from divcore.plan.tasks import Task
from divcore.steps.notes import write_notes
from divcore.store.entries import SAMPLE, SHAPE, Store


def build(task: Task, store: Store, folder: Path) -> None:
    ingested = ingest(task.paths["file"], **task.recipe["reading"])
    ingested.sample.save(folder / SAMPLE)
    (folder / SHAPE).write_text(json.dumps(ingested.sample.shape.to_json()))
    write_notes(folder, ingested.tables)
