"""The runs in a results folder, and the store space that none of them needs."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from divcore.audit.integrity import Manifest
from divcore.audit.manifest_schema import check_manifest
from divcore.errors import InputError
from divcore.execution.job import read_tasks
from divcore.execution.links import SEALED
from divcore.execution.locks import lock_of
from divcore.store.entries import KINDS, Store
from divcore.store.runs import MANIFEST, read_manifest

_LISTED = ("study", "created", "fits", "entries", "holds_user_rows")


@dataclass(frozen=True)
class FinishedRun:
    """`manifest` is None if it is damaged or from a newer divcore."""

    folder: Path
    manifest: Manifest | None


@dataclass(frozen=True)
class Unneeded:
    path: Path
    size: int


def finished_runs(results: Path) -> list[FinishedRun]:
    """Oldest first."""
    if not results.is_dir():
        raise InputError(f"There is no results folder {results}. Name one with --results.")
    runs = []
    for path in sorted(results.glob(f"*/*/{MANIFEST}")):
        try:
            manifest = read_manifest(path.parent)
            check_manifest(manifest)
            runs.append(FinishedRun(path.parent, {name: manifest[name] for name in _LISTED}))
        except ValueError:
            runs.append(FinishedRun(path.parent, None))
    return sorted(runs, key=lambda run: run.manifest["created"] if run.manifest else "")


@contextlib.contextmanager
def idle(store: Store) -> Iterator[None]:
    """Keeps known runs from starting, and refuses if one is under way: its entries are in no manifest yet."""
    with contextlib.ExitStack() as held:
        for workspace in _workspaces(store):
            try:
                held.enter_context(lock_of(workspace).acquire(blocking=False))
            except Timeout:
                raise InputError(
                    f"Run {workspace.name} is under way in {store.results}. Wait for it."
                ) from None
        yield


def unneeded(store: Store, include_unfinished: bool = False) -> list[Unneeded]:
    """Entries that no run uses, what killed jobs left behind, and the logs of runs that are over.

    An interrupted run keeps what it needs to resume, unless `include_unfinished`.
    """
    needed: set[str] = set()
    runs = finished_runs(store.results)
    for run in runs:
        if run.manifest is None:
            raise InputError(
                f"{run.folder / MANIFEST} is damaged or too new, so what that run needs is unknown. "
                "Move the run away, or upgrade divcore."
            )
        needed.update(run.manifest["entries"])
    paths = list((store.root / "partial").glob("*"))
    for workspace in _workspaces(store):
        seals = list(workspace.glob("jobs/seal/*.json"))
        sealed = (workspace / SEALED).exists() or any(workspace.glob("done/seal/*"))  # the latter until 0.1.0
        over = sealed or any(run.folder.name == workspace.name for run in runs)
        if over or include_unfinished or not seals:
            paths.append(workspace)
        else:
            needed.update(
                key for file in seals for task in read_tasks(file) for _, key in task.recipe["entries"]
            )
    paths += [path for kind in KINDS for path in (store.root / kind).glob("*") if path.name not in needed]
    return [Unneeded(path, size_of(path)) for path in sorted(paths)]


def size_of(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _workspaces(store: Store) -> list[Path]:
    return sorted(path for path in (store.root / "work").glob("*") if path.is_dir())
