"""The covariate rows that a query averages over."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.data.values import is_categorical
from divcore.errors import InputError


class Population:
    """Covariate rows and their weights. The index holds training row numbers, also within a group."""

    def __init__(self, rows: pd.DataFrame, weights: np.ndarray | None) -> None:
        self.rows, self.weights = rows, weights
        self._representatives: dict[int, pd.DataFrame] = {}

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """The training covariates; one empty row when there are none."""
        return cls(sample.w, sample.weights) if sample.w.shape[1] else cls(sample.w.iloc[:1], None)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Population":
        return Population(self.rows.iloc[rows], None if self.weights is None else self.weights[rows])

    def representatives(self, count: int) -> pd.DataFrame:
        """`count` rows, each as often as its weight says, in a fixed shuffled order."""
        if count not in self._representatives:
            rng = np.random.default_rng(0)
            # Shuffled first, so that an even stride cannot fall in step with a pattern in the file.
            order = rng.permutation(len(self))
            reach = np.cumsum(np.ones(len(self)) if self.weights is None else self.weights[order])
            chosen = order[reach.searchsorted((rng.permutation(count) + 0.5) / count * reach[-1])]
            # An interval asks again for each replicate, with another count than the estimate's.
            recent = list(self._representatives.items())[-2:]
            self._representatives = dict(recent) | {count: self.rows.iloc[chosen]}
        return self._representatives[count]

    def among(self, conditions: Mapping[str, Any]) -> "Population":
        """The rows that meet every condition: a value, a list of values, or inclusive bounds."""
        kept = np.ones(len(self), dtype=bool)
        for name, condition in conditions.items():
            if isinstance(condition, Mapping):
                kept &= _within(self.rows, name, condition)
            else:
                values = _checked(self.rows, name, condition)
                kept &= self.rows[name].isin(values).to_numpy()
        if not kept.any():
            raise InputError(f"No training row is in the group {dict(conditions)}. Widen the conditions.")
        return self.take(kept)

    def at(self, values: Mapping[str, Any]) -> "Population":
        rows = self.rows.copy()
        for name, value in values.items():
            if np.ndim(value) or isinstance(value, Mapping):
                raise InputError(f"Set the covariate {name!r} to one value, not {value!r}.")
            rows[name] = _checked(self.rows, name, value).repeat(len(rows))
        return Population(rows, self.weights)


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
