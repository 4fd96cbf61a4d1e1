"""The tasks behind "What this rests on", for one file."""

from collections.abc import Iterator
from dataclasses import replace

from divcore.data.shape import Shape
from divcore.plan import costs
from divcore.plan.jobs import Work
from divcore.plan.tasks import Task, TaskMaker
from divcore.study import direct_effects
from divcore.study.cases import Case
from divcore.study.components import Component
from divcore.study.registry import METHODS
from divcore.study.schema import FileDataset

# A refit that no one asked for may add this share to the time of DIV's fit, held-out fit and replicates.
SPARE_SHARE = 0.2


def examination(make: TaskMaker, case: Case, shape: Shape, data: Task, placebos: list[Task]) -> Work:
    assert isinstance(case.dataset, FileDataset)
    if asked := sorted(case.dataset.direct_effects or ()):
        direct_effects.require_direct_effect(shape)
    recipe = {
        "data": data.key,
        "questions": _questions(case),
        "placebos": [task.key for task in placebos],
        "direct_effects": asked,
    }
    cost = costs.data_cost(shape)
    task = make("examine", case.label, recipe, [data, *placebos])
    return Work(task, "ingest", case.label, replace(cost, seconds=10 * cost.seconds))


def refits(
    make: TaskMaker, case: Case, shape: Shape, data: Task, methods: list[Component], device: str, unit: str
) -> Iterator[Work]:
    """Of DIV: one for each direct effect asked for, and one without the most influential rows.

    The last has no replicates and joins the job `unit`. It is made where it adds little to DIV's time.
    """
    assert isinstance(case.dataset, FileDataset)
    method = next((method for method in methods if method.target == METHODS["div"]), None)
    if method is None:
        return

    def work(fitted: Component, direct_effect: float | None, unit: str) -> Work:
        recipe = {"data": data.key, "device": device, "questions": _questions(case)}
        task = make("refit", unit, recipe | {"direct_effect": direct_effect}, [data], {"method": fitted})
        return Work(task, "train", unit, costs.fit_cost(shape, fitted, device))

    if direct_effects.refittable(shape):
        for value in sorted(filter(None, case.dataset.direct_effects or ())):
            yield work(method, value, f"{case.label} direct effect {value}")
    plain = Component(method.target, method.cls.shared_settings(method.settings))
    once = costs.fit_cost(shape, plain, device).seconds
    whole = 2 * once + len(case.seeds) * costs.seed_cost(shape, method, device).seconds
    if once <= SPARE_SHARE * whole and shape.instrument_width >= shape.treatment_width:
        yield work(plain, None, unit)


def _questions(case: Case) -> dict[str, object]:
    return case.questions.model_dump(mode="json", include={"contrasts", "levels", "confidence"})
