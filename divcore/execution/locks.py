"""One command at a time works on a run. The system releases these locks however their holder ends."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


def lock_of(workspace: Path) -> BaseFileLock:
    """Held while a command works on this run."""
    return FileLock(workspace.with_suffix(".lock"))


def scheduler_lock(workspace: Path) -> BaseFileLock:
    """Held by Snakemake, which carries on if only the `divcore` process that started it is killed."""
    return FileLock(workspace / "snakemake.lock")


@contextmanager
def wait_for_turn(workspace: Path) -> Iterator[None]:
    workspace.parent.mkdir(parents=True, exist_ok=True)
    with _patiently(lock_of(workspace)):
        workspace.mkdir(exist_ok=True)
        with _patiently(scheduler_lock(workspace)):
            pass
        yield


def _patiently(lock: BaseFileLock) -> AbstractContextManager[object]:
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        print("Another command is running this study in this folder. Waiting for it.", file=sys.stderr)
        return lock.acquire()
