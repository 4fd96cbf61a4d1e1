"""The checked rows that every method fits, and the one boundary through which data enter."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.limits import MAX_ROWS, MIN_ROWS
from divcore.data.roles import check_clusters, redundant_columns
from divcore.data.shape import Shape
from divcore.data.values import as_numbers, first_row, is_categorical, kind_of, typed
from divcore.errors import InputError

FORMAT = 1
ROLES = {"y": "outcome", "x": "treatment", "z": "instrument", "w": "covariate"}


@dataclass(frozen=True, eq=False)
class Sample:
    """Outcomes y, treatments x, instruments z and covariates w, row by row.

    Every column is float64 or a Categorical of text levels. `clusters` are integer codes. `dropped`
    gives the reason for each redundant column left out, `outcome_levels` what 0 and 1 stand for in an
    outcome that was text, and `missing` how many rows each column lacked.
    """

    y: pd.DataFrame
    x: pd.DataFrame
    z: pd.DataFrame
    w: pd.DataFrame
    weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    dropped: dict[str, str] = field(default_factory=dict)
    outcome_levels: dict[str, list[str]] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> Self:
        """These rows (positions or a mask). Levels stay, even those that no row has any more."""
        frames = {role: getattr(self, role).iloc[rows].reset_index(drop=True) for role in ROLES}
        weights = None if self.weights is None else self.weights[rows]
        clusters = None if self.clusters is None else pd.factorize(self.clusters[rows])[0]
        return replace(self, **frames, weights=weights, clusters=clusters)

    @cached_property
    def shape(self) -> Shape:
        return Shape(
            rows=len(self),
            treatments=tuple(kind_of(self.x[name]) for name in self.x),
            outcomes=tuple(kind_of(self.y[name]) for name in self.y),
            instruments=tuple(kind_of(self.z[name]) for name in self.z),
            covariates=self.w.shape[1],
            treatment_width=Columns.of(self.x).width,
            instrument_width=Columns.of(self.z).width,
            covariate_width=Columns.of(self.w).width,
            weighted=self.weights is not None,
            clustered=self.clusters is not None,
        )

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. The same sample always gives the same bytes."""
        from safetensors.numpy import save

        arrays = {"weights": self.weights, "clusters": self.clusters}
        for role in ROLES:
            for place, (_, column) in enumerate(getattr(self, role).items()):
                arrays[f"{role}{place}"] = as_numbers(column)
        header = {
            "format": FORMAT,
            "columns": {role: Columns.of(getattr(self, role)).to_json() for role in ROLES},
            "notes": {name: getattr(self, name) for name in ("dropped", "outcome_levels", "missing")},
        }
        present = {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None}
        Path(path).write_bytes(save(present, metadata={"sample": json.dumps(header)}))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        from safetensors import safe_open

        with safe_open(path, framework="numpy") as stored:
            header = json.loads(stored.metadata()["sample"])
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if header["format"] > FORMAT:
            raise InputError(f"{path} has sample format {header['format']}. Upgrade divcore to read it.")
        frames: dict[str, Any] = {}
        for role, described in header["columns"].items():
            columns = Columns.from_json(described)
            data = {name: arrays[f"{role}{place}"] for place, name in enumerate(columns.names)}
            for name, levels in columns.levels.items():
                data[name] = pd.Categorical.from_codes(data[name], pd.Index(levels), name in columns.ordered)
            frames[role] = pd.DataFrame(data, index=pd.RangeIndex(len(arrays["y0"])))
            frames[role].attrs = {key: described[key] for key in ("given", "named", "pairs")}
        return cls(
            **frames, weights=arrays.get("weights"), clusters=arrays.get("clusters"), **header["notes"]
        )


def make_sample(y: Any, x: Any, z: Any, w: Any = None, weights: Any = None, clusters: Any = None) -> Sample:
    """Check arrays, Series, DataFrames or dicts of columns, and bring them into one form.

    Rows with a missing value or a weight of zero, and redundant covariates and instruments, are left
    out with a warning. Anything else that is wrong raises InputError.
    """
    given = {"y": y, "x": x, "z": z, "w": w, "weights": weights, "clusters": clusters}
    for role in "yxz":
        if given[role] is None:
            raise InputError(f"{role} is None. Give at least one {ROLES[role]}.")
    given = {role: _labelled(role, data) for role, data in given.items() if data is not None}
    frames = {role: _as_frame(role, data) for role, data in given.items()}
    frames = {role: frame for role, frame in frames.items() if role != "w" or frame.shape[1]}
    _check_alignment(given, frames)
    frames.setdefault("w", pd.DataFrame(index=frames["y"].index))
    _check_names(frames)
    for role in frames.keys() - {"clusters"}:
        frames[role] = _map_columns(frames[role], typed)
    frames, missing = _complete_rows(frames)

    outcome_levels = _outcome_levels(frames["y"])
    for name in outcome_levels:
        frames["y"][name] = frames["y"][name].cat.codes.astype(np.float64)
    dropped = redundant_columns(*(frames[role] for role in ROLES))
    if dropped:
        reasons = "; ".join(f"{name!r} ({reason})" for name, reason in dropped.items())
        warnings.warn(f"Left out redundant columns: {reasons}.", stacklevel=2)
    codes = _cluster_codes(frames["clusters"].iloc[:, 0]) if "clusters" in frames else None
    if codes is not None:
        check_clusters(frames["z"], codes)
    return Sample(
        **{role: _described(frames[role], dropped, _has_names(given.get(role))) for role in ROLES},
        weights=frames["weights"].iloc[:, 0].to_numpy(copy=True) if "weights" in frames else None,
        clusters=codes,
        dropped=dropped,
        outcome_levels=outcome_levels,
        missing=missing,
    )


