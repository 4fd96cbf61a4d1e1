"""A query's values for one column, checked against the levels or the two values that it had in training."""

from typing import Any

import numpy as np
import pandas as pd

from divcore.data.values import level_text, looks_numeric, same_number
from divcore.errors import InputError


def levels_of(name: str, column: pd.Series, levels: tuple[str, ...], ordered: bool) -> "pd.Categorical[str]":
    codes, distinct = pd.factorize(column)
    positions = np.array([_level_position(name, value, levels) for value in distinct], dtype=np.int64)
    return pd.Categorical.from_codes(positions[codes], pd.Index(levels), ordered=ordered)


def _level_position(name: str, value: Any, levels: tuple[str, ...]) -> int:
    text = level_text(value)
    if text in levels:
        return levels.index(text)
    same_word = [place for place, level in enumerate(levels) if level.casefold() == text.casefold()]
    if len(same_word) == 1:
        return same_word[0]
    if looks_numeric(value):
        *numbers, asked = pd.to_numeric(np.array([*levels, value], dtype=object), errors="coerce")
        if len(close := np.flatnonzero(same_number(numbers, asked))) == 1:
            return int(close[0])
    # With levels 1 and 2, reading 0 as "the first" would make 1 mean two things.
    is_flag = text in ("false", "true") or (text in ("0", "1") and not any(map(looks_numeric, levels)))
    if len(levels) == 2 and is_flag:
        return int(text in ("true", "1"))
    known = ", ".join(map(repr, levels[:12])) + (", ..." if len(levels) > 12 else "")
    raise InputError(f"column {name!r} has no level {text!r} in the training data. Use one of {known}.")


def numbers_of(name: str, column: pd.Series, pair: tuple[float, float] | None) -> np.ndarray:
    column = column.infer_objects()
    if pair and pd.api.types.is_bool_dtype(column):
        return np.where(column.to_numpy(), pair[1], pair[0])
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64)
    wrong = ~np.isfinite(numbers) | (column.dtype.kind in "mM")
    if wrong.any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"column {name!r}, row {row} of the query: {str(column.iloc[row])!r} is not a finite number."
        )
    for value in pair or ():
        numbers = np.where(same_number(numbers, value) & ~np.isin(numbers, pair or ()), value, numbers)
    if pair and not np.isin(numbers, pair).all():
        unseen = level_text(numbers[~np.isin(numbers, pair)][0])
        raise InputError(
            f"column {name!r} has no level {unseen} in the training data. "
            f"Use {level_text(pair[0])} or {level_text(pair[1])}."
        )
    return numbers
