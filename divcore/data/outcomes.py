"""An outcome's levels as numbers, and whether one value holds much of it."""

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.values import as_numbers, looks_numeric
from divcore.errors import InputError


def has_mass_point(values: np.ndarray) -> bool:
    # Such a value covers one of these quantiles.
    return any(
        (values == value).mean() > 0.2
        for value in np.quantile(values, [0.2, 0.4, 0.6, 0.8], method="nearest")
    )


def code_outcomes(y: pd.DataFrame) -> dict[str, list[str]]:
    """Turn outcomes with levels into numbers, and return the levels of those that now count from 0."""
    columns, coded = Columns.of(y), {}
    for name, levels in columns.levels.items():
        values = np.arange(len(levels), dtype=np.float64)
        if len(levels) > 2 and name not in columns.ordered:
            raise InputError(
                f"outcome {name!r} has {len(levels)} text levels ({levels[0]!r}, {levels[1]!r}, ...) in no "
                "order. Give their order (`ordered:` in a study, --ordered, or an ordered pandas category), "
                "or recode them as numbers."
            )
        if len(levels) > 2 and all(map(looks_numeric, levels)):
            # Counting from 0 would make a threshold of 3 mean two things.
            values = pd.to_numeric(np.array(levels, dtype=object), errors="coerce").astype(np.float64)
            if not (np.diff(values) > 0).all():
                raise InputError(
                    f"the levels of outcome {name!r} are numbers out of order ({', '.join(levels[:5])}). "
                    "Give it as plain numbers, or name its levels in words."
                )
        else:
            coded[name] = list(levels)
        y[name] = values[as_numbers(y[name])]
    return coded
