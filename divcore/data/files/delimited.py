"""Delimited text, plain or compressed. chardet finds the encoding, and Arrow the cells."""

import bz2
import codecs
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from divcore.data.files.header import HEADER_ROWS, Cells, find_header, header_merits, limit_rows, locate
from divcore.data.limits import MAX_FILE_BYTES
from divcore.data.values import looks_numeric
from divcore.errors import InputError

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
# Those that tables are saved in. A table has few letters, and further candidates would win by chance.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "iso8859-2"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "gb18030", "cp932", "cp949"),
)
# Added to chardet's confidence, so that one accent does not outvote the commonest code page.
_HEAD_START = {"cp1252": 0.002}
_HEAD_BYTES = 4 * 2**20
_BLOCK_BYTES = 2**20  # Arrow reads dozens ahead, and a row must fit in one
# R's write.table numbers the rows in quotes, and leaves that column out of the header.
_R_ROW_NAME = re.compile(r'"\d+"')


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


def read_delimited(path: Path, wanted: Sequence[str], encoding: str | None) -> Cells:
    opener = OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rb") as stream:
        head = stream.read(_HEAD_BYTES)
    codec = codecs.lookup(encoding or _encoding(head)).name
    guessed = not (encoding or codec.startswith("utf"))
    about = f"{codec} (a guess; if letters are wrong, give `encoding`)" if guessed else codec
    lines = list(itertools.islice(io.StringIO(head.decode(codec, "replace"), newline=""), 2 * HEADER_ROWS))
    # The delimiter is the one that sets the wanted names apart.
    tops = {delimiter: _top(lines, delimiter) for delimiter in DELIMITERS}
    delimiter = max(tops, key=lambda d: max(header_merits([row for row, _ in tops[d]], wanted), default=()))

    top = [row for row, _ in tops[delimiter]]
    place = find_header(top, wanted)
    header, header_line = tops[delimiter][place]
    aligned = delimiter == " " and _are_aligned(header, top[place + 1 :])
    if aligned:
        lines = list(map(_squeezed, lines))
        header, *body = [row for row, _ in _top(lines[header_line - 1 :], " ")]
    else:
        body = top[place + 1 :]
    if body and len(body[0]) == len(header) + 1 and body[0][-1] and _R_ROW_NAME.match(lines[header_line]):
        header = ["", *header]
    try:
        places = locate(header, wanted)
    except InputError as error:
        raise InputError(f"{error} It was read as {about}." if guessed else str(error)) from None
    width = _width(header, body)
    with opener(path, "rb") as stream:
        if aligned:
            text = io.TextIOWrapper(stream, codec)
            stream, codec = io.BytesIO(b"".join(_squeezed(line).encode() for line in text)), "utf-8"
        table, rows = _body(stream, codec, delimiter, header_line, width, {0, width - 1, *places.values()})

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
        frame=pd.DataFrame({name: column(position) for name, position in places.items()}, copy=False),
        format=f"text with {DELIMITERS[delimiter]}, {about}, header in row {header_line}",
        margin=column(0),
        decimal_comma_likely=delimiter == ";",
    )


def _encoding(head: bytes) -> str:
    letters = re.sub(rb"[-\d.]{2,}", b"", head[: _HEAD_BYTES >> 6] if head.isascii() else head)
    guesses = chardet.detect_all(
        letters, True, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS, compat_names=False
    )
    best = max(guesses, key=lambda guess: guess["confidence"] + _HEAD_START.get(guess["encoding"] or "", 0))
    if best["encoding"] is None:
        raise InputError("it is not text that we can read. Give `encoding`, or correct its name's ending.")
    return best["encoding"].replace("ascii", "utf-8")


def _top(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the number of its last line."""
    reader, rows = csv.reader(lines, delimiter=delimiter), []
    with contextlib.suppress(csv.Error):  # under the wrong delimiter, a wide row is one overlong cell
        for row in itertools.islice(reader, HEADER_ROWS):
            rows.append((row, reader.line_num))
    return rows


def _are_aligned(header: list[str], rows: list[list[str]]) -> bool:
    """Whether runs of spaces line the columns up, as opposed to each space ending a cell."""
    return "" in header[1:] or any("" in row and len(row) > len(header) for row in rows)


def _squeezed(line: str) -> str:
    return " ".join(re.findall(r'(?:"[^"]*"|[^ \t\r\n])+', line)) + "\n"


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
                block_size=_BLOCK_BYTES,
                skip_rows=header_line,
                column_names=names,
                encoding=encoding.removesuffix("-sig"),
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
