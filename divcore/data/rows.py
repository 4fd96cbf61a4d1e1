"""Which rows are used, and how often: missing values, frequencies and singletons."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from divcore.data.absorption import in_company
from divcore.data.columns import Columns
from divcore.data.limits import MAX_ENCODED_CELLS, MAX_ROWS, MIN_ROWS
from divcore.data.values import first_row, is_categorical, labels, level_text, typed
from divcore.errors import InputError

# Roles whose values only tell groups apart.
GROUPINGS = ("clusters", "fixed_effects")


@dataclass(frozen=True)
class Rows:
    """Typed, complete frames by role, with a row for each observation. Groupings hold codes from 0.

    `labels` are those by which the user knows the rows, and `given` counts the user's rows that are in use.
    """

    frames: dict[str, pd.DataFrame]
    labels: pd.Index
    missing: dict[str, int]
    singletons: int
    given: int


def usable_rows(frames: dict[str, pd.DataFrame], crossings: Sequence[tuple[str, ...]] = ()) -> Rows:
    """Leaves out incomplete rows and singletons with a warning, and repeats each row by its frequency.

    `crossings` lists the columns of each set of fixed effects, unless each column is one.
    """
    frames = {role: _map_columns(frames[role], role in GROUPINGS) for role in frames}
    index = next(iter(frames.values())).index
    lacking = {name: frame[name].isna().to_numpy() for frame in frames.values() for name in frame.columns}
    if "weights" in frames:
        weights = frames["weights"].iloc[:, 0]
        if is_categorical(weights) or (weights < 0).any():
            wrong = weights.notna() if is_categorical(weights) else weights < 0
            raise InputError(f"{first_row(weights, wrong)}: a weight must be a number, zero or more.")
        lacking[str(weights.name)] = ~(weights > 0).to_numpy()
    missing = {name: int(rows.sum()) for name, rows in lacking.items() if rows.any()}
    complete = ~np.logical_or.reduce(list(lacking.values()))
    counts = _frequencies(frames.pop("frequencies").iloc[:, 0]) if "frequencies" in frames else None
    rows = np.flatnonzero(complete if counts is None else complete & (counts > 0))

    def observations() -> float:
        return len(rows) if counts is None else counts[rows].sum()

    lacks = ", ".join(f"{name!r} lacks {count:,}" for name, count in missing.items())
    if observations() < MIN_ROWS:
        raise InputError(
            f"only {observations():.0f} of {len(index):,} rows are complete{f' ({lacks})' if lacks else ''}. "
            f"At least {MIN_ROWS} are needed."
        )
    if missing:
        message = f"Left out {(~complete).sum():,} of {len(index):,} rows as incomplete: {lacks}."
        warnings.warn(message, stacklevel=4)

    for role in set(GROUPINGS) & set(frames):
        frames[role] = pd.DataFrame({name: group_codes(column) for name, column in frames[role].items()})
    if crossings:
        parts = {
            "^".join(names): [frames["fixed_effects"][n].to_numpy() for n in names] for names in crossings
        }
        frames["fixed_effects"] = pd.DataFrame({name: reduce(crossed, some) for name, some in parts.items()})
    before = len(rows)
    if "fixed_effects" in frames:
        sets = [codes.to_numpy()[rows] for _, codes in frames["fixed_effects"].items()]
        rows = rows[in_company(sets, None if counts is None else counts[rows])]
        if observations() < MIN_ROWS:
            raise InputError(
                f"the fixed effects ({', '.join(map(repr, frames['fixed_effects']))}) give nearly every row "
                "a level of its own, like a row id, so nothing is left to compare. Use coarser ones."
            )
    if singletons := before - len(rows):
        warnings.warn(f"Left out {singletons:,} rows that are alone in a fixed effect's level.", stacklevel=4)
    given = len(rows)
    if counts is not None:
        _check_total(observations(), sum(frame.shape[1] for frame in frames.values()))
        rows = rows.repeat(counts[rows].astype(np.int64))
    taken = None if given == len(rows) == len(index) else rows
    kept = {role: _kept_rows(frame, taken, role in GROUPINGS) for role, frame in frames.items()}
    return Rows(kept, index if taken is None else index[taken], missing, singletons, given)


def group_codes(column: pd.Series) -> np.ndarray:
    """A code from 0 for each label, and -1 where there is none."""
    codes, distinct = pd.factorize(column)
    if column.dtype.kind not in "biuf":
        # As in a file, 7 and "7 " are one label.
        merged, _ = pd.factorize(pd.Index([level_text(label).strip() for label in distinct]))
        codes = np.append(merged, -1)[codes]
    return codes.astype(np.int64, copy=False)


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code for each pair of codes that occurs."""
    return pd.factorize(first * (second.max() + 2) + second)[0]


def _frequencies(column: pd.Series) -> np.ndarray:
    wrong = column.notna() if is_categorical(column) else (column < 0) | (column % 1 > 0)
    if wrong.any():
        raise InputError(
            f"{first_row(column, wrong)}: the frequency is {level_text(column[wrong].iloc[0])}, and must be "
            "a whole number, zero or more. If these are sampling weights, give them as `weights`."
        )
    return column.fillna(0).to_numpy()


def _check_total(total: float, width: int) -> None:
    if total > (most := min(MAX_ROWS, MAX_ENCODED_CELLS // width)):
        raise InputError(
            f"the frequencies add up to {total:,.0f} rows, and the limit is {most:,}. Use a subsample or, if "
            "they are sampling weights, give them as `weights`."
        )


def _map_columns(frame: pd.DataFrame, grouping: bool) -> pd.DataFrame:
    columns = {name: (labels if grouping else typed)(column).array for name, column in frame.items()}
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _kept_rows(frame: pd.DataFrame, rows: np.ndarray | None, grouping: bool) -> pd.DataFrame:
    """A copy, so that the user may go on to change the data. Levels that no row has any more are gone."""
    if grouping:
        return frame if rows is None else frame.iloc[rows].reset_index(drop=True).apply(group_codes)
    kept = (frame.copy() if rows is None else frame.iloc[rows]).reset_index(drop=True)
    for name in Columns.of(kept).levels:
        kept[name] = kept[name].cat.remove_unused_categories()
    return kept
