"""Text cells as numbers, under one decimal convention a column. What could mean two numbers is refused."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from divcore.data.files.missing import CODES
from divcore.data.values import DECLARE, first_row
from divcore.errors import InputError

TEXT = pd.ArrowDtype(pa.string())
# Codes that are missing among numbers, but could be a level among words.
MISSING_NUMBER = ["na", "Na", "N/a", "NAN", "Null"]
_PADDING = ' \t\r\n\u00a0\u202f\u200b\ufeff"'
_GROUPING = " '\u2019\u00a0\u202f\u2009"
_CURRENCIES = "$€£¥"


def _grammar(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_GROUPING}]\d{{3}})+)"
    return rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


@dataclass(frozen=True)
class Parsed:
    """Floats, or text if the column holds no numbers.

    `mark` is the decimal mark that the cells prove. If they prove none and it matters, as for 1.234,
    `values` holds the text and `doubtful` marks the cells that could mean two numbers.
    """

    values: pd.Series
    mark: str | None = None
    doubtful: pd.Series | None = None


def cleaned(column: pd.Series, own_codes: Sequence[str] = ()) -> tuple[pd.Series, pd.Series]:
    """Text without padding and with every code for "missing" as null, and the cells that held a code."""
    text = column.astype(TEXT).str.strip(_PADDING)
    missing = text.isin([*CODES, *own_codes])
    return (
        (text.mask(missing), text[missing & (text != "")]) if missing.any() else (text, text.iloc[:0].copy())
    )


def parse(text: pd.Series) -> Parsed:
    """Read a cleaned column as numbers, if most of it is."""
    try:
        plain = _floats(text)
    except pa.ArrowInvalid:
        return _parse_formatted(text)
    # Nearly always the first cells prove the point, which saves searching the rest.
    first = pa.array(text)[:100].drop_null().to_pylist()
    if any("." in cell and not re.match(_GRAMMARS[","], cell) for cell in first):
        return Parsed(plain, ".")
    with_point = text.str.contains(".", regex=False, na=False)
    if not _matches(text[with_point], ",").all():
        return Parsed(plain, ".")
    return Parsed(text, doubtful=with_point) if with_point.any() else Parsed(plain)


def resolve(parsed: Parsed, marks: set[str], decimal_comma_likely: bool) -> Parsed:
    """Settle a doubtful column by the decimal marks that the file's other columns prove."""
    if parsed.doubtful is None:
        return parsed
    example = parsed.values[parsed.doubtful].iloc[0]
    if not marks and "." in example and not decimal_comma_likely:
        marks = {"."}
    if len(marks) != 1:
        raise InputError(
            f"{first_row(parsed.values, parsed.doubtful)}: in {example!r} the mark could set off decimals or "
            "thousands. Save the file with commas between cells, decimal points and no thousands marks."
        )
    (mark,) = marks
    return Parsed(_under(parsed.values, mark), mark)


def _parse_formatted(text: pd.Series) -> Parsed:
    bare = _without_currency(text.mask(text.isin(MISSING_NUMBER)).str.replace("\u2212", "-", regex=False))
    # Accountants write -5 as (5) or as 5-.
    bare = bare.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)
    present = bare.notna()
    fits = {mark: _matches(bare, mark) for mark in _GRAMMARS}
    mark = max(fits, key=lambda mark: fits[mark].sum())
    if fits[mark].sum() <= present.sum() / 2:
        return Parsed(text)
    if (stray := present & ~fits[mark]).any():
        raise InputError(
            f"{first_row(text, stray)}: {text[stray].iloc[0][:60]!r} is not a number like the others. "
            f"Correct it, leave the cell empty if it is missing, or {DECLARE}."
        )
    if not fits["."].equals(fits[","]):
        return Parsed(_under(bare, mark), mark)
    doubtful = bare.str.contains("[.,]", na=False)
    return Parsed(bare, doubtful=doubtful) if doubtful.any() else Parsed(_under(bare, mark))


def _without_currency(text: pd.Series) -> pd.Series:
    """Drops the first currency sign found. Any second one stays, and is refused as a stray."""
    for sign in _CURRENCIES:
        if text.str.contains(sign, regex=False, na=False).any():
            return text.str.replace(f"[{_GROUPING}]?[{sign}][{_GROUPING}]?", "", regex=True)
    return text


def _matches(text: pd.Series, mark: str) -> pd.Series:
    return text.str.contains(_GRAMMARS[mark].replace("(", "(?:"), na=False).astype(bool)


def _under(text: pd.Series, mark: str) -> pd.Series:
    thousands = "," if mark == "." else "."
    digits = text.str.replace(f"[+{thousands}{_GROUPING}]", "", regex=True)
    return _floats(digits.str.replace(",", ".", regex=False))


def _floats(text: pd.Series) -> pd.Series:
    values = pc.cast(pa.array(text), pa.float64()).to_numpy(zero_copy_only=False)
    return pd.Series(np.asarray(values), index=text.index, name=text.name, copy=False)
