"""A task makes one store entry. Its recipe holds all that determines the entry, and hashes to its key."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from divcore.store.checksums import digest
from divcore.store.code import code_digest
from divcore.store.environment import library_versions
from divcore.study.components import Component

KEY_LENGTH = 24
RUN_ID_LENGTH = 12
_NUMERIC = ("numpy", "pandas", "scipy")
_FITTING = (*_NUMERIC, "torch")
# For each module of divcore.steps: the kind of entry that it makes, and the libraries that can change it.
STEPS = {
    "simulate": ("data", _NUMERIC),
    "ingest": ("data", (*_NUMERIC, "chardet", "pyarrow", "pyreadstat", "python-calamine", "rdata")),
    "diagnose": ("diagnostics", (*_NUMERIC, "linearmodels")),
    "shared_fit": ("fit", _FITTING),
    "fit": ("fit", _FITTING),
    "hold_out": ("diagnostics", _FITTING),
    "examine": ("diagnostics", _NUMERIC),
    "refit": ("diagnostics", _FITTING),
    "check_fit": ("diagnostics", _FITTING),
    "curves": ("estimate", _NUMERIC),
    "estimate": ("estimate", _NUMERIC),
    "compare": ("tables", _NUMERIC),
    "report": ("report", ("jinja2", "matplotlib", "noto-cjk-sans-jp-regular", "seaborn")),
    "seal": ("run", ()),
}


@dataclass(frozen=True)
class Task:
    """`targets` and `paths` say where this machine keeps the classes and files that the recipe identifies."""

    step: str
    key: str
    label: str
    recipe: dict[str, Any]
    needs: list[str] = field(default_factory=list)
    targets: dict[str, str] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return STEPS[self.step][0]

    @property
    def code(self) -> tuple[str, ...]:
        return code_targets(self.step, self.targets)

    def component(self, role: str) -> Component:
        return Component(self.targets[role], self.recipe[role]["settings"])


def code_targets(step: str, targets: dict[str, str]) -> tuple[str, ...]:
    return (f"divcore.steps.{step}", *(targets[role] for role in sorted(targets)))


class TaskMaker:
    """Makes the tasks of one plan, reading each piece of code once.

    `pins` are the library versions of jobs, where they differ from those here. Files are always read here.
    """

    def __init__(self, pins: dict[str, str]) -> None:
        self._pins = pins
        self._digests: dict[tuple[str, ...], str] = {}

    def __call__(
        self,
        step: str,
        label: str,
        recipe: dict[str, Any],
        needs: Sequence[Task] = (),
        components: dict[str, Component | None] | None = None,
        paths: dict[str, Path] | None = None,
        hook: str | None = None,
    ) -> Task:
        """`hook` names a function that the step calls. Its code then counts in this key, and in no other."""
        used = {role: component for role, component in (components or {}).items() if component}
        targets = {role: component.target for role, component in used.items()} | (
            {"hook": hook} if hook else {}
        )
        code = code_targets(step, targets)
        if code not in self._digests:
            self._digests[code] = code_digest(code)
        libraries = library_versions(STEPS[step][1])
        if step != "ingest":
            libraries = {name: self._pins.get(name, version) for name, version in libraries.items()}
        recipe = {
            **{role: {"class": part.cls.__name__, "settings": part.settings} for role, part in used.items()},
            **recipe,
            "code": self._digests[code],
            "libraries": libraries,
        }
        locations = {name: str(path) for name, path in (paths or {}).items()}
        key = digest([step, recipe])[: RUN_ID_LENGTH if step == "seal" else KEY_LENGTH]
        return Task(step, key, label, recipe, [task.key for task in needs], targets, locations)
