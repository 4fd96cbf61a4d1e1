"""The files through which a plan reaches Snakemake and its jobs."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from divcore.execution import conda, links
from divcore.execution.job import PLACES
from divcore.execution.schedule import SCHEDULE
from divcore.plan.jobs import RULES, Job, local_rules
from divcore.steps.prepare import Run


def set_up(run: Run, pending: Sequence[Job]) -> None:
    """Make the workspace agree with the store, which alone says what is done. The caller holds its lock."""
    workspace, missing = run.workspace, {work.task.key for work in run.absent()}
    for name, text in (_files(run) | {SCHEDULE: json.dumps(describe(run, pending))}).items():
        if not _holds(workspace / name, text):
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text, encoding="utf-8")
    for job in pending:
        (workspace / job.log).unlink(missing_ok=True)
    for job in run.all_jobs:
        tasks = [work.task for work in job.work]
        if missing.isdisjoint(task.key for task in tasks):
            links.link_outputs(workspace, run.store, job.rule, job.name, tasks)
        else:
            links.unlink_outputs(workspace, job.rule, job.name)
            if job.rule in links.SUMMARIES and not pending:
                links.link_summaries(workspace, job.rule, run.folder)


def is_set_up(run: Run) -> bool:
    """Whether the workspace of a finished run needs no change."""
    outputs = (output for job in run.all_jobs for output in links.outputs(job.rule, job.name))
    return (
        not run.absent()
        and all((run.workspace / output).exists() for output in outputs)
        and all(_holds(run.workspace / name, text) for name, text in _files(run).items())
    )


def _holds(file: Path, text: str) -> bool:
    return file.is_file() and file.read_bytes() == text.encode()


def _files(run: Run) -> dict[str, str]:
    places = {
        "results": str(run.store.results),
        "import_path": list(dict.fromkeys(os.path.abspath(entry) for entry in sys.path)),  # noqa: PTH100
    }
    files: dict[str, Any] = {PLACES: places}
    files |= {job.recipe: {"tasks": [vars(work.task) for work in job.work]} for job in run.all_jobs}
    texts = {name: json.dumps(content) for name, content in files.items()}
    return texts | ({conda.FILE: conda.environment_text()} if run.plan.pins else {})


def describe(run: Run, pending: Sequence[Job]) -> dict[str, Any]:
    """Every job of the study by rule and name, with the jobs that it reads from and its resources."""
    makers = {work.task.key: (job.rule, job.name) for job in run.all_jobs for work in job.work}
    jobs: dict[str, dict[str, Any]] = {rule: {} for rule in RULES}
    for job in run.all_jobs:
        keys = {key for work in job.work for key in work.task.needs}
        if job.rule == "compare":  # the rest lie behind these
            keys = {key for key in keys if run.plan.work[key].task.kind in ("estimate", "diagnostics")}
        jobs[job.rule][job.name] = {
            "needs": sorted({makers[key] for key in keys} - {(job.rule, job.name)}),
            "files": sorted({path for work in job.work for path in work.task.paths.values()}),
            **job.resources,
        }
    idle = set(RULES) - {job.rule for job in pending}
    return {
        "run": str(run.folder),
        "jobs": jobs,
        "local": local_rules([*pending, *(job for job in run.all_jobs if job.rule in idle)]),
        "pending": [(job.rule, job.name) for job in pending],
    }
