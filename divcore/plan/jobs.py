"""Pack tasks into jobs. On a cluster, starting a job can cost more than a fit, so tasks share that cost."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from divcore.plan.costs import Cost
from divcore.plan.tasks import Task
from divcore.store.runs import file_name

RULES = ("simulate", "ingest", "train", "baseline", "sample", "compare", "report", "seal")
# Up to this many data sets, settings and seeds get a train and a sample job each. Past it, jobs take several.
MOST_SEPARATE_JOBS = 64
# Packed work is shared among about this many jobs, within these bounds on their length.
JOBS_A_RULE = 16
SHORTEST_SECONDS = 30
LONGEST_SECONDS = 600
# On a cluster, a rule with less work than this runs on the submitting machine: queueing would take longer.
LOCAL_SECONDS = 60
LOCAL_MB = 2_000
# The time limit leaves room for a slow node and for starting up.
TIME_MARGIN = 4
START_MINUTES = 5


@dataclass(frozen=True)
class Work:
    """A task and the rule that runs it. Tasks of one rule and `unit` always share a job."""

    task: Task
    rule: str
    unit: str
    cost: Cost


@dataclass(frozen=True)
class Job:
    rule: str
    name: str
    label: str
    work: list[Work]

    @property
    def recipe(self) -> str:
        return f"jobs/{self.rule}/{self.name}.json"

    @property
    def log(self) -> str:
        return f"logs/{self.rule}/{self.name}.log"

    @property
    def resources(self) -> dict[str, int]:
        return {
            "runtime": START_MINUTES + math.ceil(TIME_MARGIN * _seconds(self.work) / 60),
            "mem_mb": max(work.cost.mem_mb for work in self.work),
            "gpu": int(any(work.cost.gpu for work in self.work)),
        }


def pack(work: Sequence[Work]) -> list[Job]:
    """Jobs for this work, each after those it depends on."""
    jobs = []
    for rule in RULES:
        units: dict[str, list[Work]] = {}
        for piece in work:
            if piece.rule == rule:
                units.setdefault(piece.unit, []).append(piece)
        for names in _batches(rule, units):
            label = names[0] + (f" and {len(names) - 1} more" if names[1:] else "")
            pieces = list(itertools.chain.from_iterable(units[name] for name in names))
            jobs.append(Job(rule, file_name(label), label, pieces))
    return jobs


def _batches(rule: str, units: dict[str, list[Work]]) -> Iterator[list[str]]:
    even_share = sum(map(_seconds, units.values())) / JOBS_A_RULE
    target = min(max(even_share, SHORTEST_SECONDS), LONGEST_SECONDS)
    if rule in ("train", "sample") and len(units) <= MOST_SEPARATE_JOBS:
        target = 0
    batch: list[str] = []
    seconds = 0.0
    for name, work in units.items():
        if batch and (seconds >= target or _seconds(work) >= max(target, SHORTEST_SECONDS)):
            yield batch
            batch, seconds = [], 0.0
        batch.append(name)
        seconds += _seconds(work)
    if batch:
        yield batch


def local_rules(jobs: Sequence[Job]) -> list[str]:
    """The rules that are not worth submitting to a cluster."""
    local = []
    for rule in RULES:
        work = [piece for job in jobs if job.rule == rule for piece in job.work]
        small = all(piece.cost.mem_mb <= LOCAL_MB and not piece.cost.gpu for piece in work)
        if rule == "seal" or (rule != "train" and small and _seconds(work) <= LOCAL_SECONDS):
            local.append(rule)
    return local


def _seconds(work: Sequence[Work]) -> float:
    return sum(piece.cost.seconds for piece in work)
