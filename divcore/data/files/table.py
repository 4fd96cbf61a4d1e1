"""Any supported file as a frame of the wanted columns."""

import codecs
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from divcore.data.files import missing, numbers
from divcore.data.files.delimited import OPENERS, read_delimited
from divcore.data.files.header import Cells
from divcore.data.files.spreadsheet import read_spreadsheet
from divcore.data.files.typed_formats import READERS
from divcore.data.limits import MAX_FILE_BYTES
from divcore.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TEXTS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".prn", ".raw", "", *OPENERS)
_FOOTER_ROWS = 50
_TOTALS = ("total", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class Table:
    """Numbers as floats and the rest as it was stored, indexed by the file's row numbers."""

    frame: pd.DataFrame
    format: str
    notes: dict[str, str]
    labelled: Collection[str]


def read_table(
    path: Path,
    wanted: Sequence[str],
    labels: Collection[str] = (),
    declared: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    own_codes: Sequence[str] | None = None,
) -> Table:
    """Read the wanted columns. Text in `labels`, which include the `declared` categories, stays text.

    `own_codes` are missing everywhere, and then no other word is among words.
    """
    cells = _cells(path, wanted, sheet, encoding)
    ending = _ending(cells)
    stored, cells = dict(cells.frame.items()), replace(cells, frame=pd.DataFrame())
    columns, codes = {}, {}
    for name in wanted:
        # Taken out one by one, so that a column's text is freed once it has become numbers.
        column = stored.pop(name).iloc[:ending]
        if column.dtype != numbers.TEXT and infer_dtype(column) != "string":
            columns[name] = numbers.Parsed(column)
            continue
        text, codes[name] = numbers.cleaned(column, own_codes or ())
        if name in labels:
            # A file stacked from several may write one code both as 7 and as 7.0.
            columns[name] = numbers.Parsed(text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True))
        else:
            columns[name] = numbers.parse(text)
        pa.default_memory_pool().release_unused()

    marks = {parsed.mark for parsed in columns.values() if parsed.mark}
    columns = {name: numbers.resolve(columns[name], marks, cells.decimal_comma_likely) for name in wanted}
    table = pd.DataFrame({name: _plain_text(parsed.values) for name, parsed in columns.items()}, copy=False)
    if cells.margin is not None:
        blank = table.isna().all(axis=1).to_numpy() & _is_empty(cells.margin.iloc[:ending])
        table = table[~blank] if blank.any() else table
    if table.empty:
        raise InputError("there are no rows below the header. Give a file with data.")
    codes = {name: found[found.index.isin(table.index)] for name, found in codes.items() if len(found)}
    notes = _settle_missing(table, codes, declared, own_codes, has_nulls=cells.margin is None)
    for name, parsed in columns.items():
        notes[name] += ["decimal commas"] * (parsed.mark == ",")
    return Table(
        table, cells.format, {name: "; ".join(found) for name, found in notes.items()}, cells.labelled
    )


def _plain_text(column: pd.Series) -> pd.Series:
    return column.astype("string[pyarrow]") if column.dtype == numbers.TEXT else column


def _settle_missing(
    table: pd.DataFrame,
    codes: dict[str, pd.Series],
    declared: Collection[str],
    own_codes: Sequence[str] | None,
    has_nulls: bool,
) -> dict[str, list[str]]:
    """Restore the masked `codes` that are levels, and mask the user's own. Returns each column's notes."""
    wordy = {name for name in codes if missing.holds_words(table[name])}
    words = {name: found[found.isin(missing.WORDS)] for name, found in codes.items()}
    evidence = missing.Evidence(
        among_numbers=frozenset(code for name in codes.keys() - wordy for code in words[name].unique()),
        gaps=has_nulls or any(table[name].isna().sum() > len(words.get(name, ())) for name in table),
    )
    notes = {}
    for name in table.columns:
        found, levels = set(codes[name].unique()) if name in codes else set(), set()
        if name in wordy and own_codes is None:
            levels = set(missing.levels_among(codes[name], table[name], name in declared, evidence))
        elif name in wordy:
            levels = found.intersection(missing.WORDS).difference(own_codes or ())
        if levels:
            table[name] = table[name].fillna(_plain_text(codes[name][codes[name].isin(levels)]))
        if own_codes:
            table[name], masked = missing.without(table[name], own_codes)
            found.update(masked)
        read_as = {"missing": found - levels, "a level": levels}
        notes[name] = [f"{', '.join(sorted(some))} read as {what}" for what, some in read_as.items() if some]
    return notes


def _cells(path: Path, wanted: Sequence[str], sheet: str | None, encoding: str | None) -> Cells:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES >> 30} GiB. Use a subsample.")
    if suffix not in (*WORKBOOKS, *READERS, *TEXTS):
        remedy = "In R, save the data frame with saveRDS" if suffix in (".rdata", ".rda") else None
        raise InputError(
            f"{suffix} files are not supported. "
            f"{remedy or 'Save it as CSV, Parquet, Feather, Stata, SPSS, SAS, .rds or Excel'}."
        )
    if sheet is not None and suffix not in WORKBOOKS:
        raise InputError("it is not a workbook, so it has no sheets. Remove `sheet`.")
    if encoding is not None:
        _check_encoding(encoding, suffix)
    try:
        if suffix in WORKBOOKS:
            return read_spreadsheet(path, wanted, sheet)
        return READERS.get(suffix, read_delimited)(path, wanted, encoding)
    except (InputError, ImportError):
        raise
    except Exception as error:  # each library has its own, and a damaged file can raise any
        raise InputError(
            f"it cannot be read as {suffix or 'text'} ({str(error)[:200]}). Check that it is complete and "
            "that its name ends as its format does. If letters are at fault, give its `encoding`."
        ) from error


def _check_encoding(encoding: str, suffix: str) -> None:
    if suffix in WORKBOOKS or READERS.get(suffix) in (READERS[".parquet"], READERS[".feather"]):
        raise InputError(f"a {suffix} file states its own encoding. Remove `encoding`.")
    try:
        "".encode(codecs.lookup(encoding).name)
    except (LookupError, ValueError):
        raise InputError(f"{encoding!r} is no encoding. Name one such as utf-8, cp1250 or gbk.") from None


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
