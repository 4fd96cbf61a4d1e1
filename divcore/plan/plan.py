"""The plan of a study: its tasks, and the rows that label their results."""

from dataclasses import dataclass, field
from typing import Any

from divcore.plan import costs
from divcore.plan.inputs import InputFile
from divcore.plan.jobs import Work
from divcore.plan.tasks import Task
from divcore.study.cases import Case
from divcore.study.loading import StudyFile


@dataclass
class Plan:
    """`work` is by key, each task after those it needs. The last three lists hold JSON rows."""

    study: StudyFile
    pins: dict[str, str] = field(
        default_factory=dict
    )  # library versions, if jobs run in other ones than these
    work: dict[str, Work] = field(default_factory=dict)
    first_data: list[tuple[Case, Task]] = field(default_factory=list)
    inputs: dict[str, list[InputFile]] = field(default_factory=dict)
    datasets: list[dict[str, Any]] = field(default_factory=list)
    fits: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    run_id: str = ""

    def add(self, task: Task, rule: str, unit: str, cost: costs.Cost) -> Task:
        """The task, or an earlier one with its key."""
        return self.work.setdefault(task.key, Work(task, rule, unit, cost)).task
