"""Finds the header row and the wanted columns in it, for every format."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from divcore.data.limits import MAX_FILE_COLUMNS, MAX_ROWS
from divcore.errors import InputError

# How far down a header may stand, below titles and notes.
HEADER_ROWS = 100


@dataclass(frozen=True)
class Cells:
    """The wanted columns under the user's names, indexed by the row numbers that the user sees.

    `margin` is the file's first column, where totals and footnotes announce themselves. A format
    with typed columns has none.
    """

    frame: pd.DataFrame
    format: str
    margin: pd.Series | None = None
    decimal_comma_likely: bool = False
    labelled: Collection[str] = ()  # numbers that the file gives value labels


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The position of the first row with the best claim to be the header."""
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError("the file is empty. Give one with a header row and data.")
    merits = header_merits(rows, wanted)
    return merits.index(max(merits))


def header_merits(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> list[tuple[int, int]]:
    """How many of the wanted names each row holds and, if none, how wide it is."""
    names, merits = {_plain(name) for name in wanted}, []
    for row in rows:
        cells = [_plain(cell) for cell in row]
        found = len(names.intersection(cells))
        merits.append((found, 0 if found else sum(map(bool, cells))))
        if found == len(names):
            break
    return merits


def locate(header: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Each wanted column's position. An exact name wins; otherwise letter case and spaces do not count."""
    if len(header) > MAX_FILE_COLUMNS:
        raise InputError(
            f"it has {len(header):,} columns, and the limit is {MAX_FILE_COLUMNS:,}. Keep fewer."
        )
    exact, plain, places = defaultdict(list), defaultdict(list), {}
    for place, cell in enumerate(header):
        exact[cell.strip()].append(place)
        plain[_plain(cell)].append(place)
    for name in wanted:
        found = exact[name.strip()] or plain[_plain(name)]
        if not found:
            raise InputError(f"there is no column {name!r}. {_suggestion(name, header)}")
        if len(found) > 1:
            raise InputError(
                f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. Rename one."
            )
        places[name] = found[0]
    return places


def limit_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"it has more than the limit of {MAX_ROWS:,} rows. Use a subsample.")


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).strip(' \t"\ufeff\u200b').casefold().split())


def _suggestion(name: str, header: Sequence[str]) -> str:
    by_plain = {_plain(cell): cell.strip() for cell in header if cell.strip()}
    if nearest := difflib.get_close_matches(_plain(name), by_plain, n=1):
        return f"Did you mean {by_plain[nearest[0]]!r}?"
    shown = [repr(cell[:40]) for cell in by_plain.values()]
    return f"Choose from {', '.join(shown[:30])}{', ...' if len(shown) > 30 else ''}."
