"""Everything before the first job: plan, check the input, and see what the store lacks."""

import json
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from divcore.data.shape import Shape
from divcore.errors import InputError
from divcore.plan.jobs import Job, Work, pack
from divcore.plan.plan import Plan
from divcore.plan.planner import make_plan
from divcore.plan.tasks import Task
from divcore.steps.runner import run_task
from divcore.store import runs
from divcore.store.entries import KINDS, SAMPLE, SHAPE, Store, require_writable
from divcore.study.loading import StudyFile


@dataclass(frozen=True)
class Run:
    """A planned study and where its results go."""

    plan: Plan
    store: Store

    @property
    def folder(self) -> Path:
        return self.store.run_folder(self.plan.study.study.name, self.plan.run_id)

    @property
    def workspace(self) -> Path:
        return self.store.workspace(self.plan.run_id)

    @cached_property
    def all_jobs(self) -> list[Job]:
        """Done or not, so that a study has the same jobs before and after it has run."""
        return pack(list(self.plan.work.values()))

    def absent(self) -> list[Work]:
        """The work whose results are not there, or not intact."""
        *entries, seal = self.plan.work.values()
        absent = [work for work in entries if not self.store.record(work.task.kind, work.task.key)]
        return absent if runs.is_finished(self.folder) else [*absent, seal]

    def missing(self) -> list[Work]:
        """The work left. A finished run needs no store, so for one, only damage to the store is work."""
        missing = self.absent()
        if not runs.is_finished(self.folder):
            return missing
        damaged = any(self.store.path(work.task.kind, work.task.key).exists() for work in missing)
        return missing if damaged else []

    def require_writable(self) -> None:
        for folder in (self.workspace, self.folder.parent, *(self.store.root / kind for kind in KINDS)):
            require_writable(folder)

    def jobs(self, on_this_machine: bool) -> list[Job]:
        """The jobs left, once it is certain that the input will not make them fail."""
        missing = self.missing()
        if on_this_machine and any(work.cost.gpu for work in missing):
            from divcore.queries.arguments import require_device

            require_device("cuda")
        if any(work.task.kind == "estimate" for work in missing):
            self._check_questions()
        keys = {work.task.key for work in missing}
        jobs = (
            replace(job, work=[work for work in job.work if work.task.key in keys]) for job in self.all_jobs
        )
        return [job for job in jobs if job.work]

    def outline(self, jobs: list[Job]) -> str:
        """How much there is to do, and what is left out."""
        fits = sum(work.task.step == "fit" for work in self.plan.work.values())
        new = sum(work.task.step == "fit" for job in jobs for work in job.work)
        counts = ", ".join(f"{count} {rule}" for rule, count in Counter(job.rule for job in jobs).items())
        todo = (
            f"{new:,} of {fits:,} fits to run, in {len(jobs):,} jobs ({counts})" if jobs else "nothing to do"
        )
        skips = [
            f"Skipping {s['method'] or 'every method'} on {s['dataset']}: {s['reason']}"
            for s in self.plan.skipped
        ]
        return "\n".join([*skips, f"{self.plan.study.study.name}: {todo}."])

    def _check_questions(self) -> None:
        from divcore.data.sample import Sample
        from divcore.estimate.checks import check_questions
        from divcore.steps.simulate import draw

        checked = set()
        for case, data in self.plan.first_data:
            # The values of a sweep have the same columns, so the first stands for all.
            if data.step == "simulate" and case.family in checked:
                continue
            checked.add(case.family)
            with self.plan.study.blaming(case.family):
                stored = self.store.path("data", data.key) / SAMPLE
                check_questions(
                    case.questions, draw(data) if data.step == "simulate" else Sample.load(stored)
                )


def prepare(study: StudyFile, results: Path, pins: dict[str, str] | None = None) -> Run:
    """Plan a study. Its files are read into the store on the way, so that bad content stops it here."""
    store = Store(results.absolute())
    if any(
        folder.is_file() for folder in (store.root, store.results / study.study.name, *store.root.parents)
    ):
        raise InputError(
            f"Cannot write results under {results}: a file is in the way. Choose another folder."
        )

    def read_shape(task: Task) -> Shape:
        run_task(store, task)
        return Shape.from_json(json.loads((store.path("data", task.key) / SHAPE).read_bytes()))

    plan = make_plan(study, read_shape, pins or {})
    for file, *_ in plan.inputs.values():
        if not file.public:
            store.remember_input(file.checksum, file.path)
    return Run(plan, store)
