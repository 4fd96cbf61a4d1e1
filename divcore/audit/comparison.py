"""Cell by cell, how the tables of a run differ from tables computed again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from divcore.tables.files import TIMED_TABLES

# Cells that newer code changes though no result does.
_KEYS = {"fit_key", "fit_keys", "data_key"}
_PROSE = {"text", "meaning", "note", "reason", "read_as", "format"}
_STATISTICS = ["dataset", "check", "subject", "statistic"]
_NUMBER = re.compile(r"(\d[\d,]*(?:\.\d+)?)")
_LABELS = ("dataset", "method", "seed", "outcome", "estimand", "statistic", "metric", "check")


@dataclass(frozen=True)
class Difference:
    """`size` is relative, and infinite where the two sides are not both numbers."""

    size: float
    place: str
    detail: str

    def __str__(self) -> str:
        relative = f" (relative difference {self.size:.2g})" if np.isfinite(self.size) else ""
        return f"{self.place}: {self.detail}{relative}"


def read_cells(path: Path) -> pd.DataFrame:
    """A table as written, indexed by its row numbers in a spreadsheet."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return table.set_axis(pd.RangeIndex(2, len(table) + 2))


def compare_tables(run: Path, again: Path, same_code: bool) -> Iterator[Difference]:
    """The largest difference in each CSV table. Newer code may add tables, sentences and checks."""
    names = [{path.name for path in (folder / "tables").glob("*.csv")} for folder in (run, again)]
    for name in sorted(names[0] | names[1] if same_code else names[0]):
        recorded, recomputed = run / "tables" / name, again / "tables" / name
        if not (recorded.is_file() and recomputed.is_file()):
            side = "run" if recorded.is_file() else "recomputation"
            yield Difference(np.inf, f"tables/{name}", f"only the {side} has this table")
        elif (same_code or name != "findings.csv") and recorded.read_bytes() != recomputed.read_bytes():
            try:
                cells = read_cells(recorded)
            except ValueError:
                yield Difference(np.inf, f"tables/{name}", "it is not a readable table")
                continue
            yield from compare_cells(name, cells, read_cells(recomputed), same_code)


def compare_cells(
    name: str, recorded: pd.DataFrame, again: pd.DataFrame, same_code: bool
) -> list[Difference]:
    """The largest difference between two versions of a table, or nothing. Measured times do not count."""
    place = f"tables/{name}"
    if name == "diagnostics.csv" and not same_code and set(_STATISTICS) <= set(recorded.columns):
        # What a statistic is stays the same, while the tests that judge it improve.
        recorded, again = (side.loc[side["statistic"] != "", _STATISTICS] for side in (recorded, again))
        labels = pd.MultiIndex.from_frame(recorded[_STATISTICS[:-1]])
        again = again[pd.MultiIndex.from_frame(again[_STATISTICS[:-1]]).isin(labels)]
    if len(recorded) != len(again):
        return [Difference(np.inf, place, f"{len(recorded):,} rows recorded, {len(again):,} recomputed")]
    lacking = set(recorded.columns) - set(again.columns)
    if same_code:
        lacking |= set(again.columns) - set(recorded.columns)
    if lacking:
        return [Difference(np.inf, place, f"only one side has the column {min(lacking)!r}")]
    again, found = again.set_axis(recorded.index), []
    for column in recorded.columns:
        timed = name.removesuffix(".csv") in TIMED_TABLES and "seconds" in column
        if timed or (not same_code and column in _KEYS | _PROSE) or recorded[column].equals(again[column]):
            continue
        sizes = _sizes(
            recorded[column], again[column], recorded.get("dataset", pd.Series("", recorded.index))
        )
        if sizes.max() > 0:
            row = sizes.idxmax()
            labels = [recorded.at[row, label] for label in _LABELS if label in recorded and label != column]
            found.append(
                Difference(
                    float(sizes.max()),
                    f"{place}, row {row} ({', '.join(map(str, labels))}), column {column}",
                    f"recorded {recorded.at[row, column]!r}, recomputed {again.at[row, column]!r}",
                )
            )
    return sorted(found, key=lambda difference: -difference.size)[:1]


def _sizes(recorded: pd.Series, again: pd.Series, datasets: pd.Series) -> pd.Series:
    """Differences relative to the number or, if larger, to the column's spread in that data set.

    A value that happens to lie near zero would otherwise make rounding look like a large change.
    """
    before, after = (column.map(_number).astype(np.float64) for column in (recorded, again))
    spread = after.where(np.isfinite(after)).groupby(datasets).transform("std").fillna(0)
    sizes = ((before - after).abs() / after.abs().clip(lower=spread)).where(before != after, 0.0)
    for row in recorded.index[sizes.isna() & (recorded != again)]:
        sizes[row] = text_difference(recorded[row], again[row])
    return sizes.fillna(0.0)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def text_difference(recorded: str, again: str) -> float:
    """Infinite if the words differ; else the largest relative change among the rounded numbers in them.

    Rounding can turn any change, however small, into one unit of the last digit, so that unit is free.
    """
    before, after = _NUMBER.split(recorded), _NUMBER.split(again)
    if before[::2] != after[::2]:
        return np.inf
    largest = 0.0
    for one, other in zip(before[1::2], after[1::2], strict=True):
        if one != other:
            low, high = sorted(float(number.replace(",", "")) for number in (one, other))
            unit = 10.0 ** -max(len(number.partition(".")[2]) for number in (one, other))
            largest = max(largest, (high - low - unit) / (high or 1), np.finfo(np.float64).eps)
    return largest
