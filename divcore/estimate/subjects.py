"""The populations and shifts that a study asks about, and their labels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np

from divcore.data.columns import Columns
from divcore.data.margins import levels_of
from divcore.data.sample import Sample
from divcore.data.values import level_text
from divcore.estimate.record import AT_RANK, COMPLIERS, SHIFTED, TREATED
from divcore.study.questions import Questions


@dataclass(frozen=True)
class Subject:
    """`select` turns a model into this population's. A shift has its sizes in `shifts`."""

    population: str
    condition: str
    select: Callable[[Any], Any]
    rank: float = np.nan
    shifts: tuple[Any, ...] = ()

    @property
    def labels(self) -> dict[str, Any]:
        return {"population": self.population, "condition": self.condition, "rank": self.rank}


def binary_pair(sample: Sample) -> tuple[Any, Any] | None:
    """(z1, z0), if there is one binary treatment and one binary instrument."""
    shape, columns = sample.shape, Columns.of(sample.z)
    if (shape.treatments, shape.instruments) != (("binary",), ("binary",)) or columns.asked != columns.names:
        return None
    levels = levels_of(sample.z.iloc[:, 0])
    return (levels[1], levels[0]) if levels else None


def subjects(questions: Questions, sample: Sample, by_default: bool) -> Iterator[Subject]:
    """Compliers come `by_default` where the treatment and the instrument are binary."""
    asked, treatment = questions.model_dump(exclude_none=True), str(sample.x.columns[0])
    pairs = [(pair["z1"], pair["z0"]) for pair in asked.get("compliers", ())]
    if questions.compliers is None and by_default and (pair := binary_pair(sample)):
        pairs = [pair]
    for z1, z0 in pairs:
        name = next(name for name in Columns.of(sample.z).asked if name not in sample.w)
        high, low = (side if isinstance(side, dict) else {name: side} for side in (z1, z0))
        moves = (f"{n} from {level_text(low.get(n, ''))} to {level_text(high[n])}" for n in high)
        yield Subject(COMPLIERS, ", ".join(moves), methodcaller("compliers", z1, z0))
    for condition in asked["treated"]:
        yield Subject(TREATED, described(condition, treatment), methodcaller("treated", condition))
    for rank in asked["ranks"]:
        ranks = rank if isinstance(rank, dict) else {treatment: rank}
        only = next(iter(ranks.values())) if len(ranks) == 1 else np.nan
        shown = ", ".join(f"{name} at rank {u:g}" for name, u in ranks.items())
        yield Subject(AT_RANK, shown, methodcaller("at_rank", rank), only)
    sizes: dict[str, tuple[Any, list[Any]]] = {}
    for shift in (each if isinstance(each, dict) else {"by": each} for each in asked["shifts"]):
        label = described(shift["treated"], treatment) if "treated" in shift else ""
        sizes.setdefault(label, (shift.get("treated"), []))[1].append(shift["by"])
    for label, (condition, shifts) in sizes.items():
        yield Subject(SHIFTED, label, _shifting(condition), shifts=tuple(shifts))


def _shifting(condition: Any) -> Callable[[Any], Any]:
    return lambda model: (model if condition is None else model.treated(condition)).shifted()


def described(condition: Any, name: str) -> str:
    """Such as "educ up to 11"."""
    if isinstance(condition, Mapping) and set(condition) - {"min", "max"}:
        return ", ".join(described(own, name) for name, own in condition.items())
    if not isinstance(condition, Mapping):
        return f"{name} = " + " or ".join(
            map(level_text, condition if isinstance(condition, list) else [condition])
        )
    words = {"min": "from", "max": "up to"}
    return " ".join(
        [name, *(f"{words[side]} {level_text(condition[side])}" for side in words if side in condition)]
    )
