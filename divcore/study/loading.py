"""Find a study, read it, and narrow it to what a command asked for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from divcore.errors import InputError
from divcore.study.messages import explain, unknown
from divcore.study.schema import Study
from divcore.study.yaml_io import read_yaml

PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED = PACKAGE / "study" / "bundled"
# A wheel holds `workflow/`, `profiles/` and `config.yaml` inside the package; a checkout, beside it.
TOP_LEVEL = PACKAGE if (PACKAGE / "workflow").is_dir() else PACKAGE.parent


@dataclass(frozen=True)
class StudyFile:
    """A study, the folder that its paths start from, and what messages call it."""

    study: Study
    folder: Path
    source: str

    @contextmanager
    def blaming(self, dataset: str) -> Iterator[None]:
        """Add a data set's place in the study to any complaint about it."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.source}, at datasets.{dataset}: {error}") from error


def load_study(name: str | Path | None = None) -> StudyFile:
    """A YAML file, a bundled study by name, or else the default study."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}
    path = TOP_LEVEL / "config.yaml" if name is None else Path(name)
    if not path.is_file():
        if str(name) not in bundled:
            raise InputError(
                f"There is no study file {name}. Give a YAML file or one of {', '.join(bundled)}."
            )
        path = bundled[str(name)]
    return parse_study(read_yaml(path), path.absolute().parent, str(name or path.name))


def parse_study(content: Any, folder: Path, source: str) -> StudyFile:
    try:
        return StudyFile(Study.model_validate(content), folder, source)
    except ValidationError as error:
        raise explain(error, source) from error


def narrow(
    file: StudyFile,
    only: Sequence[str] = (),
    methods: Sequence[str] = (),
    seeds: int | None = None,
    swaps: Mapping[str, str] | None = None,
    device: str | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
) -> StudyFile:
    """The study with only some experiments or methods, another seed count, or a method swapped.

    `settings` changes settings of methods, by their labels after any swap.
    """
    content = file.study.model_dump(mode="json", exclude_none=True)
    datasets = content["datasets"]
    if only:
        tags = {name: (name, dataset.get("experiment", name)) for name, dataset in datasets.items()}
        _require("--only", "experiment or data set", only, [tag for pair in tags.values() for tag in pair])
        datasets = {name: dataset for name, dataset in datasets.items() if set(tags[name]) & set(only)}
    for dataset in datasets.values():
        if seeds is not None:
            dataset.pop("seeds", None)
    owners = [part for part in (content, *datasets.values()) if "methods" in part]
    if swaps:
        _require("--swap", "method", list(swaps), [label for part in owners for label in part["methods"]])
        for part in owners:
            part["methods"] = _swapped(part["methods"], swaps)
    for label, changed in (settings or {}).items():
        _require("--set", "method", [label], [name for part in owners for name in part["methods"]])
        for part in owners:
            if label in part["methods"]:
                part["methods"][label] |= changed
    if methods:
        _require("--method", "method", methods, [label for part in owners for label in part["methods"]])
        for part in owners:
            part["methods"] = {label: part["methods"][label] for label in part["methods"] if label in methods}
        datasets = {name: part for name, part in datasets.items() if part.get("methods", content["methods"])}
        content["methods"] = content["methods"] or next(p["methods"] for p in owners if p["methods"])
    changes = {"datasets": datasets, "seeds": seeds, "device": device}
    content |= {key: value for key, value in changes.items() if value is not None}
    return parse_study(content, file.folder, file.source)


def _require(option: str, what: str, names: Sequence[str], valid: Sequence[str]) -> None:
    for name in names:
        if name not in valid:
            raise InputError(f"{option}: {unknown(what, name, dict.fromkeys(valid))}")


def _swapped(methods: dict[str, dict[str, Any]], swaps: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """The newcomer takes its own name and the settings that it shares with the method it replaces."""
    from divcore.study.components import setting_names

    result = {label: settings for label, settings in methods.items() if label not in swaps}
    for label in filter(methods.__contains__, swaps):
        shared = setting_names(swaps[label])
        result.setdefault(swaps[label], {k: v for k, v in methods[label].items() if k in shared})
    return result
