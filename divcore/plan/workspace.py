"""The files through which a plan reaches Snakemake and its jobs."""

import dataclasses
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from divcore.plan.jobs import Job, local_rules
from divcore.plan.tasks import Task
from divcore.store.entries import Store


def lock_of(workspace: Path) -> BaseFileLock:
    """Held while a command works on this run. The system releases it however that command ends."""
    return FileLock(workspace.with_suffix(".lock"))


def scheduler_lock(workspace: Path) -> BaseFileLock:
    """Held by Snakemake, which carries on if only the `divcore` process that started it is killed."""
    return FileLock(workspace / "snakemake.lock")


@contextmanager
def wait_for_turn(workspace: Path) -> Iterator[None]:
    workspace.mkdir(parents=True, exist_ok=True)
    with _patiently(lock_of(workspace)):
        with _patiently(scheduler_lock(workspace)):
            pass
        yield


def _patiently(lock: BaseFileLock) -> AbstractContextManager[object]:
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        print("Another command is running this study in this folder. Waiting for it.", file=sys.stderr)
        return lock.acquire()


def write_schedule(workspace: Path, store: Store, jobs: Sequence[Job]) -> None:
    """Start afresh: the store alone says what is done, so nothing that a killed run left here matters."""
    for leftover in ("done", "jobs", ".snakemake"):
        shutil.rmtree(workspace / leftover, ignore_errors=True)
    receipts = {work.task.key: job.receipt for job in jobs for work in job.work}
    shared = {
        "results": str(store.results),
        "import_path": [str(Path(entry).absolute()) for entry in sys.path],
    }
    described = {}
    for job in jobs:
        (workspace / job.log).unlink(missing_ok=True)
        tasks = [work.task for work in job.work]
        file = workspace / "jobs" / job.rule / f"{job.name}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(shared | {"tasks": list(map(dataclasses.asdict, tasks))}))
        needs = {receipts[key] for task in tasks for key in task.needs if key in receipts} - {job.receipt}
        described[job.receipt] = {"label": job.label, "needs": sorted(needs), **job.resources}
    (workspace / "schedule.json").write_text(json.dumps({"jobs": described, "local": local_rules(jobs)}))


def extend_import_path(file: Path) -> None:
    """Let a job find the modules that planning found, although it starts in another folder."""
    sys.path += [entry for entry in json.loads(file.read_bytes())["import_path"] if entry not in sys.path]


def read_job(file: Path) -> tuple[Store, list[Task]]:
    content = json.loads(file.read_bytes())
    return Store(Path(content["results"])), [Task(**task) for task in content["tasks"]]
