"""Generated units: a training row's covariates and instruments, and a rank for each noise."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.values import as_numbers
from divcore.queries.populations import Population
from divcore.queries.selection import FEW_VALUES, Values


@dataclass(frozen=True, eq=False)
class Units:
    """`rows` are positions in the population's frames, and `ranks` is (units, noises).

    `setting` has instrument values that replace the units' own.
    """

    population: Population
    rows: np.ndarray
    ranks: np.ndarray
    setting: Values = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, some: np.ndarray | slice) -> "Units":
        return replace(self, rows=self.rows[some], ranks=self.ranks[some])

    @cached_property
    def covariates(self) -> pd.DataFrame:
        return self.population.rows.take(self.rows)

    def instruments(self, columns: Columns) -> pd.DataFrame | None:
        """One row stands for all units if every instrument is set."""
        values, rows = self.setting, self.population.instruments
        if set(values) == set(columns.asked):
            return columns.frame(values)
        if rows is None:
            return None
        own = rows.take(self.rows).reset_index(drop=True)
        if not columns.sources:
            return own.assign(**{n: columns.values(n, [v]).repeat(len(own)) for n, v in values.items()})
        known = dict(self.covariates.reset_index(drop=True).items()) | dict(own.items()) | values
        if not set(columns.asked) <= set(known):
            return own
        return columns.frame(pd.DataFrame({name: known[name] for name in columns.asked}))


def rows_at(population: Population, values: Values) -> float:
    """How many independent rows have these instrument values. Infinite if a fit draws on their neighbours."""
    rows = population.instruments
    assert rows is not None
    there = np.ones(len(rows), dtype=bool)
    for name, value in values.items():
        if name not in rows:
            return np.inf
        if isinstance(rows[name].dtype, pd.CategoricalDtype):
            there &= (rows[name] == value).to_numpy()
        elif rows[name].nunique() <= FEW_VALUES:
            there &= np.isclose(as_numbers(rows[name]), value)
        else:
            return np.inf
    weights = np.ones(len(rows)) if population.weights is None else population.weights
    return float(np.average(there, weights=weights)) * len(rows) * population.rows_a_member


def rows_behind_a_slope(population: Population, high: Values, low: Values) -> float:
    """The rows at each of two values that would show their gap as precisely as a straight line does."""
    rows, variance = population.instruments, 0.0
    assert rows is not None
    for name in high:
        if name in rows and not isinstance(rows[name].dtype, pd.CategoricalDtype):
            variance += (high[name] - low[name]) ** 2 / np.cov(rows[name], aweights=population.weights)
    return 2 * len(rows) * population.rows_a_member / variance if variance else np.inf
