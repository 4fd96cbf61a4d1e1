"""A job's outputs, as Snakemake sees them: links to the files of its entries in the store.

Snakemake deletes a job's outputs before it runs and after it fails. It then deletes links, and never a fit.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from divcore.plan.tasks import Task
from divcore.store.entries import RECORD, Store

# Where, in a workspace, each rule's jobs have their folders. workflow/rules/ names the same.
FOLDERS = {
    "simulate": "simulated",
    "ingest": "ingested",
    "train": "models",
    "baseline": "baselines",
    "sample": "estimates",
}
# These rules have one job, whose outputs are named as in a run folder.
SUMMARIES = {"compare": ("tables",), "report": ("figures", "report.html")}
# No output: it tells `divcore clean` that the run was finished, even if its folder has since been removed.
SEALED = "sealed"


def outputs(rule: str, name: str) -> tuple[str, ...]:
    """Relative to the workspace."""
    return (f"{FOLDERS[rule]}/{name}",) if rule in FOLDERS else SUMMARIES.get(rule, (SEALED,))


def link_outputs(workspace: Path, store: Store, rule: str, name: str, tasks: Sequence[Task]) -> None:
    if rule in SUMMARIES:
        link_summaries(workspace, rule, store.path(tasks[0].kind, tasks[0].key))
    elif rule in FOLDERS:
        _link(workspace / outputs(rule, name)[0], dict(_named_files(store, tasks)))
    elif not (workspace / SEALED).exists():
        (workspace / SEALED).touch()


def link_summaries(workspace: Path, rule: str, source: Path) -> None:
    """`source` is a store entry or a run folder."""
    for output in SUMMARIES[rule]:
        if (source / output).is_dir():
            _link(workspace / output, {file.name: file for file in (source / output).iterdir()})
        elif (source / output).is_file():
            _link(workspace, {output: source / output})


def unlink_outputs(workspace: Path, rule: str, name: str) -> None:
    for path in (workspace / output for output in outputs(rule, name)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _named_files(store: Store, tasks: Sequence[Task]) -> Iterator[tuple[str, Path]]:
    for task in tasks:
        words = re.sub(r"[^a-z0-9]+", "-", f"{task.step} {task.label}".lower())[:100].strip("-")
        for file in store.path(task.kind, task.key).iterdir():
            if file.name != RECORD:
                yield f"{words}.{task.key[:8]}.{file.name}", file


def _link(folder: Path, files: dict[str, Path]) -> None:
    """Relative, so that the results folder can be moved."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        if not (link := folder / name).exists():
            link.unlink(missing_ok=True)
            try:
                link.symlink_to(os.path.relpath(file.resolve(), folder.resolve()))
            except OSError:  # a file system without links
                shutil.copyfile(file, link)
