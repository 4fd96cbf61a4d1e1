"""Methods and simulators as a study names them, with their settings checked and completed."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from divcore.errors import InputError
from divcore.study.messages import explain, unknown
from divcore.study.questions import STATISTICS
from divcore.study.registry import METHODS, SCENARIOS, load_class

Kind = Literal["method", "simulator"]


@dataclass(frozen=True)
class Component:
    """A class, as `load_class` finds it, and all of its settings as JSON values of the declared types."""

    target: str
    settings: dict[str, Any]

    @property
    def cls(self) -> Any:
        return load_class(self.target)

    def typed_settings(self) -> Any:
        return _adapter(self.cls.Settings).validate_python(self.settings)

    def build(self, **arguments: Any) -> Any:
        typed = self.typed_settings()
        return self.cls(**arguments, **{name: getattr(typed, name) for name in self.settings})


@functools.cache
def _adapter(settings_class: type) -> TypeAdapter[Any]:
    return TypeAdapter(settings_class)


def setting_names(method: str) -> list[str]:
    """The settings of a bundled method; none for any other name."""
    fields = dataclasses.fields(load_class(METHODS[method]).Settings) if method in METHODS else ()
    return [field.name for field in fields]


class Catalogue:
    """The bundled methods and simulators, and a study's own."""

    def __init__(self, extensions: Mapping[str, str], folder: Path, source: str) -> None:
        self.source = source
        self.targets: dict[Kind, dict[str, str]] = {"method": dict(METHODS), "simulator": dict(SCENARIOS)}
        self.functions: dict[str, Component] = {}
        self.extensions = {name: self._extend(name, target, folder) for name, target in extensions.items()}

    def component(self, kind: Kind, name: Any, settings: dict[str, Any], keys: Sequence[str]) -> Component:
        """Check a name and its settings. `keys` leads to them in the study."""
        place = f"{self.source}, at {'.'.join(keys)}"
        if not isinstance(name, str) or name not in self.targets[kind]:
            raise InputError(f"{place}: {unknown(kind, name, self.targets[kind])}")
        target = self.targets[kind][name]
        settings_class = load_class(target).Settings
        valid = [field.name for field in dataclasses.fields(settings_class)]
        for key in settings:
            if key not in valid:
                raise InputError(f"{place}: {unknown('setting', key, valid)}")
        adapter = _adapter(settings_class)
        try:
            complete = dataclasses.asdict(adapter.validate_python(settings))
            # The second pass gives the defaults their declared types too, so that 1 and 1.0 make one key.
            typed = dataclasses.asdict(adapter.validate_python(complete))
            component = Component(target, json.loads(json.dumps(typed, allow_nan=False)))
            component.build()
        except ValidationError as error:
            raise explain(error, self.source, keys) from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{place}: {error}") from error
        return component

    def statistics(self, names: list[str]) -> dict[str, Component]:
        """Those of these statistics that are the study's own functions."""
        if strange := [name for name in names if name not in (*STATISTICS, *self.functions)]:
            problem = unknown("statistic", strange[0], [*STATISTICS, *self.functions])
            raise InputError(f"{self.source}, at questions.statistics: {problem}")
        return {name: self.functions[name] for name in names if name in self.functions}

    def _extend(self, name: str, target: str, folder: Path) -> str:
        from divcore.methods.base import Method
        from divcore.scenarios.base import Scenario

        place = f"{self.source}, at extensions.{name}"
        if name in METHODS or name in SCENARIOS:
            raise InputError(f"{place}: divcore already uses that name. Choose another.")
        module, _, class_name = target.rpartition(":")
        if module.endswith(".py"):
            target = f"{(folder / module).resolve()}:{class_name}"
        try:
            cls = load_class(target)
        except Exception as error:
            raise InputError(f"{place}: cannot load {class_name} from {module}: {error!r}.") from error
        if inspect.isfunction(cls) and name not in STATISTICS:
            self.functions[name] = Component(target, {})
            return target
        if not (isinstance(cls, type) and issubclass(cls, Method | Scenario)):
            raise InputError(
                f"{place}: {class_name} must be a subclass of divcore's Method or Scenario, "
                "or a function under a name of its own."
            )
        self.targets["method" if issubclass(cls, Method) else "simulator"][name] = target
        return target
