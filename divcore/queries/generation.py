"""Draws the units of a selection and their outcomes, from the few hooks that a generating method fills in."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.values import as_numbers
from divcore.errors import InputError
from divcore.queries import functionals
from divcore.queries.answers import Answers
from divcore.queries.matching import with_covariates
from divcore.queries.populations import Population, resampled
from divcore.queries.selection import Selection, Values, meets
from divcore.queries.units import Units
from divcore.seeds import derive_seed

T = TypeVar("T")

MOST_CANDIDATES, MOST_IN_A_REPLICATE = 2**20, 2**17
FEWEST_UNITS = 32
_CHUNK = 2**14


class Generation(Answers):
    """A method that `generates` writes the hooks that raise, and keeps its population's `instruments`."""

    generates: ClassVar[bool] = False

    instruments: Columns
    selection: Selection = Selection()
    _replicate: int | None = None  # its number, in a copy that stands for one
    _memory: dict[Any, Any] | None = None

    def _unit_count(self) -> int:
        """How many units stand behind a summary."""
        return 2**14 if self._replicate is None else 2**12

    def _even_ranks(self, count: int) -> np.ndarray:
        """(count, noises + 1) uniform draws, the same at every call. The last column picks a training row."""
        raise NotImplementedError

    def _treatment_noises(self) -> int:
        """How many of the first columns of ranks set the treatments."""
        return len(self.treatments.names)

    def _noise_of(self, treatment: str) -> int:
        """The column of ranks in which this treatment rises."""
        return self.treatments.names.index(treatment)

    def _treatments_of(self, units: Units, z: pd.DataFrame) -> np.ndarray:
        """(units, treatments) at one row of instruments, or one a unit. A level is given as its position."""
        raise NotImplementedError

    def _outcomes_of(self, units: Units, x: np.ndarray) -> np.ndarray:
        """(points, units, outcomes) at treatments that broadcast to (points, units, treatments)."""
        raise NotImplementedError

    def _reads_instruments(self) -> bool:
        """Whether the law of the outcome's noise may vary with the instrument."""
        return False

    def _outcomes_as_seen(self, units: Units, x: np.ndarray) -> np.ndarray:
        """A complier's outcome at a treatment is the one seen at the instrument value that gives it that.

        That is what identifies their distributions, so it holds whichever way a fit explains the rows.
        """
        selection = self.selection
        if not (selection.compliers and self._reads_instruments()) or selection.shifted:
            return self._outcomes_of(units, x)
        outcomes = self._outcomes_of(units, x).copy()
        for values in selection.compliers[0]:
            matches = (self._own_treatments(units, values) == x).all(axis=-1)
            for point in np.flatnonzero(matches.any(axis=1)):
                some = replace(units.take(matches[point]), setting=values)
                outcomes[point, matches[point]] = self._outcomes_of(some, x[[point]])[0]
        return outcomes

    def _own_treatments(self, units: Units, values: Values | None = None) -> np.ndarray:
        """At the units' own instruments, but for those in `values`."""

        def treatments(some: Units) -> np.ndarray:
            z = replace(some, setting=values or {}).instruments(self.instruments)
            assert z is not None
            return self._treatments_of(some, z)

        chunks = (units.take(slice(at, at + _CHUNK)) for at in range(0, len(units), _CHUNK))
        return np.concatenate([treatments(some) for some in chunks])

    def _candidates(self, population: Population, count: int, ranks: dict[str, float]) -> Units:
        drawn = self._even_ranks(count)
        noises, picks = drawn[:, :-1].copy(), drawn[:, -1]
        for name, rank in ranks.items():
            noises[:, self._noise_of(name)] = rank
        if self._replicate is not None:
            # The rows are a sample too, so each replicate draws its units from another resample of them.
            rng = np.random.default_rng(derive_seed("units", self.seed, self._replicate))
            picks = resampled(picks, len(population) * population.rows_a_member, rng)
        return Units(population, population.by_instrument.positions(picks), noises)

    def _selected(self, population: Population, wanted: int | None = None) -> tuple[Units, float]:
        """The units that meet the selection, and their share."""
        if population is self.population and wanted is None:
            return self._remembered(("units",), lambda: self._selected(population, self._unit_count()))
        count = wanted = wanted or self._unit_count()
        most = MOST_CANDIDATES if self._replicate is None else MOST_IN_A_REPLICATE
        while True:
            units = self._candidates(population, count, self.selection.ranks)
            for high, low in self.selection.compliers:
                units = units.take(self._moved(units, high, low)) if len(units) else units
            if self.selection.treated and len(units):
                units = units.take(self._as_treated(units))
            if len(units) >= min(wanted // 8, 2**13) or count >= most:
                break
            count = min(most, count * (4 if len(units) * 32 >= wanted else 16))
        if len(units) < (FEWEST_UNITS if self._replicate is None else 2):
            if self._replicate is not None:
                raise InputError(
                    "The population is empty in some bootstrap replicates, so it has no interval."
                )
            raise InputError(self.selection.nobody())
        return units, len(units) / count

    def _moved(self, units: Units, high: Values, low: Values) -> np.ndarray:
        x1, x0 = self._own_treatments(units, high), self._own_treatments(units, low)
        return (np.abs(x1 - x0) > 1e-9 * x0.std(axis=0)).any(axis=1)

    def _as_treated(self, units: Units) -> np.ndarray:
        own = self._own_treatments(units)
        return np.all([meets(each, self.treatments.names, own) for each in self.selection.treated], axis=0)

    def _by_covariates(
        self, x: pd.DataFrame, w: pd.DataFrame | None, answer: Callable[[np.ndarray, Units], np.ndarray]
    ) -> np.ndarray:
        """`answer` gets points as numbers, and the units that go with their row of `w`."""
        points = np.column_stack([as_numbers(x[name]) for name in x.columns]).astype(np.float64)
        if w is None:
            return answer(points, self._selected(self.population)[0])
        kinds = pd.factorize(pd.util.hash_pandas_object(w, index=False))[0]
        places = [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]
        populations = (with_covariates(self.population, self.instruments, w.iloc[at[:1]]) for at in places)
        wanted = min(self._unit_count(), 2**13)
        parts = [
            answer(points[at], self._selected(population, wanted)[0])
            for at, population in zip(places, populations, strict=True)
        ]
        return np.concatenate(parts)[np.concatenate(places).argsort()]

    def _over_units(self, points: np.ndarray, units: Units, reduce: functionals.Reduce) -> np.ndarray:
        distinct, inverse = np.unique(points, axis=0, return_inverse=True)
        start = self._own_treatments(units) if self.selection.shifted else 0
        # A shift gives every unit a treatment of its own, which takes more memory.
        step = max(1, functionals.CHUNK_VALUES // len(units) // (8 if self.selection.shifted else 1))
        chunks = (distinct[at : at + step, None] + start for at in range(0, len(distinct), step))
        return np.concatenate([reduce(self._outcomes_as_seen(units, x)) for x in chunks])[inverse.ravel()]

    def _independent_draws(self, points: np.ndarray, units: Units, draws: int) -> np.ndarray:
        """Each point has units of its own: one unit's outcomes at two treatments are not identified."""
        kept = self._treatment_noises()
        result = np.empty((len(points), draws, len(self.outcomes)))
        for point, out in zip(points, result, strict=True):
            rng = np.random.default_rng(derive_seed("draws", self.seed, (point + 0.0).tolist()))
            for at in range(0, draws, 2**16):
                some = units.take(rng.integers(len(units), size=min(2**16, draws - at)))
                fresh = rng.uniform(1e-9, 1 - 1e-9, some.ranks.shape)
                fresh[:, :kept] = some.ranks[:, :kept]
                some = replace(some, ranks=fresh)
                start = self._own_treatments(some) if self.selection.shifted else 0
                out[at : at + len(some)] = self._outcomes_as_seen(some, point[None, None] + start)[0]
        return result

    def _remembered(self, key: tuple[Any, ...], compute: Callable[[], T]) -> T:
        if self._memory is None:
            return compute()
        key = (*key, id(self.population), repr(self.selection), self._replicate)
        if key not in self._memory:
            self._memory[key] = compute(), self.population  # which keeps its id from being used again
        return self._memory[key][0]

    def _require_generation(self, what: str) -> None:
        self._require_fit()
        if not self.generates:
            raise InputError(
                f"{type(self).__name__} does not generate treatments, so it has no `{what}`. Use DIV."
            )
        if not self.identified:
            raise InputError("The instrument shows no effect on the treatment, so no generator was fitted.")

    def _require_units(self, what: str) -> pd.DataFrame:
        self._require_generation(what)
        if self.population.instruments is None:
            raise InputError(
                f"`{what}` needs the training rows' instruments, which a model saved by an earlier release "
                "does not hold. Fit it again."
            )
        return self.population.instruments
