"""The covariate rows that a query averages over."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.data.values import as_numbers, is_categorical
from divcore.errors import InputError

_MOST_VALUES = 4096


@dataclass(frozen=True)
class Population:
    """The training covariates and weights. `members` numbers the rows that count, in order of their rank.

    A method that generates also keeps each row's `instruments`. A member then tells as much about their joint
    law as `rows_a_member` independent rows.
    """

    rows: pd.DataFrame
    weights: np.ndarray | None
    members: np.ndarray
    instruments: pd.DataFrame | None = None
    rows_a_member: float = 1.0

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """Without covariates it is one empty row."""
        rows, weights = (sample.w, sample.weights) if sample.w.shape[1] else (sample.w.iloc[:1], None)
        # Shuffled, so that even ranks cannot fall in step with a pattern in the file.
        return cls(rows, weights, np.random.default_rng(0).permutation(len(rows)))

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def _shares(self) -> np.ndarray:
        weights = np.ones(len(self)) if self.weights is None else self.weights[self.members]
        return weights / weights.sum()

    @cached_property
    def _reach(self) -> np.ndarray:
        return self._shares.cumsum()[:-1]

    @cached_property
    def shares(self) -> np.ndarray:
        """Of each row, and zero for those that are no members."""
        return np.bincount(self.members, self._shares, len(self.rows))

    @cached_property
    def mean(self) -> np.ndarray:
        """Of the encoded rows."""
        return self.shares @ Columns.of(self.rows).matrix(self.rows)

    def with_rows(self, sample: Sample) -> Self:
        """Of the same sample with more covariates."""
        return replace(self, rows=sample.w) if self.rows.shape[1] else self.of(sample)

    def with_instruments(self, z: pd.DataFrame, weights: np.ndarray | None, design_effect: float) -> Self:
        """Without covariates, the rows become the instruments' distinct values."""
        if self.rows.shape[1]:
            return replace(self, instruments=z, rows_a_member=1 / design_effect)
        shares = np.ones(len(z)) if weights is None else weights
        codes = z.groupby(list(z.columns), observed=True).ngroup().to_numpy()
        if z.shape[1] == 1 and codes.max() >= _MOST_VALUES and not is_categorical(z.iloc[:, 0]):
            # Thin slices of a continuous instrument, each at one of its values, and both ends.
            reach = np.bincount(codes, shares).cumsum() / shares.sum()
            slices = np.r_[-1, (reach[1:-1] * _MOST_VALUES).astype(int), _MOST_VALUES + 1]
            codes = np.unique(slices, return_inverse=True)[1][codes]
        first = np.unique(codes, return_index=True)[1]
        rows, members = pd.DataFrame(index=pd.RangeIndex(len(first))), np.arange(len(first))
        rows.attrs = self.rows.attrs
        kept, each = z.iloc[first].reset_index(drop=True), len(z) / len(first) / design_effect
        return type(self)(rows, np.bincount(codes, shares), members, kept, each)

    @cached_property
    def by_instrument(self) -> Self:
        """In an order in which even ranks also spread evenly over the first instrument."""
        if self.instruments is None or not self.rows.shape[1]:
            return self
        z = as_numbers(self.instruments.iloc[:, 0])[self.members]
        slices = np.unique(np.quantile(z, np.arange(1, 8) / 8, method="lower")).searchsorted(z)
        return replace(self, members=self.members[slices.argsort(kind="stable")])

    @cached_property
    def matches(self) -> dict[Any, Any]:
        """What `matching` has worked out for these rows."""
        return {}

    @cached_property
    def _described(self) -> list[tuple[str, str, int | None]]:
        """Label, column and level. Fixed effects and levels of under five rows are left out."""
        columns = Columns.of(self.rows)
        found: list[tuple[str, str, int | None]] = []
        for name in (name for name in columns.asked if name in self.rows and name not in columns.absorbed):
            if name in columns.levels:
                counts = np.bincount(self.rows[name].cat.codes, minlength=len(columns.levels[name]))
                levels = enumerate(columns.levels[name])
                found += [(f"{name} = {level}", name, code) for code, level in levels if counts[code] >= 5]
            else:
                found.append((name, name, None))
        return found

    @property
    def labels(self) -> list[str]:
        return [label for label, _, _ in self._described]

    def described(self, shares: np.ndarray) -> np.ndarray:
        """The mean of each of `labels`, with these shares of the rows."""
        means: dict[str, Any] = {}
        for _, name, code in self._described:
            if name not in means:
                column = self.rows[name]
                means[name] = (
                    shares @ column.to_numpy() if code is None else np.bincount(column.cat.codes, shares)
                )
        return np.array(
            [means[name] if code is None else means[name][code] for _, name, code in self._described]
        )

    def positions(self, ranks: np.ndarray) -> np.ndarray:
        """The row of the member at each rank from 0 to 1."""
        return self.members[self._reach.searchsorted(ranks.ravel())]

    def ranked(self, ranks: np.ndarray) -> pd.DataFrame:
        """The member at each rank from 0 to 1."""
        return self.rows.iloc[self.positions(ranks)]

    def encoded(self, ranks: np.ndarray) -> np.ndarray:
        """The member at each rank from 0 to 1, with a last axis for its encoded columns."""
        matrix = Columns.of(self.rows).matrix(self.ranked(ranks))
        return matrix.reshape(*ranks.shape, matrix.shape[1])

    def among(self, conditions: Mapping[str, Any]) -> Self:
        """The members that meet every condition: a value, a list of values, or inclusive bounds."""
        kept = np.ones(len(self.rows), dtype=bool)
        for name, condition in conditions.items():
            if isinstance(condition, Mapping):
                kept &= _within(self.rows, name, condition)
            else:
                values = _checked(self.rows, name, condition)
                column = _as_stored(self.rows[name])
                kept &= column.isin(
                    values if is_categorical(column) else values.astype(column.dtype)
                ).to_numpy()
        if not kept[self.members].any():
            raise InputError(f"No training row is in the group {dict(conditions)}. Widen the conditions.")
        return replace(self, members=self.members[kept[self.members]])

    def alone(self) -> Self:
        """The same members, without the rows of anyone else."""
        if len(self) == len(self.rows):
            return self
        kept, members = np.unique(self.members, return_inverse=True)
        weights = None if self.weights is None else self.weights[kept]
        rows = self.rows.iloc[kept].reset_index(drop=True)
        z = None if self.instruments is None else self.instruments.iloc[kept].reset_index(drop=True)
        return replace(self, rows=rows, weights=weights, members=members, instruments=z)

    def at(self, values: Mapping[str, Any]) -> Self:
        Columns.of(self.rows).check_settable(values)
        rows = self.rows.copy(deep=False)
        for name, value in values.items():
            if np.ndim(value) or isinstance(value, Mapping):
                raise InputError(f"Set the covariate {name!r} to one value, not {value!r}.")
            rows[name] = _checked(self.rows, name, value).repeat(len(rows))
        rows = Columns.of(rows).following(rows)
        Columns.of(rows).check_together(self.rows, rows)
        return replace(self, rows=rows)


