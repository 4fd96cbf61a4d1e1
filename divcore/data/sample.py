"""The checked rows that every method fits, and the one boundary through which data enter."""

import json
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns, Term
from divcore.data.extremes import cap_strays
from divcore.data.frames import ROLES, role_tables
from divcore.data.limits import MIN_ROWS
from divcore.data.roles import check_clusters, redundant_columns
from divcore.data.shape import Shape
from divcore.data.values import (
    as_numbers,
    first_row,
    is_categorical,
    kind_of,
    labels,
    level_text,
    looks_numeric,
    missing_codes,
    typed,
)
from divcore.errors import InputError

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Sample:
    """Outcomes y, treatments x, instruments z and covariates w, row by row.

    Every column is float64 or a Categorical of text levels. `clusters` are integer codes. `dropped`
    gives the reason for each redundant column left out, `outcome_levels` what 0, 1, ... stand for in an
    outcome that had levels, `missing` how many rows each column lacked, and `capped` what was done to stray
    values of an instrument.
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
    capped: dict[str, str] = field(default_factory=dict)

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
            mass_point=any(
                _has_mass_point(self.y[name].to_numpy())
                for name in self.y
                if kind_of(self.y[name]) == "continuous"
            ),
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
            "notes": {
                name: getattr(self, name) for name in ("dropped", "outcome_levels", "missing", "capped")
            },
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
            columns.describe(frames[role])
        return cls(
            **frames, weights=arrays.get("weights"), clusters=arrays.get("clusters"), **header["notes"]
        )


def make_sample(y: Any, x: Any, z: Any, w: Any = None, weights: Any = None, clusters: Any = None) -> Sample:
    """Check arrays, dicts of columns, or any library's columns and frames, and bring them into one form.

    Rows with a missing value or a weight of zero, and redundant covariates and instruments, are left
    out with a warning. Anything else that is wrong raises InputError.
    """
    frames, named = role_tables({"y": y, "x": x, "z": z, "w": w, "weights": weights, "clusters": clusters})
    frames = {role: _map_columns(frames[role], labels if role == "clusters" else typed) for role in frames}
    frames, missing, rows = _complete_rows(frames)
    capped = cap_strays(frames["z"], frames["x"], rows)
    for note in capped.values():
        warnings.warn(note, stacklevel=2)

    for name, doubt in missing_codes(frames[role] for role in frames if role != "clusters").items():
        warnings.warn(f"In column {name!r}, {doubt}. If it is one, set it to NaN.", stacklevel=2)
    outcome_levels = _code_outcomes(frames["y"])
    dropped, remainders = redundant_columns(*(frames[role] for role in ROLES))
    if dropped:
        reasons = "; ".join(f"{name!r} ({reason})" for name, reason in dropped.items())
        warnings.warn(f"Left out redundant columns: {reasons}.", stacklevel=2)
    codes = _cluster_codes(frames["clusters"].iloc[:, 0]) if "clusters" in frames else None
    if codes is not None:
        check_clusters(frames["z"], codes)
    return Sample(
        **{role: _described(frames[role], dropped, remainders, role in named) for role in ROLES},
        weights=frames["weights"].iloc[:, 0].to_numpy(copy=True) if "weights" in frames else None,
        clusters=codes,
        dropped=dropped,
        outcome_levels=outcome_levels,
        missing=missing,
        capped=capped,
    )


def _has_mass_point(values: np.ndarray) -> bool:
    # Such a value covers one of these quantiles.
    return any(
        (values == value).mean() > 0.2
        for value in np.quantile(values, [0.2, 0.4, 0.6, 0.8], method="nearest")
    )


def _map_columns(frame: pd.DataFrame, change: Any) -> pd.DataFrame:
    columns = {name: change(column).array for name, column in frame.items()}
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _complete_rows(
    frames: dict[str, pd.DataFrame],
) -> tuple[dict[str, pd.DataFrame], dict[str, int], pd.Index]:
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
    return {role: _kept_rows(frame, keep) for role, frame in frames.items()}, missing, frames["z"].index[keep]


def _kept_rows(frame: pd.DataFrame, keep: np.ndarray) -> pd.DataFrame:
    """A copy, so that the user may go on to change the data. Levels that no row has any more are gone."""
    kept = (frame.copy() if keep.all() else frame[keep]).reset_index(drop=True)
    for name in Columns.of(kept).levels:
        kept[name] = kept[name].cat.remove_unused_categories()
    return kept


def _code_outcomes(y: pd.DataFrame) -> dict[str, list[str]]:
    """Turn outcomes with levels into numbers, and return the levels of those that now count from 0."""
    columns, coded = Columns.of(y), {}
    for name, levels in columns.levels.items():
        values = np.arange(len(levels), dtype=np.float64)
        if len(levels) > 2 and name not in columns.ordered:
            raise InputError(
                f"outcome {name!r} has {len(levels)} text levels ({levels[0]!r}, {levels[1]!r}, ...) in no "
                "order. Give their order (`ordered:` in a study, --ordered, or an ordered pandas category), "
                "or recode them as numbers."
            )
        if len(levels) > 2 and all(map(looks_numeric, levels)):
            # Counting from 0 would make a threshold of 3 mean two things.
            values = pd.to_numeric(np.array(levels, dtype=object), errors="coerce").astype(np.float64)
            if not (np.diff(values) > 0).all():
                raise InputError(
                    f"the levels of outcome {name!r} are numbers out of order ({', '.join(levels[:5])}). "
                    "Give it as plain numbers, or name its levels in words."
                )
        else:
            coded[name] = list(levels)
        y[name] = values[as_numbers(y[name])]
    return coded


def _cluster_codes(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    if column.dtype.kind not in "biuf":
        # As in a file, 7 and "7 " are one label.
        merged, distinct = pd.factorize(pd.Index([level_text(label).strip() for label in distinct]))
        codes = merged[codes]
    if len(distinct) < 2:
        raise InputError(f"column {column.name!r} puts all rows in one cluster. Give at least two, or none.")
    return codes.astype(np.int64)


def _described(
    frame: pd.DataFrame, dropped: dict[str, str], remainders: dict[str, list[Term]], named: bool
) -> pd.DataFrame:
    """The frame without its dropped columns, carrying what its rows cannot show."""
    kept = frame.drop(columns=[name for name in frame.columns if name in dropped])
    pairs = {
        str(name): (float(column.min()), float(column.max()))
        for name, column in kept.items()
        if not is_categorical(column) and kind_of(column) == "binary"
    }
    own = {name: terms for name, terms in remainders.items() if name in kept}
    columns = replace(Columns.of(kept), pairs=pairs, given=tuple(frame.columns), named=named, remainders=own)
    columns.describe(kept)
    return kept
