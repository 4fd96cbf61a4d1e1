"""The tasks of one data set: its diagnostics, its fits and their estimates."""

from dataclasses import replace
from typing import Any

from divcore.data.shape import Shape
from divcore.diagnostics.held_out import TRAINING_ROWS
from divcore.errors import InputError
from divcore.plan import costs
from divcore.plan.inputs import InputFile
from divcore.plan.plan import Plan
from divcore.plan.tasks import Task, TaskMaker
from divcore.store.runs import file_name
from divcore.study.cases import Case
from divcore.study.components import Component
from divcore.study.registry import METHODS

# All that everyone's curves depend on. With replicates they are stored apart, so other questions reuse them.
CURVE_QUESTIONS = ("levels", "grid", "confidence")
SINGLE_CELL_REFITS = 10
TEST_FILE_HOOK = "divcore.paper.hooks:score_test_files"


class FitPlanner:
    def __init__(self, plan: Plan, make: TaskMaker) -> None:
        self.plan, self.study, self.make = plan, plan.study.study, make

    def analyse(
        self, case: Case, source: str, shape: Shape, data: dict[int, Task], tests: list[InputFile]
    ) -> None:
        first, methods = data[case.seeds[0]], self._applicable(case, shape)
        beside = self.plan.work[first.key]
        diagnostics = self.make("diagnose", case.label, {"data": first.key}, [first])
        notes = [first, self.plan.add(diagnostics, beside.rule, beside.unit, costs.data_cost(shape))]
        shared = self._shared_fits(case, shape, first, methods) if first.step == "ingest" else {}
        if case.scenario is None:
            notes += self._hold_out(case, shape, first, list(methods.values()))
            notes += self._check_fit(case, shape, first, methods, shared)
        for label, method in methods.items():
            for seed in case.seeds:
                fit = self._fit(case, shape, data[seed], label, method, seed, shared.get(label))
                self._estimate(case, shape, data[seed], fit, label, seed, tests)
        self.plan.first_data.append((case, first))
        row = {"dataset": case.label, "family": case.family, "setting": case.setting, "source": source}
        self.plan.datasets.append(
            row | {"simulated": first.step == "simulate", "notes": [[task.kind, task.key] for task in notes]}
        )

    def _shared_fits(
        self, case: Case, shape: Shape, data: Task, methods: dict[str, Component]
    ) -> dict[str, Task]:
        """The part of a fit that no seed affects is done once a file, before any job that needs it."""
        tasks = {}
        for label, method in methods.items():
            if (settings := method.cls.shared_settings(method.settings)) is not None:
                shared, device = Component(method.target, settings), self._device(method)
                recipe = {"data": data.key, "seed": 0, "device": device}
                task = self.make("shared_fit", f"{label} on {case.label}", recipe, [data], {"method": shared})
                tasks[label] = self.plan.add(
                    task, "train", f"{case.label} shared", costs.fit_cost(shape, shared, device)
                )
        return tasks

    def _check_fit(
        self, case: Case, shape: Shape, data: Task, methods: dict[str, Component], shared: dict[str, Task]
    ) -> list[Task]:
        """In a job of its own, since the seeds wait for the job of the shared fit."""
        for label in (label for label in shared if methods[label].target == METHODS["div"]):
            recipe, method = {"data": data.key, "fit": shared[label].key}, shared[label].component("method")
            task = self.make("check_fit", case.label, recipe, [data, shared[label]], {"method": method})
            return [
                self.plan.add(task, "train", f"{case.label} checked", costs.estimate_cost(shape, method, 0))
            ]
        return []

    def _hold_out(self, case: Case, shape: Shape, data: Task, methods: list[Component]) -> list[Task]:
        """With no truth to score against, DIV is checked on rows that it has not seen."""
        for method in methods:
            if method.target == METHODS["div"]:
                single = Component(method.target, method.cls.shared_settings(method.settings))
                recipe = {"data": data.key, "device": self.study.device}
                task = self.make("hold_out", case.label, recipe, [data], {"method": single})
                trained = replace(shape, rows=min(shape.rows, TRAINING_ROWS))
                seconds = costs.fit_cost(trained, single, self.study.device).seconds
                cost = replace(costs.fit_cost(shape, single, self.study.device), seconds=seconds)
                return [self.plan.add(task, "train", f"{case.label} held out", cost)]
        return []

    def _device(self, method: Component) -> str:
        return self.study.device if method.cls.uses_torch else "cpu"

    def _applicable(self, case: Case, shape: Shape) -> dict[str, Component]:
        reasons = {label: m.cls.refusal(shape, m.typed_settings()) for label, m in case.methods.items()}
        if all(reasons.values()):
            why = "; ".join(f"{label}: {reason}" for label, reason in reasons.items())
            raise InputError(f"no method can handle these data ({why}). Choose another method.")
        for label, reason in reasons.items():
            if reason:
                self.plan.skipped.append({"dataset": case.label, "method": label, "reason": reason})
        return {label: method for label, method in case.methods.items() if not reasons[label]}

    def _fit(
        self,
        case: Case,
        shape: Shape,
        data: Task,
        label: str,
        method: Component,
        seed: int,
        shared: Task | None,
    ) -> Task:
        """A method that draws no random numbers gets one key, and so one fit, for all the seeds of a file."""
        seeded, device, unit = method.cls.seeded, self._device(method), f"{case.label} seed {seed}"
        name, needs = f"{label} on {unit}", [data]
        recipe = {"data": data.key, "seed": seed if seeded else 0, "device": device}
        cost = (costs.seed_cost if shared else costs.fit_cost)(shape, method, device)
        if shared:
            recipe, needs = recipe | {"shared": shared.key}, [data, shared]
            unit = f"{unit} {label}"  # so that other methods do not wait for the shared fit
        fit = self.make("fit", name, recipe, needs, {"method": method})
        return self.plan.add(fit, "train" if seeded else "baseline", unit, cost)

    def _estimate(
        self, case: Case, shape: Shape, data: Task, fit: Task, label: str, seed: int, tests: list[InputFile]
    ) -> None:
        method, unit = case.methods[label], f"{case.label} seed {seed}"
        seeded = method.cls.seeded
        questions = case.questions.model_dump(mode="json")
        recipe: dict[str, Any] = {"data": data.key, "fit": fit.key, "questions": questions}
        if tests:
            recipe |= {"tests": [test.checksum for test in tests], "experiment": case.dataset.experiment}
        # Refits that no seed affects are made for one seed only.
        seedless = method.cls.shared_settings(method.settings) is not None
        refits = case.dataset.experiment == "single_cell" and not (seedless and seed != min(case.seeds))
        if tests:
            recipe["refits"] = refits
        components = {"method": method, "truth": case.scenario}
        components |= {f"statistic {name}": function for name, function in case.statistics.items()}
        paths = {test.checksum: test.path for test in tests}
        hook = TEST_FILE_HOOK if tests else None
        needs, rule = [data, fit], "sample" if seeded else "baseline"
        if method.settings.get("replicates") and case.scenario is None and "continuous" in shape.treatments:
            asked = {"fit": fit.key, "questions": {key: questions[key] for key in CURVE_QUESTIONS}}
            curves = self.make("curves", fit.label, asked, [fit], {"method": method})
            needs.append(self.plan.add(curves, rule, unit, costs.estimate_cost(shape, method, 0)))
            recipe["curves"] = curves.key
        estimate = self.make("estimate", fit.label, recipe, needs, components, paths, hook)
        populations = (1 + len(case.questions.groups)) * (1 + case.questions.populations // 2)
        cost = costs.estimate_cost(shape, method, populations - 1)
        if refits:
            once = Component(method.target, method.cls.shared_settings(method.settings) or method.settings)
            cost = costs.with_refits(cost, costs.fit_cost(shape, once, "cpu"), SINGLE_CELL_REFITS)
        self.plan.add(estimate, rule, unit, cost)

        by_seed = f".seed{seed}" if seeded or data.step == "simulate" else ""
        model = f"models/{file_name(case.label)}/{file_name(label)}{by_seed}.safetensors"
        row = {"dataset": case.label, "method": label, "seed": seed}
        keys = {"data_key": data.key, "fit_key": fit.key, "estimate_key": estimate.key}
        self.plan.fits.append(row | keys | {"model": model if self.study.save_models else None})
