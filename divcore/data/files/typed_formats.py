"""Parquet and Stata, whose columns carry their own types."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from divcore.data.files.header import Cells, limit_rows, locate

_STATA_CHUNK_ROWS = 100_000


def read_parquet(path: Path, wanted: Sequence[str]) -> Cells:
    with path.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        limit_rows(file.metadata.num_rows)
        header = file.schema_arrow.names
        stored = {name: header[place] for name, place in locate(header, wanted).items()}
        frame = file.read(sorted(set(stored.values()))).to_pandas(ignore_metadata=True)
    return Cells(_renamed(frame, stored), "Parquet")


def read_stata(path: Path, wanted: Sequence[str]) -> Cells:
    """Labelled values stay numbers, since labels may be partial or repeated; `.a` to `.z` are missing."""
    options = {"convert_categoricals": False, "convert_dates": False, "chunksize": _STATA_CHUNK_ROWS}
    with warnings.catch_warnings(), pd.io.stata.StataReader(path, **options) as reader:  # type: ignore[arg-type]
        warnings.simplefilter("ignore", UnicodeWarning)
        header = list(reader.variable_labels())
        stored = {name: header[place] for name, place in locate(header, wanted).items()}
        columns, chunks = sorted(set(stored.values())), []
        for chunk in reader:
            chunks.append(chunk[columns])
            limit_rows(len(chunks) * _STATA_CHUNK_ROWS)
    return Cells(_renamed(pd.concat(chunks) if chunks else pd.DataFrame(columns=columns), stored), "Stata")


def _renamed(frame: pd.DataFrame, stored: dict[str, str]) -> pd.DataFrame:
    renamed = pd.DataFrame({name: frame[column] for name, column in stored.items()})
    return renamed.set_axis(pd.RangeIndex(1, len(renamed) + 1))
