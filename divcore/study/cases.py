"""Spell a study out as cases: one data set at one instrument setting, checked and filled in."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from divcore.errors import InputError
from divcore.study.components import Catalogue, Component
from divcore.study.loading import StudyFile
from divcore.study.questions import Questions
from divcore.study.schema import MAX_FITS, FileDataset, SimulatedDataset, Study


@dataclass(frozen=True)
class Case:
    """`scenario` generates a simulated data set, and is the known truth, if any, of a file."""

    family: str
    setting: str
    dataset: SimulatedDataset | FileDataset
    scenario: Component | None
    methods: dict[str, Component]
    seeds: list[int]
    questions: Questions
    statistics: dict[str, Component]

    @property
    def label(self) -> str:
        return f"{self.family}[{self.setting}]" if self.setting else self.family


@dataclass(frozen=True)
class Expansion:
    """A study's cases, its extensions' targets, and the study itself with every default written out."""

    cases: list[Case]
    extensions: dict[str, str]
    config: dict[str, Any]


def expand(file: StudyFile) -> Expansion:
    study = file.study
    _limit_fits(study, file.source)
    catalogue = Catalogue(study.extensions, file.folder, file.source)
    config = study.model_dump(mode="json", exclude_none=True)
    shared, config["methods"] = _methods(catalogue, study.methods, ["methods"])
    cases: dict[str, Case] = {}
    for name, dataset in study.datasets.items():
        keys, written, methods = ["datasets", name], config["datasets"][name], shared
        if dataset.methods:
            methods, written["methods"] = _methods(catalogue, dataset.methods, [*keys, "methods"])
        if isinstance(dataset, SimulatedDataset):
            variants = _sweep(catalogue, dataset, keys, written)
        else:
            variants = _instrument_sets(catalogue, dataset, keys, written)
        for setting, variant, scenario in variants:
            seeds, questions = dataset.seeds or study.seeds, dataset.questions or study.questions
            statistics = catalogue.statistics(questions.statistics)
            case = Case(name, setting, variant, scenario, methods, seeds, questions, statistics)
            if cases.setdefault(case.label, case) is not case:
                raise InputError(f"{file.source}, at datasets.{name}: {case.label} comes twice. Remove one.")
    return Expansion(list(cases.values()), catalogue.extensions, config)


def _limit_fits(study: Study, source: str) -> None:
    fits = 0
    for dataset in study.datasets.values():
        if isinstance(dataset, SimulatedDataset):
            variants = math.prod(len(values) for values in _swept(dataset).values())
        else:
            variants = (
                len(dataset.instrument) if isinstance(dataset.instrument, dict) else len(dataset.variants)
            )
        fits += variants * len(dataset.seeds or study.seeds) * len(dataset.methods or study.methods)
    if fits > MAX_FITS:
        raise InputError(f"{source} asks for {fits:,} fits, and the limit is {MAX_FITS:,}. Split the study.")


def _methods(
    catalogue: Catalogue, methods: dict[str, dict[str, Any]], keys: list[str]
) -> tuple[dict[str, Component], dict[str, Any]]:
    """Components by label, and their written form. Sorted, so that their order changes nothing."""
    components, written = {}, {}
    for label in sorted(methods):
        settings = dict(methods[label])
        name = settings.pop("method", label)
        components[label] = catalogue.component("method", name, settings, [*keys, label])
        written[label] = ({} if name == label else {"method": name}) | components[label].settings
    return components, written


def _swept(dataset: SimulatedDataset) -> dict[str, list[Any]]:
    return {key: values for key, values in dataset.settings.items() if isinstance(values, list)}


Variants = Iterator[tuple[str, SimulatedDataset | FileDataset, Component | None]]


def _sweep(
    catalogue: Catalogue, dataset: SimulatedDataset, keys: list[str], written: dict[str, Any]
) -> Variants:
    swept = _swept(dataset)
    for key, values in swept.items():
        if not values:
            raise InputError(
                f"{catalogue.source}, at {'.'.join([*keys, key])}: the list is empty. Add a value."
            )
    for choice in itertools.product(*swept.values()):
        settings = dataset.settings | dict(zip(swept, choice, strict=True))
        scenario = catalogue.component("simulator", dataset.simulate, settings, keys)
        for key, value in scenario.settings.items():
            if key not in swept:
                written[key] = [value] if isinstance(value, list) else value
        parts = [f"{key}={_shortest(scenario.settings[key])}" for key in swept]
        yield ",".join(parts), dataset, scenario


def _shortest(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _shareable(file: str) -> str:
    """Run folders are shared, and a path that leaves the study's folder can hold a user's name."""
    path = Path(file)
    return path.name if path.is_absolute() or ".." in path.parts or file.startswith("~") else file


def _instrument_sets(
    catalogue: Catalogue, dataset: FileDataset, keys: list[str], written: dict[str, Any]
) -> Variants:
    truth = None
    if dataset.truth:
        truth = catalogue.component(
            "simulator", dataset.truth.simulate, dataset.truth.settings, [*keys, "truth"]
        )
        written["truth"] |= truth.settings
    if dataset.file:
        written["file"], *written["test"] = map(_shareable, [dataset.file, *dataset.test])
    if isinstance(dataset.instrument, dict):
        for name, columns in dataset.instrument.items():
            yield f"instrument={name}", dataset.model_copy(update={"instrument": columns}), truth
    else:
        for name, variant in dataset.variants.items():
            yield name, variant.declaring_only_its_own(), truth
