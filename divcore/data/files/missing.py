"""Which cells are missing. Among numbers any usual code is; among words NA could also be Namibia."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from divcore.data.values import first_row, level_text, looks_numeric, same_number
from divcore.errors import InputError

# Codes that could be the name of a level.
WORDS = ("NA", "N/A", "n/a", "NULL", "null")
CODES = ("", ".", *WORDS, "#N/A", "<NA>", "NaN", "nan", "\\N", *(f".{letter}" for letter in ascii_lowercase))
_ABBREVIATION = re.compile(r"[A-Z][A-Z\d]{1,4}")


@dataclass(frozen=True)
class Evidence:
    """How a file shows missing values: the codes among its numbers, and whether it has other gaps."""

    among_numbers: frozenset[str]
    gaps: bool


def without(column: pd.Series, codes: Sequence[str]) -> tuple[pd.Series, list[str]]:
    """The column with the user's own codes as missing, and those that it had."""
    found: list[str] = []
    for code in codes:
        if is_numeric_dtype(column) and not is_bool_dtype(column):
            number = float(pd.to_numeric(code, errors="coerce"))
            cells = same_number(column.to_numpy(dtype=float, na_value=float("nan")), number)
        else:
            cells = column.isin([value for value in column.dropna().unique() if level_text(value) == code])
        if cells.any():
            column, found = column.mask(cells), [*found, code]
    return column, found


def holds_words(column: pd.Series) -> bool:
    return not is_numeric_dtype(column) and not all(map(looks_numeric, column.dropna().unique()))


def levels_among(codes: pd.Series, column: pd.Series, declared: bool, evidence: Evidence) -> Collection[str]:
    """Which of `codes`, the cells that were masked in a column of words, are levels after all."""
    others = [str(value) for value in column.dropna().unique()]
    abbreviated = sum(bool(_ABBREVIATION.fullmatch(value)) for value in others) > len(others) / 2
    levels = []
    for code in codes.unique():
        like_the_others = abbreviated and code == "NA"
        if code not in WORDS or not (like_the_others or (declared and code not in evidence.among_numbers)):
            continue
        if code in evidence.among_numbers or not (evidence.gaps or evidence.among_numbers):
            raise InputError(
                f"{first_row(codes, codes == code)}: {code!r} could be a level or a missing value. If it is "
                f"missing, say --missing {code} (`missing: ['{code}']` in a study); if it is a level, "
                "--missing '' (`missing: []`)."
            )
        levels.append(code)
    return levels