def _labelled(role: str, data: Any) -> Any:
    """A dict of columns as a DataFrame; anything else as it is."""
    if not isinstance(data, Mapping):
        return data
    parts = {name: _as_frame(str(name), column) for name, column in data.items()}
    _check_alignment(data, parts)
    columns = {name: part.iloc[:, 0].array for name, part in parts.items()}
    if any(part.shape[1] != 1 for part in parts.values()):
        raise InputError(f"{role} is a dict with a table in it. Give one column under each name.")
    labelled = [column.index for column in data.values() if isinstance(column, pd.Series)]
    frame = pd.DataFrame(columns, index=labelled[0] if labelled else None)
    frame.attrs["positional"] = not labelled
    return frame


def _has_names(data: Any) -> bool:
    if isinstance(data, pd.DataFrame):
        return not isinstance(data.columns, pd.RangeIndex)
    return isinstance(data, pd.Series) and data.name is not None


def _as_frame(role: str, data: Any) -> pd.DataFrame:
    if isinstance(data, pd.Series | pd.DataFrame | pd.Categorical | np.ma.MaskedArray):
        frame = pd.DataFrame(data)
    else:
        array = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
        if array.ndim not in (1, 2):
            raise InputError(f"{role} has {array.ndim} dimensions. Give a column, or rows by columns.")
        frame = pd.DataFrame(array)
    width = frame.shape[1]
    if (width == 0 and role != "w") or (width != 1 and role in ("weights", "clusters")):
        raise InputError(f"{role} has {width} columns. Give one.")
    if len(frame) > MAX_ROWS:
        raise InputError(f"{role} has {len(frame):,} rows, and the limit is {MAX_ROWS:,}. Use a subsample.")
    numbered = [role] if width == 1 else [f"{role}{place + 1}" for place in range(width)]
    return frame.set_axis([str(name) for name in frame.columns] if _has_names(data) else numbered, axis=1)


def _check_alignment(given: Mapping[Any, Any], frames: dict[Any, pd.DataFrame]) -> None:
    """Rows pair up by position, so whatever carries an index must carry the same one."""
    first = next(iter(frames.values()), None)
    labelled = [
        frame
        for role, frame in frames.items()
        if isinstance(given[role], pd.Series | pd.DataFrame) and not given[role].attrs.get("positional")
    ]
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


def _check_names(frames: dict[str, pd.DataFrame]) -> None:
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


def _map_columns(frame: pd.DataFrame, change: Any) -> pd.DataFrame:
    return pd.DataFrame({name: change(frame[name]).array for name in frame.columns}, index=frame.index)


def _complete_rows(frames: dict[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], dict[str, int]]:
    lacking = {name: frame[name].isna().to_numpy() for frame in frames.values() for name in frame.columns}
    if "weights" in frames:
        weights = frames["weights"].iloc[:, 0]
        if is_categorical(weights) or (weights < 0).any():
            wrong = weights.notna() if is_categorical(weights) else weights < 0
            raise InputError(f"{first_row(weights, wrong)}: a weight must be a number, zero or more.")
        lacking[str(weights.name)] = ~(weights > 0).to_numpy()
    missing = {name: int(rows.sum()) for name, rows in lacking.items() if rows.any()}
    keep = ~np.logical_or.reduce(list(lacking.values()))
    counts = ", ".join(f"{name!r} lacks {count:,}" for name, count in missing.items())
    if keep.sum() < MIN_ROWS:
        raise InputError(
            f"only {keep.sum()} of {len(keep):,} rows are complete{f' ({counts})' if counts else ''}. "
            f"At least {MIN_ROWS} are needed."
        )
    if missing:
        warnings.warn(
            f"Left out {(~keep).sum():,} of {len(keep):,} rows as incomplete: {counts}.", stacklevel=3
        )
        frames = {role: _map_columns(frame.iloc[keep], _without_unused) for role, frame in frames.items()}
    return {role: frame.reset_index(drop=True) for role, frame in frames.items()}, missing


def _without_unused(column: pd.Series) -> pd.Series:
    return column.cat.remove_unused_categories() if is_categorical(column) else column


def _outcome_levels(y: pd.DataFrame) -> dict[str, list[str]]:
    levels = {name: list(values) for name, values in Columns.of(y).levels.items()}
    for name, values in levels.items():
        if len(values) > 2:
            raise InputError(
                f"outcome {name!r} has {len(values)} text levels ({values[0]!r}, {values[1]!r}, ...). "
                "An outcome is a number or has two levels: recode it."
            )
    return levels


def _cluster_codes(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    if len(distinct) < 2:
        raise InputError(f"column {column.name!r} puts all rows in one cluster. Give at least two, or none.")
    return codes.astype(np.int64)


def _described(frame: pd.DataFrame, dropped: dict[str, str], named: bool) -> pd.DataFrame:
    """The frame without its dropped columns, carrying what `Columns.of` needs to check queries."""
    kept = frame.drop(columns=[name for name in frame.columns if name in dropped])
    binary = [name for name in kept if not is_categorical(kept[name]) and kind_of(kept[name]) == "binary"]
    pairs = {name: [float(kept[name].min()), float(kept[name].max())] for name in binary}
    kept.attrs = {"given": list(frame.columns), "named": named, "pairs": pairs}
    return kept
