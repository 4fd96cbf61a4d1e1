"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook

from divcore.data.files.header import HEADER_ROWS, Cells, find_header, locate
from divcore.data.limits import MAX_WORKBOOK_BYTES
from divcore.data.values import level_text
from divcore.errors import InputError


def read_spreadsheet(path: Path, wanted: Sequence[str], sheet: str | None) -> Cells:
    """The named sheet or, without a name, the only one that has all the wanted columns."""
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise InputError(f"a workbook may have {MAX_WORKBOOK_BYTES >> 20} MiB at most. Save it as CSV.")
    with path.open("rb") as stream:
        workbook = CalamineWorkbook.from_filelike(stream)
    names = workbook.sheet_names
    if sheet is not None:
        names = [name for name in names if name.strip().casefold() == sheet.strip().casefold()]
        if not names:
            raise InputError(f"there is no sheet {sheet!r}. Choose from {_listing(workbook.sheet_names)}.")
    found, complaints = {}, []
    for name in names:
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        try:
            found[name] = _cells(name, rows, wanted)
        except InputError as error:
            complaints.append(f"in sheet {name!r}, {error}")
    if len(found) > 1:
        raise InputError(f"sheets {_listing(list(found))} all have the columns. Choose one with `sheet`.")
    if not found:
        raise InputError(" And ".join(complaints[:3]))
    return next(iter(found.values()))


def _listing(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _cells(sheet: str, rows: list[list[Any]], wanted: Sequence[str]) -> Cells:
    top = [[level_text(cell) for cell in row] for row in rows[:HEADER_ROWS]]
    place = find_header(top, wanted)
    body = rows[place + 1 :]
    index = pd.RangeIndex(place + 2, len(rows) + 1)

    def column(position: int) -> pd.Series:
        # As text, so that a typed number and one entered as text are read by the same rules.
        return pd.Series(
            [_text(row[position]) for row in body], index=index, dtype=pd.ArrowDtype(pa.string())
        )

    frame = pd.DataFrame({name: column(position) for name, position in locate(top[place], wanted).items()})
    first = next(position for position, cell in enumerate(top[place]) if cell.strip())
    return Cells(frame, f"workbook, sheet {sheet!r}, header in row {place + 1}", margin=column(first))


def _text(cell: Any) -> str:
    text = repr(cell) if isinstance(cell, float) and not cell.is_integer() else level_text(cell)
    # The extra zero shows that the point in 1.234 is a decimal point.
    return (
        f"{text}0"
        if isinstance(cell, float) and len(text.partition(".")[2]) == 3 and "e" not in text
        else text
    )
