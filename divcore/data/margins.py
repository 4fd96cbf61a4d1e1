"""Typical values and ranges of single columns, from which default questions are made."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from divcore.data.rare_levels import aliases, column_aliases
from divcore.data.sample import Sample
from divcore.data.values import is_categorical, kind_of
from divcore.errors import InputError

OUTCOME_GRID = 241
MAX_DISCRETE_OUTCOMES = 30


@dataclass(frozen=True)
class Margins:
    """What default questions need to know of a sample, by column name. All of it is JSON.

    A treatment has either `levels` or a `span`, its least and greatest value. `grids` holds the values at
    which each outcome's CDF is evaluated, and `discrete` the outcomes that take no others. An outcome in
    `outcome_levels` holds the positions of those levels.

    `aliases` stand for rare levels in results. `ranges` has each outcome's `outcome_range`.
    `support` is where the data inform a treatment's curve, which a fit narrows from its span.
    """

    typical: dict[str, Any]
    contrasts: dict[str, list[list[Any]]]
    levels: dict[str, list[Any]]
    spans: dict[str, list[float]]
    grids: dict[str, list[float]]
    discrete: list[str]
    outcome_levels: dict[str, list[str]] = field(default_factory=dict)
    aliases: dict[str, dict[str, str]] = field(default_factory=dict)
    ranges: dict[str, list[float | None]] = field(default_factory=dict)
    support: dict[str, list[float]] = field(default_factory=dict)
    rows: int = 0
    effective_clusters: float = 0

    @classmethod
    def of(cls, sample: Sample) -> Self:
        x, weights = sample.x, sample.weights
        levels = {name: found for name in x.columns if (found := levels_of(x[name]))}
        grids = {name: outcome_grid(sample.y[name]) for name in sample.y.columns}
        hidden = {name: column_aliases(x[name]) for name in x.columns}
        hidden |= {name: aliases(names, sample.y[name]) for name, names in sample.outcome_levels.items()}
        return cls(
            typical={name: typical_value(x[name], weights) for name in x.columns},
            contrasts={name: list(map(list, default_contrasts(x[name], weights))) for name in x.columns},
            levels=levels,
            spans={n: [float(x[n].min()), float(x[n].max())] for n in x.columns if n not in levels},
            grids={name: values.tolist() for name, (values, _) in grids.items()},
            discrete=[name for name, (_, discrete) in grids.items() if discrete],
            outcome_levels=sample.outcome_levels,
            aliases={name: some for name, some in hidden.items() if some},
            ranges={name: outcome_range(sample.y[name], name in sample.outcome_levels) for name in sample.y},
            rows=len(sample),
            effective_clusters=effective_clusters(sample),
        )

    @property
    def informed(self) -> dict[str, list[float]]:
        """The ends of each continuous treatment, beyond which an answer is an extrapolation."""
        return self.spans | self.support

    def beyond(self, x: pd.DataFrame) -> pd.DataFrame:
        """Which continuous treatments lie outside `informed`, for each row of checked values."""
        return pd.DataFrame({name: ~x[name].between(*ends) for name, ends in self.informed.items()}, x.index)

    def positions(self, values: Any, outcome: str | None = None) -> Any:
        """Values of one outcome, or of all, with each level's name replaced by its position."""
        if isinstance(values, str):
            return self._position(values, [outcome] if outcome else list(self.grids))
        if not np.iterable(values):
            return values
        return [self.positions(value, outcome) if isinstance(value, str) else value for value in values]

    def _position(self, text: str, outcomes: list[str]) -> float:
        scales = [self.outcome_levels.get(name, []) for name in outcomes]
        if text in scales[0] and all(levels == scales[0] for levels in scales):
            return float(scales[0].index(text))
        if len(outcomes) > 1 and any(text in levels for levels in scales):
            raise InputError(f"the outcomes do not share the level {text!r}. Give its position, from 0.")
        if np.isfinite(number := pd.to_numeric(text, errors="coerce")):
            return float(number)
        known = ", ".join(map(repr, scales[0][:12])) or "its values, which are finite numbers"
        raise InputError(f"outcome {outcomes[0]!r} has no level {text!r}. Use one of {known}.")


