"""YAML as people mean it: `1e-3` is a number, `no` and `on` are words, and a repeated key is a mistake."""

import re
from pathlib import Path
from typing import Any

import yaml

from divcore.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000

_TAG = "tag:yaml.org,2002:"
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(\d+\.\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\d+[eE][-+]?\d+",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own class attribute)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(None, None, "a key must be one name", key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} appears twice", key.start_mark)
            seen.add(key.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError) as error:
            problem = f"this is no valid {node.tag.removeprefix(_TAG)}"
            raise yaml.MarkedYAMLError(None, None, problem, node.start_mark) from error


class _Dumper(yaml.SafeDumper):
    """Quotes whatever either this loader or a YAML 1.1 reader would take for something other than text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in _PLAIN_VALUES.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def read_yaml(path: Path) -> Any:
    """The content of a study file, or an InputError that names the line."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a study. Is it a data file?")
        return _load(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read the study {path}: {error.strerror}. Check the path.") from error
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{place}: {error.problem}. Correct the YAML there.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text. A study is a YAML file saved as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a study. Check its brackets.") from error


def read_value(text: str) -> Any:
    """One value of a study, typed on the command line."""
    try:
        return _load(text, "The value")
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{text[:60]!r} is not a value. Write it as in a study: 4, true or [64, 32]."
        ) from error


def _load(text: str | bytes, source: str) -> Any:
    loader = _Loader(text)
    try:
        root = loader.get_single_node()
    except (ValueError, OverflowError) as error:
        raise yaml.MarkedYAMLError(None, None, "an escape names no letter", loader.get_mark()) from error
    if root is None:
        return None
    _limit_values(root, source)
    return loader.construct_document(root)


def _limit_values(root: yaml.Node, source: str) -> None:
    """Anchors let a small file stand for an enormous one, so count before expanding them."""
    waiting, count = [root], 1
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.CollectionNode):
            children = node.value if isinstance(node, yaml.SequenceNode) else [v for _, v in node.value]
            waiting += children
            count += len(children)
        if count > MAX_VALUES:
            raise InputError(f"{source} expands to over {MAX_VALUES:,} values, the limit. Split the study.")


def to_yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)
