"""A level that few rows have can single a person out, so results count it and do not name it."""

import pandas as pd

FEWEST_NAMED = 5


def aliases(levels: list[str], codes: pd.Series) -> dict[str, str]:
    """What results call each rare level. `codes` holds each row's position among the levels."""
    counts = codes.value_counts()
    rare = [level for code, level in enumerate(levels) if counts.get(code, 0) < FEWEST_NAMED]
    return {level: f"(rare level {number})" for number, level in enumerate(rare, 1)}


def column_aliases(column: pd.Series) -> dict[str, str]:
    is_text = isinstance(column.dtype, pd.CategoricalDtype)
    return aliases(list(column.cat.categories), column.cat.codes) if is_text else {}
