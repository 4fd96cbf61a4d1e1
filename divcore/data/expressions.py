"""Arithmetic on columns, as a formula writes it.

A formula may come from a stranger, so its text is never run. It is parsed into a tree, and only the nodes and
functions listed here have a meaning.
"""

import ast
import difflib
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.values import is_categorical, level_text, same_number
from divcore.errors import InputError

# A column made by a formula: the product of expressions, each as its value or as the indicator of one level.
Recipe = Sequence[tuple[str, str | None]]

FUNCTIONS: dict[str, Any] = {
    "I": np.positive,
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "floor", "ceil")},
    "asinh": np.arcsinh,
    "pmin": np.minimum,
    "pmax": np.maximum,
}
AS_CATEGORY = ("C", "factor", "as.factor", "i")
_OPERATORS: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal},
    **{ast.And: np.logical_and, ast.Or: np.logical_or, ast.Not: np.logical_not},
}
_NODES = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Call, ast.Name, ast.Constant, ast.Load)
# R's signs, as the Python that binds as they do in R.
_SIGNS = {"^": "**", "&": " and ", "|": " or ", "!": " not ", "%%": "%", "%/%": "//"}
_TRUTHS = {"TRUE": "1", "True": "1", "FALSE": "0", "False": "0"}
_TOKEN = re.compile(
    r"""(?P<text>'[^'\\]*'|"[^"\\]*")|`(?P<quoted>[^`]+)`|(?P<number>(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)"""
    r"|(?P<name>[^\W\d][\w.]*)(?P<call>\s*\()?|(?P<sign>%%|%/%|!=|\S)"
)
_LONGEST = 500
_YES = ("true", "yes", "y")
_NO = ("false", "no", "n")


@dataclass(frozen=True)
class Expression:
    """`names` are the columns that it reads. It is `as_category` if it stands in `C()`."""

    text: str
    tree: ast.expr
    names: tuple[str, ...]
    as_category: bool

    @property
    def column(self) -> str | None:
        """The column, if it is nothing more than one."""
        return self.names[0] if isinstance(self.tree, ast.Name) else None

    def values(self, columns: Mapping[str, pd.Series]) -> pd.Series:
        """From typed, complete columns: floats, or a Categorical of text levels."""
        if self.column:
            found = columns[self.column]
        else:
            with np.errstate(all="ignore"):
                found = pd.Series(self._numbers(self.tree, columns), index=columns[self.names[0]].index)
            if (wrong := ~(np.abs(found.to_numpy()) < 1e150)).any():
                row = int(wrong.argmax())
                at = ", ".join(f"{name} is {level_text(columns[name].iloc[row])}" for name in self.names)
                raise InputError(
                    f"{self.text} is not a finite number in row {found.index[row]}, where {at}. "
                    "Leave such rows out, or use another function."
                )
        if self.as_category and not is_categorical(found):
            return found.astype("category").cat.rename_categories(level_text)
        return found

    def _numbers(self, node: ast.expr, columns: Mapping[str, pd.Series]) -> Any:
        def of(*nodes: ast.expr) -> list[Any]:
            return [self._numbers(part, columns) for part in nodes]

        match node:
            case ast.Name():
                return self._amounts(node, columns)
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.Compare(ast.Name() as name, [ast.Eq() | ast.NotEq() as sign], [ast.Constant(value)]):
                return 1.0 * (self._equals(name, value, columns) == isinstance(sign, ast.Eq))
            case ast.Compare(left, [sign], [right]):
                function, parts = _OPERATORS[type(sign)], of(left, right)
            case ast.BinOp(left, operator, right):
                function, parts = _OPERATORS[type(operator)], of(left, right)
            case ast.UnaryOp(unary, operand):
                function, parts = _OPERATORS[type(unary)], of(operand)
            case ast.BoolOp(joint, (first, *rest)):
                other = rest[0] if len(rest) == 1 else ast.BoolOp(joint, list(rest))
                function, parts = _OPERATORS[type(joint)], of(first, other)
            case ast.Call(ast.Name(called), arguments):
                function, parts = FUNCTIONS[called], of(*arguments)
            case _:
                raise InputError(f"{self.text}: compare one pair at a time, and text as in g == 'a'.")
        # A comparison would turn the log of a negative number into a plain "no".
        return np.where(np.isnan(parts[0]) | np.isnan(parts[-1]), np.nan, function(*parts))

    def _name(self, node: ast.Name) -> str:
        return self.names[int(node.id[1:])]

    def _amounts(self, node: ast.Name, columns: Mapping[str, pd.Series]) -> np.ndarray:
        column = columns[self._name(node)]
        if not is_categorical(column):
            return column.to_numpy()
        if not set(column.cat.categories) <= {*_YES, *_NO}:
            raise InputError(
                f"{self.text} computes with {self._name(node)!r}, which is categorical. Compare it with a "
                f"level, as in I({self._name(node)} == {column.cat.categories[0]!r})."
            )
        return 1.0 * column.isin(_YES).to_numpy()

    def _equals(self, node: ast.Name, value: Any, columns: Mapping[str, pd.Series]) -> np.ndarray:
        column = columns[self._name(node)]
        if is_categorical(column) and level_text(value) in column.cat.categories:
            return (column == level_text(value)).to_numpy()
        if isinstance(value, str):
            raise InputError(f"{self.text}: column {self._name(node)!r} has no level {value!r}. Check it.")
        return same_number(self._amounts(node, columns), float(value))


