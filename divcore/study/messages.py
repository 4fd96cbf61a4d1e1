"""Turn a failed validation into one message that names the key and the remedy."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from divcore.errors import InputError
from divcore.study.questions import Compliers, Contrast, Group, Questions, Range, Shift
from divcore.study.schema import FileDataset, Specification, Study


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """A sentence that refuses `name`, and offers the nearest valid one or else all of them."""
    valid = list(valid)
    if nearest := difflib.get_close_matches(str(name).lower(), valid, n=1):
        return f"unknown {what} {name!r}. Did you mean {nearest[0]!r}?"
    return f"unknown {what} {name!r}. " + (f"Choose from {', '.join(valid)}." if valid else "Remove it.")


def explain(error: ValidationError, source: str, within: Sequence[str] = ()) -> InputError:
    """The most telling of a validation's complaints. `within` holds the keys above what was validated."""
    # A misspelt key also makes the right one go missing, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    location = problem["loc"]
    if problem["type"] == "extra_forbidden":
        valid = [
            *_model_at(location[:-1]).model_fields,
            *(["simulate"] if location[-2:-1] == ("<file>",) else []),
        ]
        location, text = location[:-1], unknown("key", location[-1], valid)
    elif problem["type"] == "missing":
        location, text = location[:-1], f"the key {location[-1]!r} is missing. Add it."
    elif problem["type"] in ("model_type", "dict_type"):
        text = "expected `key: value` lines here."
    elif problem["type"] == "value_error":
        text = problem["msg"].removeprefix("Value error, ") + "."
    else:
        text = f"{problem['msg']}; it is {problem['input']!r:.60}."
    keys = ".".join(map(str, [*within, *filter(_is_key, location)]))
    return InputError(f"{source}{f', at {keys}' if keys else ''}: {text}")


def _is_key(part: Any) -> bool:
    """False for the names that pydantic gives to the branches of a union."""
    return not (
        any(mark in str(part) for mark in "<[")
        or part in ("bool", "float", "str", "Range", "Shift", "constrained-float")
    )


def _model_at(location: Sequence[Any]) -> type[BaseModel]:
    match location:
        case []:
            return Study
        case [*_, "<file>"]:
            return FileDataset
        case [*_, "specifications", _]:
            return Specification
        case [*_, "contrasts", _]:
            return Contrast
        case [*_, "groups", _]:
            return Group
        case [*_, "compliers", _]:
            return Compliers
        case [*_, "Shift"]:
            return Shift
        case [*_, "Range"]:
            return Range
    return Questions