def resampled(ranks: np.ndarray, rows: float, rng: np.random.Generator) -> np.ndarray:
    """Even ranks, disturbed so that an average over them varies as one over `rows` random rows does."""
    if 2 * rows <= ranks.size:
        chosen = np.sort(rng.random(max(round(rows), 1)))
        return chosen[(ranks * len(chosen)).astype(int)]
    # Each draw that trades its row for a random one adds twice the variance of one row.
    return np.where(rng.random(ranks.shape) < ranks.size / (2 * rows), rng.random(ranks.shape), ranks)


def _as_stored(column: pd.Series) -> pd.Series:
    """In single precision if it came from that, so that 0.3 matches the 0.3 of a Stata file."""
    if is_categorical(column) or (column == column.round()).all() or column.abs().max() > 1e30:
        return column
    single = column.astype(np.float32)
    return single if (single == column).all() else column


def _within(population: pd.DataFrame, name: str, bounds: Mapping[str, Any]) -> np.ndarray:
    if not bounds or set(bounds) - {"min", "max"}:
        raise InputError(f"Bounds on {name!r} take the keys 'min' and 'max', not {list(bounds)}.")
    kept = np.ones(len(population), dtype=bool)
    for side, bound in bounds.items():
        if bound is None:
            continue
        value = _checked(population, name, bound).tolist()[0]
        column = _as_stored(population[name])
        if is_categorical(column) and not column.cat.ordered:
            raise InputError(f"The levels of {name!r} have no order. List the levels you want.")
        kept &= (column >= value if side == "min" else column <= value).to_numpy()
    return kept


def _checked(population: pd.DataFrame, name: str, values: Any) -> Any:
    columns = Columns.of(population)
    if name not in columns.asked:
        known = ", ".join(map(repr, columns.asked)) or "none"
        raise InputError(f"{name!r} is not a covariate of this model. Its covariates are: {known}.")
    return columns.values(name, values)