def quantiles(values: np.ndarray, levels: Any, weights: np.ndarray | None = None) -> np.ndarray:
    """Interpolated quantiles. Whole-number weights give what repeating the rows would."""
    if weights is None:
        return np.quantile(values, levels)
    order = np.argsort(values[weights > 0], kind="stable")
    values, weights = values[weights > 0][order], weights[weights > 0][order]
    unit, reach = min(1.0, weights.min()), np.cumsum(weights)
    knots = np.column_stack([reach - weights, reach - unit]).ravel()
    return np.interp(np.asarray(levels) * (reach[-1] - unit), knots, np.repeat(values, 2))


def effective_count(sizes: np.ndarray) -> float:
    """Kish's count: how many equal parts would average as precisely as parts of these sizes."""
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 1.0


def effective_clusters(sample: Sample) -> float:
    """The clusters that an interval may count on: all of them, unless they are very uneven. 0 for none."""
    return min((_even_count(np.bincount(codes, sample.weights)) for codes in sample.clusterings), default=0)


def _even_count(sizes: np.ndarray) -> float:
    # A cluster's sum varies as its size if its rows are independent, and as the square if they are alike. The
    # factor and the floor were set by simulation.
    return min(len(sizes), max(round(1 + 1.5 * (effective_count((sizes / sizes.max()) ** 1.5) - 1), 2), 2.3))


def levels_of(column: pd.Series) -> list[Any] | None:
    """The values of a categorical or two-valued treatment, or None for a continuous one."""
    if is_categorical(column):
        return list(column.cat.categories)
    return [float(column.min()), float(column.max())] if kind_of(column) == "binary" else None


def typical_value(column: pd.Series, weights: np.ndarray | None) -> Any:
    """The median of a continuous treatment, or else its commonest level."""
    levels = levels_of(column)
    if levels is None:
        return float(quantiles(column.to_numpy(), 0.5, weights))
    return max(levels, key=lambda level: np.average(column == level, weights=weights))


def default_contrasts(column: pd.Series, weights: np.ndarray | None) -> list[tuple[Any, Any]]:
    """Pairs (from, to): lower to upper quartile if there is an order, else the first level to the rest."""
    levels = levels_of(column)
    if levels is None:
        return [_quartiles(column.to_numpy(), weights)]
    if len(levels) > 2 and column.cat.ordered:
        low, high = _quartiles(column.cat.codes.to_numpy(dtype=float), weights)
        return [(levels[int(np.floor(low))], levels[int(np.ceil(high))])]
    return [(levels[0], level) for level in levels[1:]]


def _quartiles(values: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    low, high = map(float, quantiles(values, [0.25, 0.75], weights))
    if low < high:
        return low, high
    # Most rows share one value, such as a dose of zero: compare it with the typical other value.
    side = max(values > low, values < low, key=lambda rows: np.average(rows, weights=weights))
    other = float(quantiles(values[side], 0.5, None if weights is None else weights[side]))
    return min(low, other), max(low, other)


def outcome_range(column: pd.Series, has_levels: bool) -> list[float | None]:
    """Least and greatest possible value, or None; the finest step; and the step at its commonest value."""
    values, counts = np.unique(column.to_numpy(), return_counts=True)
    steps, commonest = np.diff(values, prepend=-np.inf, append=np.inf), counts.argmax()
    finest, low, high = float(steps.min()), float(values[0]), float(values[-1])
    gap = float(steps[commonest : commonest + 2].min()) if counts[commonest] > 1 else finest
    if has_levels or len(values) == 2:
        return [low, high, finest, gap]
    return [0.0 if low >= 0 else None, None, finest, gap]


def outcome_grid(column: pd.Series) -> tuple[np.ndarray, bool]:
    """Where to evaluate an outcome's CDF, and whether those are all the values it takes."""
    values = column.to_numpy()
    distinct = np.unique(values)
    if len(distinct) == 2 or len(distinct) <= min(MAX_DISCRETE_OUTCOMES, len(values) / 4):
        return distinct, True
    first, lower, upper, last = np.quantile(values, [0.005, 0.25, 0.75, 0.995])
    spread = (upper - lower) or (last - first) / 4 or float(np.ptp(values)) / 4
    # Long tails are cut so that the body keeps its detail; an intervention may spread beyond the data.
    start, stop = max(first, lower - 4 * spread) - spread, min(last, upper + 4 * spread) + spread
    return np.linspace(max(start, 0.0) if distinct[0] >= 0 else start, stop, OUTCOME_GRID), False
