"""The small tables kept beside a sample: how a file was read, and its diagnostics."""

import json
from pathlib import Path

import pandas as pd

from divcore.store.entries import TABLES


def write_notes(entry: Path, tables: dict[str, pd.DataFrame]) -> None:
    (entry / TABLES).write_text(json.dumps({name: table.to_dict("list") for name, table in tables.items()}))


def read_notes(entries: list[Path]) -> dict[str, pd.DataFrame]:
    """The tables of these entries, stacked where they share a name. Simulated data have none."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for file in filter(Path.is_file, (entry / TABLES for entry in entries)):
        for name, columns in json.loads(file.read_bytes()).items():
            parts.setdefault(name, []).append(pd.DataFrame(columns))
    return {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
