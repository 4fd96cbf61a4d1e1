"""Which units a query is about, beyond their covariates: checked conditions on their treatment and noise."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.values import as_numbers, level_text
from divcore.errors import InputError

# A numeric instrument with no more values than this has none between them.
FEW_VALUES = 12
_CLOSE = 1e-6  # single precision

Values = dict[str, Any]


@dataclass(frozen=True)
class Selection:
    """Units must meet all of it. Everything in it is JSON.

    `compliers` has pairs of instrument values. A condition in `treated` gives a treatment's `values`, or its
    `min` and `max`, with levels as their positions. `ranks` fixes the noise of some treatments.
    """

    compliers: list[list[Values]] = field(default_factory=list)
    treated: list[dict[str, Values]] = field(default_factory=list)
    ranks: dict[str, float] = field(default_factory=dict)
    shifted: bool = False

    def __bool__(self) -> bool:
        return bool(self.compliers or self.treated or self.ranks or self.shifted)

    def nobody(self) -> str:
        """Why no unit is left."""
        if len(self.compliers) == 1 and not (self.treated or self.ranks):
            z1, z0 = map(shown, self.compliers[0])
            return f"Moving the instrument from {z0} to {z1} moves nobody's treatment. Choose other values."
        return (
            "The population is empty: no unit, or fewer than 1 in 30,000, meets all its conditions. "
            "Widen them. A continuous treatment takes min and max."
        )


def shown(values: Values) -> str:
    """Such as "offer = 1"."""
    return ", ".join(f"{name} = {level_text(value)}" for name, value in values.items())


def instrument_values(columns: Columns, rows: pd.DataFrame, covariates: pd.DataFrame, z: Any) -> Values:
    """One observed value for some or all of the instruments, whose training `rows` these are."""
    raw = columns.sources or columns
    # A formula may multiply an instrument by a covariate, which stays the unit's own.
    names = [name for name in raw.names if name not in covariates]
    z = z.to_dict() if isinstance(z, pd.Series) and set(z.index) <= set(names) else z
    if isinstance(z, Mapping):
        if (unknown := [name for name in z if name not in names]) or not z:
            what = f"{unknown[0]!r} is not an instrument" if unknown else "No instrument is named"
            raise InputError(f"{what}. Choose from {', '.join(map(repr, names))}.")
        if lacking := [name for name in names if name not in z and name not in rows]:
            raise InputError(f"The formula transforms the instrument {lacking[0]!r}, so give its value too.")
        names = [name for name in names if name in z]
    if len(names) < len(raw.names) or columns.sources:
        raw = replace(raw, names=tuple(names), given=tuple(names))
    frame = raw.frame(z)
    if len(frame) > 1:
        raise InputError("Compliers are those between two instrument values. Give one z1 and one z0.")
    values = {name: frame[name].tolist()[0] for name in names}
    if set(names) == set(columns.asked):
        frame = columns.frame(frame)
    for name in (name for name in rows.columns if name in frame):
        _require_observed(str(name), frame[name], rows[name])
    return values


def _require_observed(name: str, asked: pd.Series, column: pd.Series) -> None:
    seen, value = np.unique(as_numbers(column)), as_numbers(asked)[0]
    if np.isclose(seen, value, rtol=_CLOSE, atol=0).any():
        return
    if len(seen) <= FEW_VALUES or isinstance(column.dtype, pd.CategoricalDtype):
        known = (
            f"Use one of {', '.join(map(level_text, column.drop_duplicates().sort_values()[:FEW_VALUES]))}"
        )
    elif not seen[0] <= value <= seen[-1]:
        known = f"It runs from {seen[0]:.6g} to {seen[-1]:.6g}"
    else:
        return
    text = asked.iloc[0] if isinstance(asked.iloc[0], str) else f"{value:.6g}"
    raise InputError(f"The instrument {name!r} was never observed at {text}. {known}.")


def complier_pair(columns: Columns, rows: pd.DataFrame, covariates: pd.DataFrame, *ends: Any) -> list[Values]:
    high, low = (instrument_values(columns, rows, covariates, z) for z in ends)
    if high.keys() != low.keys():
        raise InputError("z1 and z0 must name the same instruments.")
    if high == low:
        raise InputError(f"z1 and z0 are both {shown(high)}, which moves nobody. Give two different values.")
    return [high, low]


def treatment_condition(columns: Columns, margins: Margins, condition: Any) -> dict[str, Values]:
    """A value, a list or inclusive bounds; with several treatments, such conditions by name."""
    checked: dict[str, Values] = {}
    for name, own in by_treatment(columns, condition, "a condition", "{'min': 1}").items():
        if isinstance(own, Mapping):
            bounds = {side: bound for side, bound in own.items() if bound is not None}
            if not bounds or set(own) - {"min", "max"} or any(map(np.ndim, bounds.values())):
                raise InputError(f"Bounds on {name!r} take one 'min', one 'max' or both, not {dict(own)}.")
            if name in columns.levels and name not in columns.ordered:
                raise InputError(f"The levels of {name!r} have no order. List the levels you want.")
            unpaired = replace(columns, pairs={})
            checked[name] = {side: _positions(unpaired, name, bound)[0] for side, bound in bounds.items()}
        else:
            checked[name] = {"values": _positions(columns, name, own)}
        low, high = margins.spans.get(name, (-np.inf, np.inf))
        ends = [(value, value) for value in checked[name].get("values", ())]
        ends = ends or [(checked[name].get("min", low), checked[name].get("max", high))]
        if checked[name] == {"values": []}:
            raise InputError(f"The population is empty: the list of values of {name!r} has none.")
        if not any(max(start, low) <= min(end, high) + _CLOSE * abs(end) for start, end in ends):
            seen = f", which runs from {low:.6g} to {high:.6g}" if name in margins.spans else ""
            raise InputError(f"The population is empty: no row meets that condition on {name!r}{seen}.")
    return checked


def _positions(columns: Columns, name: str, values: Any) -> list[float]:
    listed = list(values) if isinstance(values, set | frozenset | range) else values
    return as_numbers(pd.Series(columns.values(name, listed))).astype(float).tolist()


def meets(condition: dict[str, Values], names: tuple[str, ...], x: np.ndarray) -> np.ndarray:
    """For (units, treatments), with levels as their positions."""
    kept = np.ones(len(x), dtype=bool)
    for name, own in condition.items():
        column = x[:, names.index(name)]
        if "values" in own:
            kept &= np.any([np.isclose(column, value, rtol=1e-7, atol=0) for value in own["values"]], axis=0)
        low, high = own.get("min", -np.inf), own.get("max", np.inf)
        kept &= (column >= low - 1e-7 * abs(low)) & (column <= high + 1e-7 * abs(high))
    return kept


def noise_ranks(columns: Columns, u: Any) -> dict[str, float]:
    ranks = by_treatment(columns, u, "a rank", "0.5")
    for name, rank in ranks.items():
        if isinstance(rank, bool) or not isinstance(rank, int | float | np.number) or not 0 < rank < 1:
            raise InputError(f"A rank must be one number strictly between 0 and 1, not {rank!r}.")
        if len(columns.levels.get(name, ())) > 2 and name not in columns.ordered:
            raise InputError(f"The levels of {name!r} have no order, so no rank takes more. Use `treated`.")
    return {name: float(rank) for name, rank in ranks.items()}


def by_treatment(columns: Columns, given: Any, what: str, example: str) -> Mapping[str, Any]:
    """What is given for the only treatment, or for each of some by name."""
    if isinstance(given, Mapping) and given and not set(given) & {"min", "max"} - set(columns.names):
        if unknown := [name for name in given if name not in columns.names]:
            known = ", ".join(map(repr, columns.names))
            raise InputError(f"{unknown[0]!r} is not a treatment, nor 'min' or 'max'. Choose from {known}.")
        return given
    if len(columns.names) > 1:
        raise InputError(
            f"With several treatments, give {what} by name, as in {{{columns.names[0]!r}: {example}}}."
        )
    return {columns.names[0]: given}


def shiftable(columns: Columns) -> list[str]:
    """The treatments that take any number."""
    names = [name for name in columns.names if name not in columns.levels and name not in columns.pairs]
    if not names:
        raise InputError(
            f"A shift adds to each unit's own treatment, and {columns.names[0]!r} has only fixed levels. "
            "Ask for the effect on the untreated, with `treated`."
        )
    return names
