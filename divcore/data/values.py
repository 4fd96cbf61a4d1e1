"""One column of anything becomes float64 or a Categorical of text levels, or is refused."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from divcore.data.limits import MAX_LEVELS
from divcore.data.shape import Kind
from divcore.errors import InputError

# Wider ranges of whole numbers are amounts, whose kind must not change with their unit.
MAX_COUNT_RANGE = 200
DECLARE = "declare the column categorical (`categorical:` in a study, astype('category') in Python)"
_TRUTH_WORDS = {"yes", "no", "true", "false", "y", "n"}
# Digits with the signs, separators and units that people put around them.
_NUMBER_LIKE = re.compile(r"[\s$€£¥(+\-\u2212]*[.,]?\d[\d.,'\u2019\s]*([eE][+-]?\d+)?[\s%$€£¥)\-]*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATES = (
    r"\d{1,4}[-/]\d\d?[-/]\d{1,4}",
    rf"\d\d?[-. ]*{_MONTH}[-, ]*\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_DATE_LIKE = re.compile(rf"({'|'.join(_DATES)})([ T]\d.*)?", re.IGNORECASE)
_AMOUNT_LIKE = re.compile(r"[+-]?\d[\d.,]* ?([^\W\d]|[°/]){1,8}[23]?\.?")
# A few values such as 10mg and 20mg name the arms of a trial. More are measurements.
MOST_NAMED_AMOUNTS = 12
# What surveys write for "no answer": 97 to 99, 997 to 999 and so on, of either sign, and -9.
_NINES = [
    -9,
    *(sign * (10**digits - less) for sign in (1, -1) for digits in range(2, 11) for less in (1, 2, 3)),
]


def is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def as_numbers(column: pd.Series) -> np.ndarray:
    """The values of a checked column, with each level as its position."""
    return (column.cat.codes if is_categorical(column) else column).to_numpy()


def kind_of(column: pd.Series) -> Kind:
    """The kind of a checked column."""
    if is_categorical(column):
        if len(column.cat.categories) == 2:
            return "binary"
        return "ordered" if column.cat.ordered else "categorical"
    values = column.to_numpy()
    low, high = values.min(), values.max()
    if low < high and ((values == low) | (values == high)).all():
        return "binary"
    if low >= 0 and high - low <= MAX_COUNT_RANGE and (values == np.round(values)).all():
        return "count"
    return "continuous"


def level_text(value: Any) -> str:
    """The name of a level: 2, 2.0 and "2" are one level, and so are True and "true"."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Real) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    if isinstance(value, float) and abs(value) < 2**24 and float(single := np.float32(value)) == value:
        # A single-precision 0.1 is still called 0.1 once it has been widened.
        value = min(str(single), str(value), key=len)
    return unicodedata.normalize("NFC", str(value))


def same_number(values: Any, value: float) -> np.ndarray:
    """Where they are equal, or one is what single precision makes of the other, as of 0.1."""
    wide = np.asarray(values, dtype=np.float64)
    with np.errstate(over="ignore"):
        rounded = (wide.astype(np.float32) == np.float64(value)) | (wide == np.float64(np.float32(value)))
    return (wide == value) | (rounded & (wide != np.round(wide)))


def looks_numeric(value: Any) -> bool:
    if isinstance(value, str):
        return _NUMBER_LIKE.fullmatch(value) is not None
    return not isinstance(value, bool | np.bool_) and isinstance(value, Real)


def first_row(column: pd.Series, where: Any) -> str:
    """The place of the first marked cell, by the column's name and its own row labels."""
    return f"column {column.name!r}, row {column.index[int(np.argmax(np.asarray(where)))]}"


def missing_codes(frames: Iterable[pd.DataFrame]) -> dict[str, str]:
    """For each checked column in which a value such as -999 stands apart, a sentence that says so."""
    doubts = {str(name): _missing_code(column) for frame in frames for name, column in frame.items()}
    return {name: doubt for name, doubt in doubts.items() if doubt}


def _missing_code(column: pd.Series) -> str | None:
    values = as_numbers(column)
    if is_categorical(column) or not (values.min() in _NINES or values.max() in _NINES):
        return None
    others = values[~np.isin(values, _NINES)]
    if len(others) < 2 or (low := others.min()) == (high := others.max()):
        return None
    floor = 0 if low >= 0 else 2 * low - high
    for code in (values.min(), values.max()):
        if not floor <= code <= 2 * high - low:
            return f"{level_text(code)} lies far from all other values, like a code for a missing one"
    return None


def labels(column: pd.Series) -> pd.Series:
    """The column with blank text as missing, as in a CSV, and an Arrow dictionary as a Categorical."""
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "ordered"):
        column = column.array.__arrow_array__().to_pandas().set_axis(column.index).rename(column.name)
    if column.dtype.kind in "biufcmM":
        return column
    try:
        blanks = [value for value in column.unique() if isinstance(value, str) and not value.strip()]
    except (TypeError, NotImplementedError):
        raise InputError(f"column {column.name!r} holds lists or arrays. Give one value a cell.") from None
    return column.mask(column.isin(blanks)) if blanks else column


