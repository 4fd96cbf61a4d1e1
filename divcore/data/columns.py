"""The columns of one role as a model remembers them: checks queries, and encodes them as numbers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from divcore.data import query_values
from divcore.data.expressions import Recipe, expression, made
from divcore.data.frames import as_pandas
from divcore.errors import InputError

# A column's name, which of its dummies (0 for a number), the centre to subtract, and the multiplier.
Term = tuple[str, int, float, float]
_FAR = 20  # times the largest remainder in the data


@dataclass(frozen=True)
class Columns:
    """Names and levels of the treatments, instruments or covariates.

    `given` also lists redundant columns that were dropped, so that an array as wide as the user's
    still fits. `pairs` has the two values of each numeric binary column. `named` is false when the
    names are ours because the user gave arrays. A column in `remainders` is encoded as that sum of
    terms, since the columns before it nearly determine it.

    A formula's `derived` columns follow from `sources`, which are what queries give. `unencoded` columns
    have no part in `matrix`. `latent` ones stand for a row's fixed effects, and are NaN in a query.
    `absorbed` ones were fitted as fixed effects, and cannot be set.
    Treatments stay raw, and `terms` says what a formula makes of them.
    """

    names: tuple[str, ...]
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ordered: tuple[str, ...] = ()
    pairs: dict[str, tuple[float, float]] = field(default_factory=dict)
    given: tuple[str, ...] = ()
    named: bool = True
    remainders: dict[str, list[Term]] = field(default_factory=dict)
    derived: dict[str, Recipe] = field(default_factory=dict)
    sources: "Columns | None" = None
    unencoded: tuple[str, ...] = ()
    latent: tuple[str, ...] = ()
    absorbed: tuple[str, ...] = ()
    terms: dict[str, Recipe] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """The columns of one frame of a Sample, with what `describe` noted on it."""
        names = tuple(frame.columns)
        noted = frame.attrs.get("columns") or cls(names, given=names)
        kinds = {n: t for n, t in zip(names, frame.dtypes, strict=True) if isinstance(t, pd.CategoricalDtype)}
        if names != noted.names:
            noted = cls(
                names, pairs=noted.pairs, given=noted.given, named=noted.named, unencoded=noted.unencoded
            )
        return replace(
            cast(Self, noted),
            levels={name: tuple(kind.categories) for name, kind in kinds.items()},
            ordered=tuple(name for name, kind in kinds.items() if kind.ordered),
            pairs={name: noted.pairs[name] for name in names if name in noted.pairs},
        )

    def describe(self, frame: pd.DataFrame) -> None:
        """Note on a frame of these columns what a subset of its rows cannot show."""
        frame.attrs = {"columns": self}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # pandas copies `attrs` at every step, which would make wide data take quadratic time.
        return self

    def to_json(self) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "ordered": list(self.ordered),
            "pairs": {name: list(pair) for name, pair in self.pairs.items()},
            "given": list(self.given),
            "named": self.named,
            # Pairs, because their order matters and stored JSON may have its keys sorted.
            "remainders": [[name, list(map(list, terms))] for name, terms in self.remainders.items()],
            **{key: _listed(getattr(self, key)) for key in ("derived", "terms") if getattr(self, key)},
            **{
                key: list(getattr(self, key))
                for key in ("unencoded", "latent", "absorbed")
                if getattr(self, key)
            },
            **({"sources": self.sources.to_json()} if self.sources else {}),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            names=tuple(stored["names"]),
            levels={name: tuple(levels) for name, levels in stored["levels"].items()},
            ordered=tuple(stored["ordered"]),
            pairs={name: tuple(pair) for name, pair in stored["pairs"].items()},
            given=tuple(stored["given"]),
            named=stored["named"],
            remainders={name: list(map(tuple, terms)) for name, terms in stored.get("remainders", ())},
            derived={name: list(map(tuple, recipe)) for name, recipe in stored.get("derived", ())},
            sources=cls.from_json(stored["sources"]) if "sources" in stored else None,
            unencoded=tuple(stored.get("unencoded", ())),
            latent=tuple(stored.get("latent", ())),
            absorbed=tuple(stored.get("absorbed", ())),
            terms={name: list(map(tuple, recipe)) for name, recipe in stored.get("terms", ())},
        )

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each column lies in `matrix`."""
        slices, start = {}, 0
        for name in self.names:
            width = len(self.levels[name]) - 1 if name in self.levels else 1
            width *= name not in self.unencoded
            slices[name] = slice(start, start + width)
            start += width
        return slices

    @property
    def width(self) -> int:
        return sum(place.stop - place.start for place in self.slices.values())

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """A checked frame as (rows, width) floats, with a dummy for every level but the first."""
        matrix = np.empty((len(frame), self.width), order="F")  # filled a column at a time
        for name, place in self.slices.items():
            if name in self.unencoded:
                continue
            if name in self.levels:
                codes = frame[name].cat.codes.to_numpy()
                matrix[:, place] = codes[:, None] == np.arange(1, len(self.levels[name]))
            else:
                matrix[:, place.start] = frame[name].to_numpy()
        # From the last, so that every term still finds its column as it was given.
        for name, terms in reversed(self.remainders.items()):
            matrix[:, self.slices[name].start] = sum(
                slope * (matrix[:, self.slices[other].start + dummy] - centre)
                for other, dummy, centre, slope in terms
            )
        return matrix

    def regressors(self, frame: pd.DataFrame, covariates: pd.DataFrame) -> np.ndarray:
        """`matrix`, or else the `terms`, which may also read the covariates of the same rows."""
        if not self.terms:
            return self.matrix(frame)
        raw = {
            str(name): column.reset_index(drop=True)
            for part in (covariates, frame)
            for name, column in part.items()
        }
        return np.hstack(
            [
                self.matrix(frame)[:, self.slices[name]]
                if name in self.names
                else made(recipe, raw).to_numpy()[:, None]
                for name, recipe in self.terms.items()
            ]
        )

    @property
    def asked(self) -> tuple[str, ...]:
        """The columns that a query gives."""
        return self.sources.names if self.sources else tuple(n for n in self.names if n not in self.latent)

    @property
    def read(self) -> set[str]:
        """The raw columns of the `terms`."""
        return {
            name for recipe in self.terms.values() for text, _ in recipe for name in expression(text).names
        }

    def check_settable(self, names: Iterable[str]) -> None:
        for name in self.absorbed:
            if set(names) & {
                name,
                *(n for text, _ in self.derived.get(name, ()) for n in expression(text).names),
            }:
                raise InputError(
                    f"the levels of {name!r} have too few rows each for an effect of their own, so it was "
                    "fitted as a fixed effect and cannot be set. Set the other covariates with `at`."
                )

    def following(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With each derived column made afresh from the raw ones."""
        raw = {str(name): column for name, column in rows.items()}
        rows = rows.copy(deep=False)
        for name, recipe in self.derived.items():
            values = made(recipe, raw)
            rows[name] = self._as_levels(name, values) if name in self.levels else values
        return rows

    def check_together(self, rows: pd.DataFrame, changed: pd.DataFrame) -> None:
        """Refuse to set a year but not its square, which would put the rows far from any data."""
        if not self.remainders:
            return
        before, after = (np.abs(self.matrix(frame)).max(axis=0) for frame in (rows, changed))
        for name, terms in self.remainders.items():
            if after[self.slices[name].start] > _FAR * before[self.slices[name].start]:
                tied = ", ".join(map(repr, list(dict.fromkeys(term[0] for term in terms))[:6]))
                raise InputError(f"the covariates {tied} move together in the data. Set them all, to match.")

    def frame(self, query: Any) -> pd.DataFrame:
        """A scalar, list, array, dict, column or data frame as a checked frame with these columns."""
        query = as_pandas(query)
        if self.sources or self.latent or self.absorbed:
            return self._completed(query)
        table = self._arranged(query)
        if len(table) == 0:
            raise InputError(f"the query for {self._listing()} has no rows. Give at least one.")
        checked = {name: self.values(name, table[name]) for name in self.names}
        return pd.DataFrame(checked, index=pd.RangeIndex(len(table)))

    def values(self, name: str, values: Any) -> "np.ndarray | pd.Categorical[str]":
        """Query values for one column, checked and in that column's type."""
        column = pd.Series(as_pandas(values))
        if column.isna().any():
            row = int(np.argmax(column.isna().to_numpy()))
            raise InputError(f"column {name!r}, row {row} of the query: a missing value. Give a value.")
        return (
            self._as_levels(name, column)
            if name in self.levels
            else query_values.numbers_of(name, column, self.pairs.get(name))
        )

    def _as_levels(self, name: str, column: pd.Series) -> "pd.Categorical[str]":
        return query_values.levels_of(name, column, self.levels[name], name in self.ordered)

    def _completed(self, query: Any) -> pd.DataFrame:
        noted = query.attrs.get("columns") if isinstance(query, pd.DataFrame) else None
        if noted and tuple(query.columns) == noted.names == self.names and not set(self.asked) <= set(query):
            return query.reset_index(drop=True)  # a sample's own instruments, which keep no raw columns
        if not (noted and noted.absorbed):
            self.check_settable(self.asked)
        raw = self.sources or replace(self, names=self.asked, latent=(), absorbed=())
        rows = self.following(raw.frame(query))
        for name in self.latent:
            rows[name] = query[name].to_numpy() if noted and name in query else np.nan
        return rows[list(self.names)]

    def _listing(self) -> str:
        return ", ".join(map(repr, self.names)) or "no columns"

    def _arranged(self, query: Any) -> pd.DataFrame:
        if isinstance(query, pd.Series):
            is_one_row = set(self.names) <= set(map(str, query.index)) or (
                len(self.names) > 1 and all(isinstance(label, str) for label in query.index)
            )
            query = query.to_dict() if is_one_row else query.to_numpy()
        if isinstance(query, Mapping):
            query = self._from_mapping(query)
        if not isinstance(query, pd.DataFrame):
            return self._by_position(query)
        table = query.rename(columns=str)
        absent = [name for name in self.names if name not in table.columns]
        if not absent:
            if table.columns[table.columns.isin(self.names)].has_duplicates:
                raise InputError(f"the query names one of {self._listing()} twice. Give each once.")
            return table
        if isinstance(query.columns, pd.RangeIndex) or not (self.named or len(absent) < len(self.names)):
            return self._by_position(query.to_numpy(dtype=object))
        raise InputError(f"the query lacks column {absent[0]!r}. Give values for {self._listing()}.")

    def _from_mapping(self, query: Mapping[Any, Any]) -> pd.DataFrame:
        arrays = {str(name): np.atleast_1d(_as_array(value)) for name, value in query.items()}
        absent = [name for name in self.names if name not in arrays]
        if absent:
            raise InputError(f"the query lacks column {absent[0]!r}. Give values for {self._listing()}.")
        rows = max((len(arrays[name]) for name in self.names), default=1)
        for name in self.names:
            if arrays[name].ndim > 1 or len(arrays[name]) not in (1, rows):
                raise InputError(f"column {name!r} of the query needs one value or {rows}, as the others.")
        columns = {name: np.broadcast_to(arrays[name], rows) for name in self.names}
        return pd.DataFrame(columns, index=pd.RangeIndex(rows))

    def _by_position(self, query: Any) -> pd.DataFrame:
        array = _as_array(query)
        given = self.given or self.names
        if array.ndim < 2:
            is_one_row = len(self.names) != 1 or (len(given) > 1 and array.size == len(given))
            array = array.reshape(1, -1) if is_one_row else array.reshape(-1, 1)
        for names in (given, self.names):
            if array.ndim == 2 and array.shape[1] == len(names):
                return pd.DataFrame(array, columns=list(names))
        raise InputError(
            f"a query of shape {array.shape} does not fit {self._listing()}. "
            f"Give one row a point, with {len(given)} values each."
        )


def _listed(recipes: dict[str, Recipe]) -> list[Any]:
    return [[name, list(map(list, recipe))] for name, recipe in recipes.items()]


def _as_array(values: Any) -> np.ndarray:
    """An array in which numbers that stand beside text are still numbers."""
    try:
        array = np.asarray(as_pandas(values))
    except ValueError:
        raise InputError("the query's rows differ in length. Give every row the same columns.") from None
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" else array
