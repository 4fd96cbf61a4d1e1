"""The covariate rows that a query averages over.

A population keeps the training row numbers as its index, also after a group has been selected.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.data.values import is_categorical
from divcore.errors import InputError


def of(sample: Sample) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The training covariates and weights; one empty row when there are no covariates."""
    if sample.w.shape[1] == 0:
        return sample.w.iloc[:1], None
    return sample.w, sample.weights


def representative_rows(rows: int, weights: np.ndarray | None, count: int) -> np.ndarray:
    """`count` row numbers, each as often as its weight says, in a fixed shuffled order."""
    rng = np.random.default_rng(0)
    # Shuffled first, so that an even stride cannot fall in step with a pattern in the file.
    order = rng.permutation(rows)
    reach = np.cumsum(np.ones(rows) if weights is None else weights[order])
    return order[reach.searchsorted((rng.permutation(count) + 0.5) / count * reach[-1])]


def matching(population: pd.DataFrame, conditions: Mapping[str, Any]) -> np.ndarray:
    """Which rows meet every condition: a value, a list of values, or inclusive bounds."""
    kept = np.ones(len(population), dtype=bool)
    for name, condition in conditions.items():
        if isinstance(condition, Mapping):
            kept &= _within(population, name, condition)
        else:
            values = _checked(population, name, condition)
            kept &= population[name].isin(values).to_numpy()
    if not kept.any():
        raise InputError(f"No training row is in the group {dict(conditions)}. Widen the conditions.")
    return kept


def with_values(population: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    result = population.copy()
    for name, value in values.items():
        if np.ndim(value) or isinstance(value, Mapping):
            raise InputError(f"Set the covariate {name!r} to one value, not {value!r}.")
        result[name] = _checked(population, name, value).repeat(len(result))
    return result


def _within(population: pd.DataFrame, name: str, bounds: Mapping[str, Any]) -> np.ndarray:
    if not bounds or set(bounds) - {"min", "max"}:
        raise InputError(f"Bounds on {name!r} take the keys 'min' and 'max', not {list(bounds)}.")
    kept = np.ones(len(population), dtype=bool)
    for side, bound in bounds.items():
        if bound is None:
            continue
        value = _checked(population, name, bound)[0]
        column = population[name]
        if is_categorical(column) and not column.cat.ordered:
            raise InputError(f"The levels of {name!r} have no order. List the levels you want.")
        kept &= (column >= value if side == "min" else column <= value).to_numpy()
    return kept


def _checked(population: pd.DataFrame, name: str, values: Any) -> Any:
    columns = Columns.of(population)
    if name not in columns.names:
        known = ", ".join(map(repr, columns.names)) or "none"
        raise InputError(f"{name!r} is not a covariate of this model. Its covariates are: {known}.")
    return columns.values(name, values)
