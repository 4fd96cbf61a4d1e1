"""Arrays, dicts and the data frames of any library become named pandas tables with rows that pair up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.limits import MAX_ROWS
from divcore.errors import InputError

ROLES = {"y": "outcome", "x": "treatment", "z": "instrument", "w": "covariate"}
_OPTIONAL = ("w", "fixed_effects")
_NATIVE = ("builtins", "numpy", "pandas")


def as_pandas(data: Any) -> Any:
    """Whatever names its columns, in polars, Arrow or plain Python, as pandas; anything else as it is."""
    library = type(data).__module__.partition(".")[0]
    if record := _record(data):
        return record
    if isinstance(data, list | tuple) and data and _record(data[0]):
        converted = pd.DataFrame(list(map(_record, data)))
    elif isinstance(data, np.ndarray) and data.dtype.names:
        converted = pd.DataFrame(np.atleast_1d(data))
    elif library in _NATIVE or isinstance(data, pd.Series | pd.DataFrame):
        return data
    else:
        converted = _foreign(_chunked(data) if library == "pyarrow" else data)
    if isinstance(converted, pd.Series | pd.DataFrame):
        converted.attrs["positional"] = True
    return converted


def _record(data: Any) -> Mapping[Any, Any]:
    """A dict, a named tuple or a row of a NumPy record array, by name. Empty for anything else."""
    if isinstance(data, tuple) and hasattr(data, "_fields"):
        return dict(zip(data._fields, data, strict=True))
    if isinstance(data, np.void) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    return data if isinstance(data, Mapping) else {}


def _chunked(data: Any) -> Any:
    import pyarrow as pa

    if isinstance(data, pa.Array):
        return pa.chunked_array([data])
    return pa.table(data) if isinstance(data, pa.RecordBatch) else data


def _foreign(data: Any) -> Any:
    import narwhals as nw

    def column(series: "nw.Series[Any]") -> pd.Series:
        if series.dtype in (nw.Int64, nw.UInt64) and series.null_count():
            # As floats, long ids would merge.
            return pd.Series(series.to_list(), dtype=str(series.dtype))
        converted = series.to_pandas()
        if series.implementation.is_polars() and series.dtype == nw.Categorical:
            # It sorts as text but lists its levels as they came, which could turn a contrast round.
            return converted.cat.reorder_categories(sorted(converted.cat.categories, key=str.casefold))
        return converted

    try:
        wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("a table has two columns of one name. Rename one.") from None
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.Series):
        return column(wrapped).rename(wrapped.name or None)
    if isinstance(wrapped, nw.DataFrame):
        return pd.DataFrame({series.name: column(series).array for series in wrapped.iter_columns()})
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def role_tables(given: Mapping[str, Any]) -> tuple[dict[str, pd.DataFrame], set[str]]:
    """A table for each role that was given and for `w`, and the roles whose columns the user named."""
    for role in "yxz":
        if given[role] is None:
            raise InputError(f"{role} is None. Give at least one {ROLES[role]}.")
    given = {role: _labelled(role, as_pandas(data)) for role, data in given.items() if data is not None}
    frames = {role: _as_frame(role, data) for role, data in given.items()}
    frames = {role: frame for role, frame in frames.items() if role not in _OPTIONAL or frame.shape[1]}
    _check_alignment(given, frames)
    frames.setdefault("w", pd.DataFrame(index=frames["y"].index))
    check_names(frames)
    return frames, {role for role, data in given.items() if _has_names(data)}


def as_table(data: Any) -> pd.DataFrame:
    """A data frame of any library, or a dict of columns."""
    data = _labelled("data", as_pandas(data))
    if not isinstance(data, pd.DataFrame):
        raise InputError("a formula needs data with named columns. Give a data frame, or a dict of columns.")
    return _as_frame("data", data)


def _labelled(role: str, data: Any) -> Any:
    """A dict of columns as a DataFrame; anything else as it is."""
    if not isinstance(data, Mapping):
        return data
    data = {name: as_pandas(column) for name, column in data.items()}
    parts = {name: _as_frame(str(name), column) for name, column in data.items()}
    _check_alignment(data, parts)
    columns = {name: part.iloc[:, 0].array for name, part in parts.items()}
    if any(part.shape[1] != 1 for part in parts.values()):
        raise InputError(f"{role} is a dict with a table in it. Give one column under each name.")
    labelled = [column.index for column in data.values() if _has_index(column)]
    frame = pd.DataFrame(columns, index=labelled[0] if labelled else None)
    frame.attrs["positional"] = not labelled
    return frame


def _has_index(data: Any) -> bool:
    return isinstance(data, pd.Series | pd.DataFrame) and not data.attrs.get("positional")


def _has_names(data: Any) -> bool:
    if isinstance(data, pd.DataFrame):
        return not isinstance(data.columns, pd.RangeIndex)
    return isinstance(data, pd.Series) and data.name is not None


def _as_frame(role: str, data: Any) -> pd.DataFrame:
    if isinstance(data, pd.Series | pd.DataFrame | pd.api.extensions.ExtensionArray | np.ma.MaskedArray):
        frame = pd.DataFrame(data)
    else:
        array = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
        if array.ndim not in (1, 2):
            raise InputError(f"{role} has {array.ndim} dimensions. Give a column, or rows by columns.")
        frame = pd.DataFrame(array)
    width = frame.shape[1]
    if width > 2 and role == "clusters":
        raise InputError(f"clusters has {width} columns. Give one or two.")
    if role in ("clusters", "fixed_effects") and frame.columns.has_duplicates:
        raise InputError(f"{role} has two columns of one name. Give each once.")
    if (width == 0 and role not in _OPTIONAL) or (width != 1 and role in ("weights", "frequencies")):
        raise InputError(f"{role} has {width} columns. Give one.")
    if len(frame) > MAX_ROWS:
        raise InputError(f"{role} has {len(frame):,} rows, and the limit is {MAX_ROWS:,}. Use a subsample.")
    numbered = [role] if width == 1 else [f"{role}{place + 1}" for place in range(width)]
    return frame.set_axis([str(name) for name in frame.columns] if _has_names(data) else numbered, axis=1)


def _check_alignment(given: Mapping[Any, Any], frames: dict[Any, pd.DataFrame]) -> None:
    """Rows pair up by position, so whatever carries an index must carry the same one."""
    first = next(iter(frames.values()), None)
    labelled = [frame for role, frame in frames.items() if _has_index(given[role])]
    for frame in frames.values():
        if first is not None and len(frame) != len(first):
            raise InputError(
                f"column {frame.columns[0]!r} has {len(frame):,} rows and {first.columns[0]!r} has "
                f"{len(first):,}. Give every column the same rows."
            )
    for frame in labelled[1:]:
        if not frame.index.equals(labelled[0].index):
            raise InputError(
                f"the index of column {frame.columns[0]!r} differs from that of {labelled[0].columns[0]!r}, "
                "so their rows could be paired in two ways. Take both from one DataFrame, or pass arrays."
            )


def check_names(frames: dict[str, pd.DataFrame]) -> None:
    roles: dict[str, str] = {}
    for role, word in ROLES.items():
        for name in frames[role].columns:
            if name in roles:
                harm = ", so IV would silently be OLS" if (roles[name], role) == ("treatment", "z") else ""
                raise InputError(
                    f"column {name!r} is given as {roles[name]} and again as {word}{harm}. "
                    "Give each column one role, and different columns different names."
                )
            roles[name] = word
