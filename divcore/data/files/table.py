"""Any supported file as a frame of the wanted columns."""

import csv
import lzma
import struct
import zipfile
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype
from python_calamine import CalamineError

from divcore.data.files import numbers
from divcore.data.files.delimited import OPENERS, read_delimited
from divcore.data.files.header import Cells
from divcore.data.files.spreadsheet import read_spreadsheet
from divcore.data.files.typed_formats import read_parquet, read_stata
from divcore.data.limits import MAX_FILE_BYTES
from divcore.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TEXTS = (".csv", ".tsv", ".tab", ".txt", ".dat", "", *OPENERS)
_FOOTER_ROWS = 50
_TOTALS = ("total", "grand total", "sum", "mean", "average")
_UNREADABLE = (
    *(OSError, EOFError, ValueError, KeyError, struct.error, csv.Error, zlib.error, lzma.LZMAError),
    *(zipfile.BadZipFile, pa.ArrowException, CalamineError),
)


@dataclass(frozen=True)
class Table:
    """Numbers as floats and the rest as it was stored, indexed by the file's row numbers."""

    frame: pd.DataFrame
    format: str
    notes: dict[str, str]


def read_table(
    path: Path, wanted: Sequence[str], labels: Collection[str] = (), sheet: str | None = None
) -> Table:
    """Read the wanted columns. Text in those named in `labels` is left as text, even if it is digits."""
    cells = _cells(path, wanted, sheet)
    frame, columns = cells.frame, {}
    notes: dict[str, list[str]] = {name: [] for name in wanted}
    ending = _ending(cells)
    for name in wanted:
        # Taken out one by one, so that a column's text is freed once it has become numbers.
        column = frame.pop(name).iloc[:ending]
        if column.dtype != numbers.TEXT and infer_dtype(column) != "string":
            columns[name] = numbers.Parsed(column)
            continue
        text, codes = numbers.cleaned(column)
        if name in labels:
            # A file stacked from several may write one code both as 7 and as 7.0.
            columns[name] = numbers.Parsed(text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True))
        else:
            columns[name] = numbers.parse(text)
        if codes:
            notes[name].append(f"{', '.join(codes)} read as missing")
        pa.default_memory_pool().release_unused()

    marks = {parsed.mark for parsed in columns.values() if parsed.mark}
    for name, parsed in columns.items():
        columns[name] = parsed = numbers.resolve(parsed, marks, cells.decimal_comma_likely)
        if parsed.mark == ",":
            notes[name].append("decimal commas")
        if parsed.values.dtype == numbers.TEXT:
            columns[name] = replace(parsed, values=parsed.values.astype("string[pyarrow]"))
    table = pd.DataFrame({name: parsed.values for name, parsed in columns.items()}, copy=False)
    if cells.margin is not None:
        blank = table.isna().all(axis=1).to_numpy() & _is_empty(cells.margin.iloc[:ending])
        table = table[~blank] if blank.any() else table
    if table.empty:
        raise InputError("there are no rows below the header. Give a file with data.")
    return Table(table, cells.format, {name: "; ".join(found) for name, found in notes.items()})


def _cells(path: Path, wanted: Sequence[str], sheet: str | None) -> Cells:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES >> 30} GiB. Use a subsample.")
    if sheet is not None and suffix not in WORKBOOKS:
        raise InputError("it is not a workbook, so it has no sheets. Remove `sheet`.")
    try:
        if suffix in WORKBOOKS:
            return read_spreadsheet(path, wanted, sheet)
        if suffix in (".parquet", ".pq"):
            return read_parquet(path, wanted)
        if suffix == ".dta":
            return read_stata(path, wanted)
        if suffix in TEXTS:
            return read_delimited(path, wanted)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(
            f"it cannot be read as {suffix or 'text'} ({str(error)[:200]}). Check that it is complete and "
            "that its name ends as its format does, or save it again; text is safest as UTF-8."
        ) from error
    raise InputError(f"{suffix} files are not supported. Save it as CSV, TSV, Parquet, Stata or Excel.")


def _is_empty(text: pd.Series) -> np.ndarray:
    return (text.str.strip() == "").to_numpy(dtype=bool)


def _refuse_totals(margin: pd.Series) -> None:
    """A row of totals or means near the end reads like data. A label that repeats is a group's name."""
    for row, cell in margin.iloc[-_FOOTER_ROWS:].items():
        label = cell.strip()
        if label.casefold().rstrip(":s") in _TOTALS and (margin.str.strip() == label).sum() == 1:
            raise InputError(f"row {row}, {label!r}, sums up the others. Delete it, and any others like it.")


def _ending(cells: Cells) -> int:
    """How many rows come before the footnotes."""
    ending = len(cells.frame)
    if cells.margin is None:
        return ending
    _refuse_totals(cells.margin)
    for ending in range(len(cells.frame), max(len(cells.frame) - _FOOTER_ROWS, 0), -1):
        first = cells.margin.iloc[ending - 1].strip()
        filled = [cell.strip() for cell in cells.frame.iloc[ending - 1] if cell.strip()]
        if filled not in ([], [first]) or (first and not any(map(str.isalpha, first))):
            break
    return ending
