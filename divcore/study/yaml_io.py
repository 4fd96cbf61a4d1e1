"""Read and write studies as YAML 1.2, where `1e-3` is a number and `no` is a word."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver

from divcore.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000

_TEXT = VersionedResolver.DEFAULT_SCALAR_TAG
# Codes such as 007 and 0x1F, and dates, name columns and levels. So only these are anything but text.
_TYPED = re.compile(
    r"|~|<<|(?i:null|true|false)|[-+]?(0|[1-9][0-9_]*|(\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)"
)
# Snakemake and many other programs still read this version.
_OLDER = VersionedResolver(version=(1, 1))


class _Resolver(VersionedResolver):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and not _TYPED.fullmatch(value):
            return _TEXT
        return super().resolve(kind, value, implicit)


class _Constructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        """Anchors let a small file stand for an enormous one, so count before expanding them."""
        waiting, count = [node], 1
        while waiting:
            part = waiting.pop()
            children = [] if isinstance(part, ScalarNode) else part.value
            if isinstance(part, MappingNode):
                _check_keys(part)
                children = [value for _, value in children]
            waiting += children
            if (count := count + len(children)) > MAX_VALUES:
                raise MarkedYAMLError(problem=f"it expands to over {MAX_VALUES:,} values, the limit")
        return super().construct_document(node)


def _check_keys(mapping: MappingNode) -> None:
    """ruamel.yaml overlooks a repeated key beside a merge, and takes 1 and "1" for two."""
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, ScalarNode):
            raise MarkedYAMLError(problem="a key must be one name", problem_mark=key.start_mark)
        if key.value in seen:
            problem = f"the key {key.value!r} appears twice"
            raise DuplicateKeyError(problem=problem, problem_mark=key.start_mark)
        seen.add(key.value)


class _Representer(SafeRepresenter):
    """Writes what both versions of YAML read alike."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> ScalarNode:
        if tag == str(_TEXT) and not value.isprintable():
            style = '"'
        elif tag == str(_TEXT) and _OLDER.resolve(ScalarNode, value, (True, False)) != _TEXT:
            style = "'"
        elif tag.endswith("float") and "." not in value:
            value = value.replace("e", ".0e")
        return super().represent_scalar(tag, value, style, anchor)


def read_yaml(path: Path) -> Any:
    """The content of a study file, or an InputError that names the line."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a study. Is it a data file?")
        return _load(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the study {path}: {error.strerror}. Check the path.") from error
    except MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{place}: {error.problem}. Correct the YAML there.") from error
    except YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text. A study is a YAML file saved as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a study. Check its brackets.") from error


def read_value(text: str) -> Any:
    """One value of a study, typed on the command line."""
    try:
        return _load(text)
    except (YAMLError, RecursionError) as error:
        raise InputError(
            f"{text[:60]!r} is not a value. Write it as in a study: 4, true or [64, 32]."
        ) from error


def _load(text: str | bytes) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Constructor = _Resolver, _Constructor
    try:
        return yaml.load(text)
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError, AssertionError) as error:
        # These come of a value that its tag does not fit, an escape of no letter, or an unknown %YAML.
        raise MarkedYAMLError(problem=f"a tag, escape or directive is not valid ({error})") from error


def to_yaml(content: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.sort_base_mapping_type_on_output = _Representer, False  # type: ignore[assignment]
    yaml.width = MAX_BYTES
    yaml.dump(content, text)
    return text.getvalue()
