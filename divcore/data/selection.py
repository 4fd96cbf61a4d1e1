"""Row selection by plain values and bounds. Nothing is evaluated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from divcore.data.values import level_text, same_number
from divcore.errors import InputError

# YAML reads an unquoted yes as true, so true also selects these.
_WORDS = {True: ("true", "yes", "y", "on"), False: ("false", "no", "n", "off")}


def selected(frame: pd.DataFrame, conditions: Mapping[str, Any]) -> np.ndarray:
    """Rows that meet every condition: a value, a list of values, or inclusive {"min", "max"} bounds."""
    kept = np.ones(len(frame), dtype=bool)
    for name, condition in conditions.items():
        if isinstance(condition, Mapping):
            kept &= _within(frame[name], condition)
        else:
            values = condition if isinstance(condition, list) else [condition]
            kept &= np.logical_or.reduce([_equal(frame[name], value) for value in values], initial=False)
        if not kept.any():
            raise InputError(f"no row is left after the selection on column {name!r}. Widen `rows`.")
    return kept


def _holds_numbers(column: pd.Series) -> bool:
    return is_numeric_dtype(column) and not is_bool_dtype(column)


def _within(column: pd.Series, bounds: Mapping[str, Any]) -> np.ndarray:
    if not _holds_numbers(column):
        raise InputError(f"column {column.name!r} is not numeric, so it has no min or max. List its values.")
    values, kept = _floats(column), column.notna().to_numpy()
    for side, compare in (("min", np.greater), ("max", np.less)):
        if (bound := bounds.get(side)) is not None:
            kept = kept & (compare(values, bound) | same_number(values, bound))
    return kept


def _floats(column: pd.Series) -> np.ndarray:
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _equal(column: pd.Series, value: Any) -> np.ndarray:
    distinct = list(column.dropna().unique())
    if _holds_numbers(column):
        rows = same_number(_floats(column), float(pd.to_numeric(value, errors="coerce")))
    else:
        texts = _WORDS[value] if isinstance(value, bool) else (level_text(value).strip().casefold(),)
        exact = [level for level in distinct if level_text(level) == level_text(value)]
        alike = [level for level in distinct if level_text(level).casefold() in texts]
        is_word = any(text in words for text in texts for words in _WORDS.values())
        rows = column.isin(exact if exact and not is_word else alike).to_numpy(dtype=bool)
    if not rows.any():
        known = ", ".join(repr(level_text(level)) for level in distinct[:12])
        raise InputError(
            f"column {column.name!r} never has the value {level_text(value)!r} that `rows` selects. "
            f"It has {known}{', ...' if len(distinct) > 12 else ''}."
        )
    return rows
