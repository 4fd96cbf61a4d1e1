"""Formats whose columns carry their own types: Parquet, Feather, Stata, SPSS, SAS and R.

Labelled values stay numbers, since labels may be partial or repeated. Codes that a file declares missing are.
"""

import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from divcore.data.files.header import Cells, limit_rows, locate
from divcore.errors import InputError

_STATA_CHUNK_ROWS = 100_000
_TRANSPORT_RECORD_BYTES = 80
# Date formats of SPSS and SAS, some of which pyreadstat would leave as numbers.
_DATE_FORMAT = re.compile(r"MOYR|QYR|WKYR|MONYY|YYMM|MMYY|YYQ|YYMON|DDMMYY|MMDDYY|WORDDAT|WEEKDAT|DATE\d")


def read_parquet(path: Path, wanted: Sequence[str], encoding: str | None) -> Cells:
    import pyarrow.parquet

    with path.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        limit_rows(file.metadata.num_rows)
        stored = _stored_names(file.schema_arrow.names, wanted)
        return _cells(_from_arrow(file.read(_distinct(stored))), stored, "Parquet")


def read_feather(path: Path, wanted: Sequence[str], encoding: str | None) -> Cells:
    import pyarrow.feather

    table = pyarrow.feather.read_table(path)
    stored = _stored_names(table.column_names, wanted)
    return _cells(_from_arrow(table.select(_distinct(stored))), stored, "Feather")


def read_stata(path: Path, wanted: Sequence[str], encoding: str | None) -> Cells:
    """Through pandas, which is many times quicker than pyreadstat and knows all of Stata's calendars."""
    import pyreadstat

    about = pyreadstat.read_dta(path, metadataonly=True, encoding=encoding)[1]
    formats = about.original_variable_types
    stored = _stored_names(list(formats), wanted)
    options: dict[str, Any] = {"convert_categoricals": False, "chunksize": _STATA_CHUNK_ROWS}
    with warnings.catch_warnings(), pd.read_stata(path, columns=_distinct(stored), **options) as reader:
        warnings.simplefilter("ignore")
        chunks = list(reader)
    frame = pd.concat(chunks) if chunks else pd.DataFrame(columns=_distinct(stored))
    for name, column in frame.items():
        if (formats[name] or "").replace("-", "").startswith("%ty") and column.dtype.kind == "M":
            frame[name] = column.dt.year
        elif encoding and infer_dtype(column) == "string":
            # Before version 14 a file does not say its encoding, and pandas takes it for Latin-1.
            frame[name] = column.str.encode("latin-1").str.decode(encoding)
    return _cells(frame, stored, "Stata", about.variable_to_label)


def _read_with(reader: str, format: str, path: Path, wanted: Sequence[str], encoding: str | None) -> Cells:
    import pyreadstat

    read = partial(getattr(pyreadstat, reader), path, **{"encoding": encoding} if encoding else {})
    about = read(metadataonly=True)[1]
    limit_rows(about.number_rows or 0)
    stored = _stored_names(about.column_names, wanted)
    dates = [text for text in about.original_variable_types.values() if _DATE_FORMAT.match(text or "")]
    frame, _ = read(usecols=_distinct(stored), extra_date_formats=dates)
    return _cells(frame, stored, format, about.variable_value_labels)


def read_transport(path: Path, wanted: Sequence[str], encoding: str | None) -> Cells:
    # The format does not count its rows, so only this shows that a file was cut short.
    if path.stat().st_size % _TRANSPORT_RECORD_BYTES:
        raise EOFError("it ends within a record")
    return _read_with("read_xport", "SAS transport", path, wanted, encoding)


def read_rds(path: Path, wanted: Sequence[str], encoding: str | None) -> Cells:
    """rdata parses the file, and evaluates nothing in it."""
    import rdata

    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _data_frame,
        "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D").array,
        "POSIXct": lambda seconds, _: pd.to_datetime(_floats(seconds), unit="s").array,
        "integer64": _integer64,
        "haven_labelled_spss": _without_user_missing,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of classes, such as a tibble's, that change no value
        frame = rdata.read_rds(path, constructor_dict=classes, default_encoding=encoding or "utf-8")
    if not isinstance(frame, pd.DataFrame):
        raise InputError("it holds no data frame. In R, save one with saveRDS(as.data.frame(...), file).")
    return _cells(frame, _stored_names(list(map(str, frame.columns)), wanted), "R data frame")


def _data_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    """R's `scale` leaves a matrix of one column. Lists and wider matrices are no columns of ours."""
    import rdata

    arrays = {name: values for name, values in columns.items() if hasattr(values, "dtype")}
    # A matrix with names on its sides comes as an xarray.
    arrays = {name: getattr(values, "values", values) for name, values in arrays.items()}
    flat = {name: values.ravel() for name, values in arrays.items() if values.size == len(values)}
    return rdata.conversion.dataframe_constructor(flat, attributes)


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)


def _integer64(values: Any, attributes: Mapping[str, Any]) -> Any:
    """The bit64 package keeps whole numbers in the bits of doubles."""
    integers = np.ma.getdata(values).astype(np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _without_user_missing(values: Any, attributes: Mapping[str, Any]) -> Any:
    column = pd.Series(values)
    missing = column.isin(list(attributes.get("na_values", ())))
    if "na_range" in attributes:
        missing |= column.between(*attributes["na_range"])
    return column.mask(missing).array


READERS: dict[str, Callable[[Path, Sequence[str], str | None], Cells]] = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), read_feather),
    ".dta": read_stata,
    **dict.fromkeys((".sav", ".zsav"), partial(_read_with, "read_sav", "SPSS")),
    ".sas7bdat": partial(_read_with, "read_sas7bdat", "SAS"),
    ".xpt": read_transport,
    ".rds": read_rds,
}


def _stored_names(header: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    return {name: header[place] for name, place in locate(header, wanted).items()}


def _distinct(stored: dict[str, str]) -> list[str]:
    return list(dict.fromkeys(stored.values()))


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    # As floats, long ids with a gap among them would merge.
    return table.to_pandas(ignore_metadata=True, types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def _cells(frame: pd.DataFrame, stored: dict[str, str], format: str, labels: Collection[str] = ()) -> Cells:
    limit_rows(len(frame))
    columns = {name: _dates_as_text(frame[column]).array for name, column in stored.items()}
    table = pd.DataFrame(columns, index=pd.RangeIndex(1, len(frame) + 1), copy=False)
    return Cells(table, format, labelled=[name for name in stored if stored[name] in labels])


def _dates_as_text(column: pd.Series) -> pd.Series:
    """As a CSV has them, so that one set of rules refuses, selects and names them."""
    if infer_dtype(column) not in ("date", "datetime", "datetime64"):
        return column
    return column.astype("string").str.removesuffix(" 00:00:00")
