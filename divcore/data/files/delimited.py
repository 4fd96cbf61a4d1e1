"""CSV and TSV, plain or compressed. chardet finds the encoding, CleverCSV the delimiter, Arrow the cells."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from divcore.data.files.header import HEADER_ROWS, Cells, find_header, limit_rows, locate
from divcore.data.limits import MAX_FILE_BYTES
from divcore.data.values import looks_numeric
from divcore.errors import InputError

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# Only one Windows code page: a table of numbers has too few letters to tell them apart.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_HEAD_BYTES = 4 * 2**20
_SNIFFED_CHARACTERS = 20_000


def _only_member(path: Path, mode: str) -> IO[bytes]:
    archive = zipfile.ZipFile(path)
    members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(members) != 1:
        raise InputError(f"the archive holds {len(members)} files. Unpack it and name one.")
    return archive.open(members[0])


OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def read_delimited(path: Path, wanted: Sequence[str]) -> Cells:
    opener = OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rb") as stream:
        head = stream.read(_HEAD_BYTES)
    detected = chardet.detect(head, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)
    if detected["encoding"] is None:
        raise InputError("it is not text that we can read. Save it as UTF-8, or correct its name's ending.")
    encoding = detected["encoding"].replace("ascii", "utf-8")
    lines = list(itertools.islice(io.StringIO(head.decode(encoding, "replace"), newline=""), 2 * HEADER_ROWS))
    delimiter = _delimiter(lines)

    reader = csv.reader(lines, delimiter=delimiter)
    top = [(row, reader.line_num) for row in itertools.islice(reader, HEADER_ROWS)]
    place = find_header([row for row, _ in top], wanted)
    header, header_line = top[place]
    places = locate(header, wanted)
    width = _width(header, [row for row, _ in top[place + 1 :]])
    with opener(path, "rb") as stream:
        table, rows = _body(stream, encoding, delimiter, header_line, width, {0, width - 1, *places.values()})

    def column(position: int) -> pd.Series:
        return pd.Series(pd.arrays.ArrowExtensionArray(table[str(position)]), index=rows)

    if width > len(header) and (unnamed := column(width - 1).str.strip() != "").any():
        raise InputError(
            f"row {unnamed.idxmax()} has {width} cells where the header has {len(header)}. Name every "
            "column in the header, that of the row names too."
        )

    # Any other unclosed quote changes a row's length, which has been refused by now.
    swallowed = column(width - 1).str.contains(rf"\n(?:[^\n]*[{delimiter}]){{{min(width - 1, 20)}}}")
    if swallowed.any():
        raise InputError(f"row {swallowed.idxmax()}: a quote runs on over the next rows. Close or remove it.")
    return Cells(
        frame=pd.DataFrame({name: column(position) for name, position in places.items()}),
        format=f"text with {DELIMITERS[delimiter]}, {encoding}, header in row {header_line}",
        margin=column(0),
        decimal_comma_likely=delimiter == ";",
    )


def _delimiter(lines: list[str]) -> str:
    count = max(_SNIFFED_CHARACTERS // max(map(len, lines), default=1), 1)
    sample = "".join(lines[: min(count + 5, HEADER_ROWS)]).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=list(DELIMITERS)) if sample.strip() else None
    return dialect.delimiter if dialect and dialect.delimiter in DELIMITERS else ","


def _width(header: list[str], rows: list[list[str]]) -> int:
    """Cells in a data row. Header and rows may differ by a delimiter at the end of the line."""
    first = next((row for row in rows if len(row) > 1), header)
    shared = min(len(header), len(first))
    return len(header) if "".join(header[shared:] + first[shared:]).strip() else len(first)


def _body(
    stream: IO[bytes], encoding: str, delimiter: str, header_line: int, width: int, positions: set[int]
) -> tuple[pa.Table, pd.Index]:
    """The cells at `positions` as text, and their row numbers."""
    notes: list[int] = []
    ragged: list[Any] = []

    def on_other_length(row: Any) -> str:
        first = row.text.partition(delimiter)[0].strip()
        is_prose = row.actual_columns == 1 or first.startswith("#") or ":" in first.rstrip("0123456789:")
        if not row.text.strip(f" \t{delimiter}") or (is_prose and not looks_numeric(first)):
            notes.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(width)]
    kept = [names[position] for position in sorted(positions)]
    batches, rows, size = [], 0, 0
    try:
        reader = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_HEAD_BYTES,
                skip_rows=header_line,
                column_names=names,
                encoding=encoding.lower().removesuffix("-sig"),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_length,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(kept, pa.string()), include_columns=kept),
        )
        for batch in reader:
            batches.append(batch)
            rows, size = rows + batch.num_rows, size + batch.nbytes
            limit_rows(rows + len(notes))
            if size > MAX_FILE_BYTES:
                raise InputError(f"its cells pass the limit of {MAX_FILE_BYTES >> 30} GiB. Use a subsample.")
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise InputError(
            f"row {ragged[0].number} has {ragged[0].actual_columns} cells where the header has {width}. Give "
            f"every row the same cells, and quote any value that holds one of the {DELIMITERS[delimiter]}."
        ) from error
    numbers = np.arange(rows + len(notes)) + header_line + 1
    return pa.Table.from_batches(batches, reader.schema), pd.Index(numbers[~np.isin(numbers, notes)])
