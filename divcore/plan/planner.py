"""Every task of a study, from its data to its run folder."""

from collections.abc import Callable

from divcore.data.shape import Shape
from divcore.errors import InputError
from divcore.plan import costs, examination
from divcore.plan.fits import FitPlanner
from divcore.plan.inputs import InputFile, Inputs, Unavailable
from divcore.plan.plan import Plan
from divcore.plan.summaries import add_summaries
from divcore.plan.tasks import Task, TaskMaker
from divcore.seeds import derive_seed
from divcore.study.cases import Case, expand
from divcore.study.direct_effects import require_own_placebos
from divcore.study.loading import StudyFile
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


def make_plan(study: StudyFile, read_shape: Callable[[Task], Shape], pins: dict[str, str]) -> Plan:
    """`read_shape` runs an ingest task: which methods apply to a file depends on what is in it."""
    return _Planner(study, read_shape, pins).complete()


class _Planner:
    def __init__(self, study: StudyFile, read_shape: Callable[[Task], Shape], pins: dict[str, str]) -> None:
        self.plan, self.study = Plan(study, pins), study.study
        self.read_shape, self.make, self.inputs = read_shape, TaskMaker(pins), Inputs(study.folder)
        self.fits = FitPlanner(self.plan, self.make)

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
        add_summaries(self.plan, self.make, expansion)
        return self.plan

    def _simulated(self, case: Case, simulator: str) -> None:
        assert case.scenario
        shape, data = case.scenario.build().shape, {}
        for seed in case.seeds:
            unit = f"{case.label} seed {seed}"
            recipe = {"seed": derive_seed("data", case.scenario.cls.__name__, seed)}
            task = self.make("simulate", unit, recipe, components={"scenario": case.scenario})
            data[seed] = self.plan.add(task, "simulate", unit, costs.data_cost(shape))
        self.fits.analyse(case, simulator, shape, data, [])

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
        self.fits.analyse(case, own.name, shape, dict.fromkeys(case.seeds, task), tests)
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
        return self.plan.add(task, "ingest", case.label, costs.data_cost(shape)), shape

    def _examine(self, case: Case, shape: Shape, data: Task, placebos: list[Task]) -> None:
        notes = self.plan.datasets[-1]["notes"]
        methods = [m for m in case.methods.values() if not m.cls.refusal(shape, m.typed_settings())]
        # No other fit waits for the held-out fit's job.
        noted = [self.plan.work[key] for _, key in notes]
        unit = next((work.unit for work in noted if work.task.step == "hold_out"), case.label)
        refits = examination.refits(self.make, case, shape, data, methods, self.study.device, unit)
        for work in (examination.examination(self.make, case, shape, data, placebos), *refits):
            self.plan.work.setdefault(work.task.key, work)
            notes.append([work.task.kind, work.task.key])
