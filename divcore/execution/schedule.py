"""A study's jobs as the rules of workflow/ read them: inputs, outputs and resources."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from divcore.errors import InputError
from divcore.execution.links import outputs
from divcore.store.runs import MANIFEST, is_finished

SCHEDULE = "schedule.json"
# What the rule `verify` writes.
VERIFICATION = "verification.txt"

JobName = tuple[str, str]


def is_plain(path: str | Path) -> bool:
    """Snakemake takes braces for wildcards, and a cluster's executor does not quote every other sign."""
    return bool(re.fullmatch(r"[\w./ +@-]*", str(path)))


def _seen_from_here(path: Path) -> str:
    if is_plain(usual := path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path):
        return str(usual)
    if is_plain(relative := os.path.relpath(path.resolve())):
        return relative
    raise InputError(f"Snakemake cannot name {path} from here. Choose a results folder with a plainer name.")


class Schedule:
    """Paths are as Snakemake names them from its working directory.

    `forced` says whether a flag such as --forcerun makes Snakemake run jobs that are done.
    """

    def __init__(self, workspace: Path, content: dict[str, Any]) -> None:
        self.workspace, self.run = workspace, Path(content["run"])
        self.jobs: dict[str, dict[str, Any]] = content["jobs"]
        self.local_rules: list[str] = content["local"]
        self.pending: list[JobName] = [(rule, name) for rule, name in content["pending"]]
        self._pending = set(self.pending)
        self._prefix = _seen_from_here(workspace)
        self.manifest = f"{_seen_from_here(self.run)}/{MANIFEST}"
        (self.name,) = self.jobs["seal"]

    def path(self, name: str) -> str:
        return name if self._prefix == "." else f"{self._prefix}/{name}"

    def inputs(self, job: JobName, makers: Iterable[str], forced: bool) -> list[str]:
        """The outputs of the rules `makers` that a job waits for."""
        needs = self._needs(job)
        if job not in self._pending:
            # Jobs share inputs, and one that is done must not run again because another's input is new.
            needs = [need for need in needs if forced or need not in self._pending]
        elif job[0] in ("compare", "seal"):
            needs += self._loose_ends(job)
        return self._outputs(need for need in needs if need[0] in makers)

    def files(self, job: JobName) -> list[str]:
        """The user's files that a job reads, where Snakemake can name them. The recipe has them all."""
        return list(filter(is_plain, self.jobs[job[0]][job[1]]["files"]))

    def targets(self, forced: bool) -> list[str]:
        """A finished run is never an output of a job that runs, since Snakemake would delete or touch it."""
        if not is_finished(self.run):
            return [self.manifest]
        if forced:
            return [self.path(VERIFICATION), *self._outputs(self.pending)]
        return self._outputs(self.pending) or [self.manifest]

    def _needs(self, job: JobName) -> list[JobName]:
        return [(rule, name) for rule, name in self.jobs[job[0]][job[1]]["needs"]]

    def _loose_ends(self, job: JobName) -> list[JobName]:
        """Earlier jobs that no other waits for, as when a fit is damaged and its estimate is not."""
        awaited = {need for other in self.pending for need in self._needs(other)}
        if job[0] == "seal" and ("compare", self.name) in self._pending:
            return []
        return [other for other in self.pending[: self.pending.index(job)] if other not in awaited]

    def _outputs(self, jobs: Iterable[JobName]) -> list[str]:
        return [self.path(output) for job in jobs for output in outputs(*job)]