def typed(column: pd.Series) -> pd.Series:
    """The column as float64 or Categorical. Missing values stay missing."""
    column = labels(column)
    if is_categorical(column):
        return _with_text_levels(column)
    if types.is_object_dtype(column):
        column = column.infer_objects()
    content = types.infer_dtype(column, skipna=True)
    if content == "boolean":
        return _with_text_levels(column.astype("category"))
    if content in {"floating", "integer", "mixed-integer-float", "integer-na", "decimal", "empty"}:
        return _finite(column)
    if content in {"string", "mixed", "mixed-integer"}:
        return _from_text(column)
    raise InputError(f"column {column.name!r} holds {content} values. Convert it to numbers, or {DECLARE}.")


def _finite(column: pd.Series) -> pd.Series:
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    # Squares of anything larger overflow.
    unusable = np.abs(values) > 1e150
    if unusable.any():
        what = "an infinite value" if np.isinf(values[unusable][0]) else "a value too large to compute with"
        raise InputError(f"{first_row(column, unusable)}: {what}. Correct it, or leave the cell empty.")
    return pd.Series(values, index=column.index, name=column.name, copy=False)


def _from_text(column: pd.Series) -> pd.Series:
    distinct = list(column.dropna().unique())
    words = [value for value in distinct if not looks_numeric(value)]
    if words and len(words) < len(distinct):
        is_word = column.isin(words)
        stray = is_word if is_word.sum() <= column.count() / 2 else column.notna() & ~is_word
        raise InputError(
            f"{first_row(column, stray)}: {column[stray.to_numpy()].iloc[0]!r} stands in a column that mixes "
            f"numbers and text. Correct it, leave the cell empty, or {DECLARE}."
        )
    if distinct and not words:
        raise InputError(
            f"{first_row(column, column.notna())}: {distinct[0]!r} is a number written as text. "
            f"Store the column as plain numbers, or {DECLARE}."
        )
    _refuse_dates_and_amounts(column, distinct)
    spellings = _spellings(column, distinct)
    levels = pd.Index(sorted(dict.fromkeys(spellings.values()), key=str.casefold))
    # The last place is that of a missing value, whose code is -1.
    places = np.append(levels.get_indexer(list(spellings.values())), -1)
    values = pd.Categorical.from_codes(places[pd.factorize(column)[0]], levels)
    return _with_text_levels(pd.Series(values, index=column.index, name=column.name))


def _refuse_dates_and_amounts(column: pd.Series, distinct: list[Any]) -> None:
    """As levels they would lose their order, and two spellings of one value would differ."""
    for pattern, most, what in (
        (_DATE_LIKE, 0, "a date"),
        (_AMOUNT_LIKE, MOST_NAMED_AMOUNTS, "a number with a unit"),
    ):
        found = [value for value in distinct if pattern.fullmatch(str(value))]
        if len(found) > max(most, len(distinct) / 2):
            raise InputError(
                f"{first_row(column, column.isin(found[:1]))}: {found[0]!r} looks like {what}. "
                f"Convert the column to plain numbers, or {DECLARE}."
            )


def _spellings(column: pd.Series, distinct: list[Any]) -> dict[Any, str]:
    """Each value's level. Yes and YES are one; AA and Aa may be two genotypes, so the user must say."""
    levels = {value: level_text(value) for value in distinct}
    if {level.casefold() for level in levels.values()} <= _TRUTH_WORDS:
        return {value: level.casefold() for value, level in levels.items()}
    seen: dict[str, str] = {}
    for value, level in levels.items():
        other = seen.setdefault(unicodedata.normalize("NFKC", level).strip().rstrip(".\0").casefold(), level)
        if other != level:
            raise InputError(
                f"{first_row(column, column.isin([value]))}: {level!r} differs from {other!r} only in letter "
                f"case, width, spaces or a full stop. Spell them alike or, if they are two levels, {DECLARE}."
            )
    return levels


def _with_text_levels(column: pd.Series) -> pd.Series:
    column = column.cat.remove_unused_categories()
    levels = [level_text(level) for level in column.cat.categories]
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"column {column.name!r} has {len(levels):,} levels (first: {levels[0]!r}), and the limit is "
            f"{MAX_LEVELS}. Give it as a fixed effect, merge levels or give numbers; a row id belongs in no "
            "role."
        )
    if len(set(levels)) < len(levels):
        raise InputError(f"column {column.name!r} spells one level as a number and as text. Choose one.")
    column = column.cat.rename_categories(levels)
    if {level.casefold() for level in levels} <= _TRUTH_WORDS:
        return column.cat.reorder_categories(sorted(levels, key=str.casefold))
    return column
