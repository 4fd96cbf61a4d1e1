"""The checked rows that every method fits, and the one boundary through which data enter."""

import json
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from divcore.data.absorption import Absorber, is_nested
from divcore.data.columns import Columns, Term
from divcore.data.extremes import cap_strays
from divcore.data.frames import ROLES, role_tables
from divcore.data.outcomes import code_outcomes, has_mass_point
from divcore.data.roles import absorbed_columns, check_clusters, redundant_columns
from divcore.data.rows import GROUPINGS, Rows, usable_rows
from divcore.data.shape import Shape
from divcore.data.values import (
    as_numbers,
    is_categorical,
    kind_of,
    missing_codes,
)
from divcore.errors import InputError

FORMAT = 2
_NOTES = ("dropped", "outcome_levels", "missing", "capped", "singletons", "given_rows", "cluster_counts")


@dataclass(frozen=True, eq=False)
class Sample:
    """Outcomes y, treatments x, instruments z and covariates w, row by row.

    Every column is float64 or a Categorical of text levels. `clusters` are integer codes. `dropped`
    gives the reason for each redundant column left out, `outcome_levels` what 0, 1, ... stand for in an
    outcome that had levels, `missing` how many rows each column lacked, and `capped` what was done to stray
    values of an instrument.

    `fixed_effects` and `second_clusters` are codes too; `clusters` is the way with fewer. Frequencies have
    become repeated rows, of which the user gave `given_rows`, not counting the `singletons` left out.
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
    fixed_effects: dict[str, np.ndarray] = field(default_factory=dict)
    second_clusters: np.ndarray | None = None
    singletons: int = 0
    given_rows: int = 0
    cluster_counts: dict[str, int] = field(default_factory=dict)  # by column, for reports

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> Self:
        """These rows (positions or a mask). Levels stay, even those that no row has any more."""
        frames = {role: getattr(self, role).iloc[rows].reset_index(drop=True) for role in ROLES}
        weights = None if self.weights is None else self.weights[rows]
        first, second, *_ = [pd.factorize(codes[rows])[0] for codes in self.clusterings] + [None, None]
        sets = {name: pd.factorize(codes[rows])[0] for name, codes in self.fixed_effects.items()}
        return replace(
            self, **frames, weights=weights, clusters=first, second_clusters=second, fixed_effects=sets
        )

    def some(self, count: int) -> Self:
        """About this many rows, always the same. The finest fixed effects keep their levels whole."""
        rng = np.random.default_rng(0)
        if not self.fixed_effects:
            return self.take(rng.choice(len(self), count, replace=False))
        codes = max(self.fixed_effects.values(), key=np.max)
        levels = codes.max() + 1
        return self.take(np.flatnonzero((rng.permutation(levels) < levels * count / len(self))[codes]))

    def with_covariates(self, added: pd.DataFrame, encoded: bool = True, latent: bool = False) -> Self:
        """With more columns in `w`. See `Columns` for those that are not encoded, and latent ones."""
        before, names = Columns.of(self.w), tuple(added.columns)
        w = pd.concat([self.w, added], axis=1)
        replace(
            before,
            names=before.names + names,
            pairs=before.pairs | Columns.of(added).pairs,
            unencoded=before.unencoded + names * (not encoded),
            latent=before.latent + names * latent,
        ).describe(w)
        return replace(self, w=w)

    @property
    def clusterings(self) -> list[np.ndarray]:
        return [codes for codes in (self.clusters, self.second_clusters) if codes is not None]

    @cached_property
    def absorber(self) -> Absorber | None:
        sets = list(self.fixed_effects.values())
        return Absorber(sets, self.weights, self.clusterings) if sets else None

    def matrix(self, role: str) -> np.ndarray:
        """A role's columns as a linear model reads them: treatments as a formula's terms, if it has any."""
        frame = getattr(self, role)
        return Columns.of(frame).regressors(frame, self.w)

    def with_terms(self) -> Self:
        """With a formula's terms in place of the raw treatments, for checks of a linear model."""
        columns = Columns.of(self.x)
        if not columns.terms:
            return self
        names = [
            f"{name}{f' {dummy + 1}' if dummy else ''} (main term)" if name in columns.names else name
            for name in columns.terms
            for dummy in range(max(len(columns.levels.get(name, ())) - 1, 1))
        ]
        return replace(self, x=pd.DataFrame(self.matrix("x"), columns=names))

    def adjusted(self, role: str) -> np.ndarray:
        """`matrix`, less any fixed effects. It must not be changed in place."""
        return self.within[role] if self.absorber else self.matrix(role)

    @cached_property
    def within(self) -> dict[str, np.ndarray]:
        """Each role's `matrix` less its fixed effects."""
        assert self.absorber
        return {role: self.absorber.within(self.matrix(role)) for role in ROLES}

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
            two_way=self.second_clusters is not None,
            fixed_effects=tuple(int(codes.max()) + 1 for codes in self.fixed_effects.values()),
            treatment_terms=self.matrix("x").shape[1] if Columns.of(self.x).terms else 0,
            mass_point=any(
                has_mass_point(self.y[name].to_numpy())
                for name in self.y
                if kind_of(self.y[name]) == "continuous"
            ),
        )

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. The same sample always gives the same bytes."""
        from safetensors.numpy import save

        arrays = {"weights": self.weights, "clusters": self.clusters, "second_clusters": self.second_clusters}
        arrays |= {f"fixed{place}": codes for place, codes in enumerate(self.fixed_effects.values())}
        for role in ROLES:
            for place, (_, column) in enumerate(getattr(self, role).items()):
                arrays[f"{role}{place}"] = as_numbers(column)
        header = {
            "format": FORMAT,
            "columns": {role: Columns.of(getattr(self, role)).to_json() for role in ROLES},
            "fixed_effects": list(self.fixed_effects),
            "notes": {name: getattr(self, name) for name in _NOTES},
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
        sets = {name: arrays[f"fixed{place}"] for place, name in enumerate(header.get("fixed_effects", ()))}
        frames |= {name: arrays.get(name) for name in ("weights", "clusters", "second_clusters")}
        return cls(**frames, fixed_effects=sets, **header["notes"])


def make_sample(
    y: Any,
    x: Any,
    z: Any,
    w: Any = None,
    weights: Any = None,
    clusters: Any = None,
    fixed_effects: Any = None,
    frequencies: Any = None,
) -> Sample:
    """Check arrays, dicts of columns, or any library's columns and frames, and bring them into one form.

    Rows with a missing value or a weight of zero, singletons, and redundant covariates and instruments, are
    left out with a warning. Anything else that is wrong raises InputError.
    """
    extras = {"weights": weights, "clusters": clusters, "fixed_effects": fixed_effects}
    frames, named = role_tables({"y": y, "x": x, "z": z, "w": w, **extras, "frequencies": frequencies})
    return checked_sample(usable_rows(frames), named)


def checked_sample(rows: Rows, named: set[str], are_terms: bool = False) -> Sample:
    """`named` roles have the user's names. If the treatments `are_terms`, one may be made from another."""
    frames = rows.frames
    capped = cap_strays(frames["z"], frames["x"], rows.labels)
    for note in capped.values():
        warnings.warn(note, stacklevel=3)
    for name, doubt in missing_codes(frames[role] for role in (*ROLES, "weights") if role in frames).items():
        warnings.warn(f"In column {name!r}, {doubt}. If it is one, set it to NaN.", stacklevel=3)
    outcome_levels = code_outcomes(frames["y"])
    dropped, remainders = redundant_columns(frames["y"], frames["x"], frames["z"], frames["w"], are_terms)
    ways, sets = (
        {str(n): c.to_numpy() for n, c in frames.get(role, pd.DataFrame()).items()} for role in GROUPINGS
    )
    first, second = _clusterings(ways)

    def without(dropped: dict[str, str]) -> Sample:
        terms = {
            name: [term for term in terms if term[0] not in dropped] for name, terms in remainders.items()
        }
        return Sample(
            **{role: described(frames[role], dropped, terms, role in named) for role in ROLES},
            weights=frames["weights"].iloc[:, 0].to_numpy(copy=True) if "weights" in frames else None,
            clusters=first,
            dropped=dropped,
            outcome_levels=outcome_levels,
            missing=rows.missing,
            capped=capped,
            fixed_effects=sets,
            second_clusters=second,
            singletons=rows.singletons,
            given_rows=rows.given,
            cluster_counts={name: int(codes.max()) + 1 for name, codes in ways.items()},
        )

    sample = without(dropped)
    if sample.absorber:
        columns = {role: Columns.of(getattr(sample, role)) for role in ROLES}
        if absorbed := absorbed_columns(columns, sample.within, list(sample.fixed_effects)):
            sample = without(dropped | absorbed)
    if sample.dropped:
        reasons = "; ".join(f"{name!r} ({reason})" for name, reason in sample.dropped.items())
        warnings.warn(f"Left out redundant columns: {reasons}.", stacklevel=3)
    for codes in sample.clusterings:
        check_clusters(frames["z"], codes)
    return sample


def _clusterings(columns: dict[str, np.ndarray]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The way with fewer clusters, then the other, unless that lies within the first and so adds nothing."""
    for name, codes in columns.items():
        if not codes.any():
            raise InputError(f"column {name!r} puts all rows in one cluster. Give at least two, or none.")
    ways = sorted(columns.values(), key=np.max)
    return ways[0] if ways else None, ways[1] if len(ways) > 1 and not is_nested(*ways[::-1]) else None


def described(
    frame: pd.DataFrame,
    dropped: Collection[str] = (),
    remainders: dict[str, list[Term]] | None = None,
    named: bool = True,
) -> pd.DataFrame:
    """The frame without its dropped columns, carrying what its rows cannot show."""
    kept = frame.drop(columns=[name for name in frame.columns if name in dropped])
    pairs = {
        str(name): (float(column.min()), float(column.max()))
        for name, column in kept.items()
        if not is_categorical(column) and kind_of(column) == "binary"
    }
    own = {name: terms for name, terms in (remainders or {}).items() if name in kept}
    columns = replace(Columns.of(kept), pairs=pairs, given=tuple(frame.columns), named=named, remainders=own)
    columns.describe(kept)
    return kept
