"""Every task of a study, from its data to its run folder."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from divcore.data.shape import Shape
from divcore.diagnostics.held_out import TRAINING_ROWS
from divcore.errors import InputError
from divcore.plan import costs, examination
from divcore.plan.inputs import InputFile, Inputs, Unavailable
from divcore.plan.jobs import Work
from divcore.plan.tasks import Task, TaskMaker
from divcore.seeds import derive_seed
from divcore.store.code import sources
from divcore.store.runs import file_name
from divcore.study.cases import Case, Expansion, expand
from divcore.study.components import Component
from divcore.study.direct_effects import require_own_placebos
from divcore.study.loading import StudyFile
from divcore.study.registry import METHODS
from divcore.study.schema import FileDataset

READING_KEYS = {
    "outcome",
    "treatment",
    "instrument",
    "covariates",
    "weights",
    "clusters",
    "formula",
    "fixed_effects",
    "frequencies",
    "categorical",
    "rows",
    "sheet",
    "encoding",
    "missing",
    "ordered",
}
SINGLE_CELL_REFITS = 10
# Less work than this joins the job of a shared fit, since a job of its own must import PyTorch again.
OWN_JOB_SECONDS = 8
TEST_FILE_HOOK = "divcore.paper.hooks:score_test_files"
PAPER_TABLES_HOOK = "divcore.paper.hooks:write_paper_tables"


@dataclass
class Plan:
    """`work` is by key, each task after those it needs. The last three lists hold JSON rows."""

    study: StudyFile
    work: dict[str, Work] = field(default_factory=dict)
    first_data: list[tuple[Case, Task]] = field(default_factory=list)
    inputs: dict[str, list[InputFile]] = field(default_factory=dict)
    datasets: list[dict[str, Any]] = field(default_factory=list)
    fits: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    run_id: str = ""


def make_plan(study: StudyFile, read_shape: Callable[[Task], Shape]) -> Plan:
    """`read_shape` runs an ingest task: which methods apply to a file depends on what is in it."""
    return _Planner(study, read_shape).complete()


class _Planner:
    def __init__(self, study: StudyFile, read_shape: Callable[[Task], Shape]) -> None:
        self.plan, self.study = Plan(study), study.study
        self.read_shape, self.make, self.inputs = read_shape, TaskMaker(), Inputs(study.folder)

    def complete(self) -> Plan:
        expansion = expand(self.plan.study)
        for case in expansion.cases:
            with self.plan.study.blaming(case.family):
                if isinstance(case.dataset, FileDataset):
                    self._file(case, case.dataset)
                else:
                    self._simulated(case, case.dataset.simulate)
        if not self.plan.fits:
            reasons = " ".join(row["reason"] for row in self.plan.skipped)
            raise InputError(f"{self.plan.study.source}: none of its data sets can be run. {reasons}")
        self._summaries(expansion)
        return self.plan

    def _add(self, task: Task, rule: str, unit: str, cost: costs.Cost) -> Task:
        return self.plan.work.setdefault(task.key, Work(task, rule, unit, cost)).task

    def _simulated(self, case: Case, simulator: str) -> None:
        assert case.scenario
        shape, data = case.scenario.build().shape, {}
        for seed in case.seeds:
            unit = f"{case.label} seed {seed}"
            recipe = {"seed": derive_seed("data", case.scenario.cls.__name__, seed)}
            task = self.make("simulate", unit, recipe, components={"scenario": case.scenario})
            data[seed] = self._add(task, "simulate", unit, costs.data_cost(shape))
        self._analyse(case, simulator, shape, data, [])

    def _file(self, case: Case, dataset: FileDataset) -> None:
        try:
            own, *tests = self.plan.inputs[case.family] = self.inputs.of(dataset)
        except Unavailable as absence:
            if not dataset.optional:
                raise
            reason = f"{absence.name} could not be found or downloaded."
            self.plan.skipped.append({"dataset": case.label, "method": "", "reason": reason})
            return
        task, shape = self._ingest(case, dataset, own)
        placebos = []
        require_own_placebos(dataset.placebos or (), dataset.roles)
        for name in dataset.placebos or ():
            # Each is read as an outcome of its own, so that its missing values cost the analysis no rows.
            try:
                placebos.append(self._ingest(case, dataset.with_outcome(name), own)[0])
            except InputError as error:
                raise InputError(f"the placebo {name!r}, read as an outcome: {error}") from error
        self._analyse(case, own.name, shape, dict.fromkeys(case.seeds, task), tests)
        if case.scenario is None or placebos or dataset.direct_effects:
            self._examine(case, shape, task, placebos)

    def _ingest(self, case: Case, dataset: FileDataset, own: InputFile) -> tuple[Task, Shape]:
        recipe = {
            "checksum": own.checksum,
            "format": "".join(own.path.suffixes[-2:]).lower(),
            "reading": dataset.model_dump(mode="json", include=READING_KEYS),
        }
        task = self.make("ingest", case.label, recipe, paths={"file": own.path})
        shape = self.read_shape(task)
        return self._add(task, "ingest", case.label, costs.data_cost(shape)), shape

    def _examine(self, case: Case, shape: Shape, data: Task, placebos: list[Task]) -> None:
        notes = self.plan.datasets[-1]["notes"]
        methods = [m for m in case.methods.values() if not m.cls.refusal(shape, m.typed_settings())]
        # The held-out fit's job has PyTorch loaded, and no other fit waits for it.
        noted = [self.plan.work[key] for _, key in notes]
        unit = next((work.unit for work in noted if work.task.step == "hold_out"), case.label)
        refits = examination.refits(self.make, case, shape, data, methods, self.study.device, unit)
        for work in (examination.examination(self.make, case, shape, data, placebos), *refits):
            self.plan.work.setdefault(work.task.key, work)
            notes.append([work.task.kind, work.task.key])

    def _analyse(
        self, case: Case, source: str, shape: Shape, data: dict[int, Task], tests: list[InputFile]
    ) -> None:
        first, methods = data[case.seeds[0]], self._applicable(case, shape)
        beside = self.plan.work[first.key]
        diagnostics = self.make("diagnose", case.label, {"data": first.key}, [first])
        notes = [first, self._add(diagnostics, beside.rule, beside.unit, costs.data_cost(shape))]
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
                tasks[label] = self._add(task, "train", case.label, costs.fit_cost(shape, shared, device))
        return tasks

    def _check_fit(
        self, case: Case, shape: Shape, data: Task, methods: dict[str, Component], shared: dict[str, Task]
    ) -> list[Task]:
        """In the job of DIV's shared fit, which has PyTorch loaded."""
        for label in (label for label in shared if methods[label].target == METHODS["div"]):
            recipe, method = {"data": data.key, "fit": shared[label].key}, shared[label].component("method")
            task = self.make("check_fit", case.label, recipe, [data, shared[label]], {"method": method})
            return [self._add(task, "train", case.label, costs.estimate_cost(shape, method, 0))]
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
                unit = f"{case.label} held out" if seconds > OWN_JOB_SECONDS else case.label
                return [self._add(task, "train", unit, cost)]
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
            unit = unit if cost.seconds * len(case.seeds) > OWN_JOB_SECONDS else case.label
        fit = self.make("fit", name, recipe, needs, {"method": method})
        return self._add(fit, "train" if seeded else "baseline", unit, cost)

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
        paths = {test.checksum: test.path for test in tests}
        hook = TEST_FILE_HOOK if tests else None
        estimate = self.make("estimate", fit.label, recipe, [data, fit], components, paths, hook)
        cost = costs.estimate_cost(shape, method, len(case.questions.groups))
        if refits:
            once = Component(method.target, method.cls.shared_settings(method.settings) or method.settings)
            cost = costs.with_refits(cost, costs.fit_cost(shape, once, "cpu"), SINGLE_CELL_REFITS)
        self._add(estimate, "sample" if seeded else "baseline", unit, cost)

        by_seed = f".seed{seed}" if seeded or data.step == "simulate" else ""
        model = f"models/{file_name(case.label)}/{file_name(label)}{by_seed}.safetensors"
        row = {"dataset": case.label, "method": label, "seed": seed}
        keys = {"data_key": data.key, "fit_key": fit.key, "estimate_key": estimate.key}
        self.plan.fits.append(row | keys | {"model": model if self.study.save_models else None})

    def _summaries(self, expansion: Expansion) -> None:
        plan, name = self.plan, self.study.name
        cost = costs.summary_cost(len(plan.fits), len(plan.datasets))
        fits = [{key: value for key, value in row.items() if key != "model"} for row in plan.fits]
        recipe: dict[str, Any] = {"fits": fits, "datasets": plan.datasets, "skipped": plan.skipped}
        needs = [work.task for work in plan.work.values()]
        hook = PAPER_TABLES_HOOK if name == "paper" else None
        tables = self._add(self.make("compare", name, recipe, needs, hook=hook), "compare", name, cost)

        private = {family for family, files in plan.inputs.items() if not files[0].public}
        labels = {row["dataset"] for row in plan.datasets if row["family"] in private}
        user_rows = sorted({row["model"] for row in plan.fits if row["model"] and row["dataset"] in labels})
        recipe = {"tables": tables.key, "title": self.study.title or name, "holds_rows": bool(user_rows)}
        report = self._add(self.make("report", name, recipe, [tables]), "report", name, cost)

        written, copies = _own_code(expansion.extensions)
        recipe = {
            "config": expansion.config | {"extensions": written},
            "tables": tables.key,
            "report": report.key,
            "fits": plan.fits,
            "inputs": [
                {"dataset": family, "name": file.name, "public": file.public, "sha256": file.checksum}
                for family, files in plan.inputs.items()
                for file in files
            ],
            "user_rows": user_rows,
            "entries": [[work.task.kind, key] for key, work in plan.work.items()],
        }
        run = self._add(self.make("seal", name, recipe, [tables, report], paths=copies), "seal", name, cost)
        plan.run_id = run.key


def _own_code(extensions: dict[str, str]) -> tuple[dict[str, str], dict[str, Path]]:
    """A run folder keeps a copy of the study's own source files: their targets there, and what to copy."""
    written = dict(extensions)
    copies: dict[str, Path] = {}
    for name, target in extensions.items():
        if target.rpartition(":")[0].endswith(".py"):
            folder = f"extensions/{file_name(name)}"
            written[name] = f"{folder}/{Path(target).name}"
            own = {
                file: path for file, path in sources(target).files.items() if not file.startswith("divcore/")
            }
            copies |= {f"{folder}/{file}": path for file, path in own.items()}
    return written, copies