@functools.lru_cache(maxsize=4096)
def expression(text: str) -> Expression:
    """Checks the text, which is a column's name in backticks or a call such as log(x + 1)."""
    names: list[str] = []

    def python(token: re.Match[str]) -> str:
        if token["call"]:
            return f" {_function(token['name'], text)}("
        if token["name"] in _TRUTHS:
            return f" {_TRUTHS[token['name']]} "
        if name := token["quoted"] or token["name"]:
            names.extend({name} - set(names))
            return f" v{names.index(name)} "
        return repr(min(float(token[0]), 1e308)) if token["number"] else _SIGNS.get(token[0], token[0])

    try:
        if len(text) > _LONGEST or "#" in _TOKEN.sub(lambda token: token["sign"] or "", text):
            raise SyntaxError
        tree = ast.parse(_TOKEN.sub(python, " ".join(text.splitlines())).strip(), mode="eval").body
    except InputError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"the formula's {text[:60]} is not arithmetic on columns. Correct it.") from None
    as_category = isinstance(tree, ast.Call) and getattr(tree.func, "id", "") == "C"
    if isinstance(tree, ast.Call) and as_category:
        if len(tree.args) != 1 or tree.keywords:
            raise InputError(f"{text} takes one column and no options. For an interaction write C(g):x.")
        tree = tree.args[0]
    for node in ast.walk(tree):
        _check(node, text)
    if not names:
        raise InputError(f"the formula's {text} names no column. Leave it out.")
    return Expression(text, tree, tuple(names), as_category)


def made(recipe: Recipe, columns: Mapping[str, pd.Series]) -> pd.Series:
    """One column. It is categorical if the recipe is one category, with no level singled out."""
    parts = [(expression(text).values(columns), level) for text, level in recipe]
    return functools.reduce(
        lambda left, right: left * right,
        [values if level is None else (values == level).astype(np.float64) for values, level in parts],
    )


def _function(name: str, text: str) -> str:
    if name in FUNCTIONS or name in AS_CATEGORY:
        return name if name in FUNCTIONS else "C"
    known = ["C", *FUNCTIONS]
    nearest = difflib.get_close_matches(name.rpartition(".")[2], known, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"It may use {', '.join(known)}."
    raise InputError(f"the formula has the unknown function {name!r}, in {text[:60]}. {hint}")


def _check(node: ast.AST, text: str) -> None:
    if not isinstance(node, _NODES) and type(node) not in _OPERATORS:
        raise InputError(f"the formula's {text} is not arithmetic on columns. Correct it.")
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", "")
        if name not in FUNCTIONS:
            raise InputError(f"the formula's {text} is not arithmetic on columns. C() must stand outermost.")
        if len(node.args) != FUNCTIONS[name].nin:
            raise InputError(f"in the formula's {text}, {name} takes {FUNCTIONS[name].nin} value(s).")
