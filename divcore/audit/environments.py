"""How the code, libraries and hardware behind two results differ."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from divcore.audit.integrity import Manifest
from divcore.store import environment
from divcore.store.code import package_checksums

ABSENT = "(none)"


@dataclass(frozen=True)
class Environment:
    """`libraries` includes Python. `processors` has every kind that computed a part of the result."""

    code: dict[str, str]
    libraries: dict[str, str]
    processors: list[str]

    @classmethod
    def recorded(cls, manifest: Manifest) -> Self:
        entries = manifest["entries"].values()
        processors = {_processor(entry.get("hardware", manifest["hardware"])) for entry in entries}
        processors |= {"a GPU" for entry in entries if entry["recipe"].get("device") == "cuda"}
        return cls(
            manifest["code"], manifest["libraries"] | {"python": manifest["python"]}, sorted(processors)
        )

    @classmethod
    def current(cls) -> Self:
        libraries = environment.installed_requirements() | {"python": platform.python_version()}
        return cls(package_checksums(), libraries, [_processor(environment.hardware())])

    def changes_to(self, other: Self) -> dict[str, list[str]]:
        """Lines under "code", "libraries" and "hardware", each empty if nothing differs."""
        code = [
            f"{name} {'added' if name not in self.code else 'edited' if name in other.code else 'removed'}"
            for name in sorted(self.code.keys() | other.code.keys())
            if self.code.get(name) != other.code.get(name)
        ]
        hardware = changed_values(*({"processor": ", ".join(side.processors)} for side in (self, other)))
        return {
            "code": code,
            "libraries": changed_values(self.libraries, other.libraries),
            "hardware": hardware,
        }


def changed_values(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}: {before.get(name, ABSENT)} -> {after.get(name, ABSENT)}"
        for name in sorted(before.keys() | after.keys())
        if before.get(name, ABSENT) != after.get(name, ABSENT)
    ]


def _processor(hardware: Mapping[str, Any]) -> str:
    return f"{hardware['cpu']} ({hardware['system']}, {hardware['machine']})"
