"""Answers for some units only, or under a shift of each unit's own treatment, for any model that generates.

Quasi-random units are drawn from the training rows and the noises. Those that meet the conditions are kept,
and every query is a summary of their outcomes. Replicates start from the same units, so they differ little
by chance.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.values import as_numbers
from divcore.errors import ExtrapolationWarning, InputError
from divcore.numerics.threads import one_thread
from divcore.queries import functionals, selection
from divcore.queries.generation import Generation
from divcore.queries.selection import Selection
from divcore.queries.units import rows_at, rows_behind_a_slope

# A shift that leaves more than this share beyond the instrument's reach is an extrapolation.
MOST_BEYOND = 0.2
_MOST_REMEMBERED_POINTS = 8
_MOST_REMEMBERED_VALUES = 30_000_000


class SelectedAnswers(Generation):
    """The populations. Each returns a model that takes every query, and they chain in any order."""

    def compliers(self, z1: Any, z0: Any) -> Self:
        """The units whose treatment differs between two instrument values (Imbens and Angrist 1994).

        With several instruments, a mapping may name only some. The rest stay each unit's own.
        """
        rows = self._require_units("compliers")
        pair = selection.complier_pair(self.instruments, rows, self.population.rows, z1, z0)
        self._require_a_move(pair)
        return self._selecting(compliers=[*self.selection.compliers, pair])

    def treated(self, condition: Any) -> Self:
        """The units whose own treatment is a value, in a list, or within {"min": a, "max": b}."""
        self._require_units("treated")
        checked = selection.treatment_condition(self.treatments, self.margins, condition)
        return self._selecting(treated=[*self.selection.treated, checked])

    def at_rank(self, u: Any) -> Self:
        """The units at rank `u` of the treatment's noise, where a higher rank takes more treatment.

        Their `ate` is the marginal treatment effect (Heckman and Vytlacil 2005) at the resistance 1 - u.
        """
        self._require_generation("at_rank")
        ranks = selection.noise_ranks(self.treatments, u)
        for name, rank in ranks.items():
            self._noise_of(name)
            if self.selection.ranks.get(name, rank) != rank:
                raise InputError(f"The population is empty: no unit is at two ranks of {name!r}. Give one.")
        return self._selecting(ranks=self.selection.ranks | ranks)

    def shifted(self) -> Self:
        """A copy whose queries add their `x` to each unit's own treatment: 0 is the world as it is."""
        self._require_units("shifted")
        selection.shiftable(self.treatments)
        return self._with(selection=replace(self.selection, shifted=True))

    def unselected(self) -> Self:
        """Everyone in the same group of covariates."""
        self._require_fit()
        return self._with(selection=Selection())

    def share(self) -> np.ndarray:
        """Of the units in the group of covariates, the share that is in this population."""
        self._require_generation("share")
        with one_thread(self.uses_torch):
            return np.asarray(self._selected(self.population)[1] if self.selection else 1.0)

    def covariate_means(self) -> np.ndarray:
        """This population's mean of each of `covariate_labels`."""
        self._require_generation("covariate_means")
        shares = self.population.shares
        if self.selection.compliers or self.selection.treated:
            with one_thread(self.uses_torch):
                units, _ = self._selected(self.population)
            shares = np.bincount(units.rows, minlength=len(shares)) / len(units)
        return self.population.described(shares)

    @property
    def covariate_labels(self) -> list[str]:
        """Each numeric covariate, and each level of the others."""
        return self.population.labels

    def beyond_reach(self, x: Any) -> np.ndarray:
        """The share of units that each shift moves to where the instrument does not reach: (points,)."""
        self._require_generation("beyond_reach")
        if not self.selection.shifted:
            raise InputError("beyond_reach is about a shift. Call it on `model.shifted()`.")
        with one_thread(self.uses_torch):
            return self._beyond_reach(self._frames([x], None)[0][0])

    def extrapolates(self, x: Any) -> np.ndarray:
        return self.beyond_reach(x) > MOST_BEYOND if self.selection.shifted else super().extrapolates(x)

    def remembering(self) -> Self:
        """A copy that keeps its units and the draws of a few points, for many queries in a row."""
        return self if self._memory is not None else self._with(_memory={})

    @property
    def asked_columns(self) -> Columns:
        return (
            Columns(self.treatments.names, named=self.treatments.named)
            if self.selection.shifted
            else (self.treatments)
        )

    def _moved_units(self) -> Self:
        """In place of everyone, the compliers between a low and a high value of the only instrument."""
        rows = self.population.instruments
        if self.selection or rows is None or rows.shape[1] > 1 or self.instruments.sources:
            return self
        order = np.argsort(as_numbers(rows.iloc[:, 0]), kind="stable")
        ends = replace(self.population, members=order).positions(np.array([0.1, 0.9]))
        low, high = rows.iloc[ends if rows.iloc[ends, 0].nunique() > 1 else order[[0, -1]], 0].tolist()
        try:
            return self.compliers(high, low)
        except InputError:
            return self

    def _selecting(self, **changes: Any) -> Self:
        model = self._with(selection=replace(self.selection, **changes))
        with one_thread(self.uses_torch):
            model._selected(model.population, wanted=2**12)  # so that an empty one is refused here
        return model

    def _require_a_move(self, pair: list[selection.Values]) -> None:
        """Refuse values between which the fit moves the treatment no more than chance would."""
        counts = np.array([rows_at(self.population, values) for values in pair])
        rows = len(self.population.rows) * self.population.rows_a_member
        if not counts.all():
            never = selection.shown(pair[int(counts.argmin())])
            raise InputError(f"The instruments were never observed together at {never}. Choose other values.")
        if np.isinf(counts).any():
            counts = np.full(2, rows_behind_a_slope(self.population, *pair))
        elif len(pair[0]) == len(self.instruments.asked) and counts.sum() > 0.999 * rows:
            return  # these are the only two values, and the test of relevance has judged them
        with one_thread(self.uses_torch):
            units = self._candidates(self.population, 2**13, {})
            others = replace(units, ranks=np.random.default_rng(0).permutation(units.ranks))
            high, low = (self._own_treatments(units, values) for values in pair)
            noises = [x - self._own_treatments(others, z) for x, z in zip((high, low), pair, strict=True)]
        error = np.sqrt(sum(np.mean(n**2, axis=0) / 2 / c for n, c in zip(noises, counts, strict=True)))
        if (np.abs(high - low).mean(axis=0) <= 2 * error).all():
            raise InputError(Selection([pair]).nobody().replace("treatment.", "treatment beyond chance."))

    def _frames(self, xs: list[Any], w: Any) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
        if not self.selection.shifted:
            return super()._frames(xs, w)
        still = dict.fromkeys(self.treatments.names, 0.0)

        def completed(x: Any) -> Any:
            named = isinstance(x, Mapping | pd.DataFrame) and set(x) <= set(still)
            return still | dict(x.items()) if named else x

        frames, w = super()._frames(list(map(completed, xs)), w)
        for name in set(still) - set(selection.shiftable(self.treatments)):
            if any(frame[name].any() for frame in frames):
                raise InputError(f"The treatment {name!r} has only fixed levels, so its shift must be 0.")
        return frames, w

    def _beyond_reach(self, x: pd.DataFrame) -> np.ndarray:
        units, _ = self._selected(self.population)
        own = self._remembered(("own",), lambda: self._own_treatments(units))
        informed = self.margins.informed
        low, high = np.array([informed.get(name, (-np.inf, np.inf)) for name in self.treatments.names]).T
        outside = (((own + shift < low) | (own + shift > high)) & (shift != 0) for shift in x.to_numpy())
        return np.array([each.any(axis=1).mean() for each in outside])

    def _warn_if_beyond(self, x: pd.DataFrame) -> None:
        if not self.selection.shifted:
            return super()._warn_if_beyond(x)
        if self._replicate is None:
            with one_thread(self.uses_torch):
                share = self._beyond_reach(x).max()
            if share > MOST_BEYOND:
                message = f"The shift leaves {share:.0%} of units beyond the instrument's reach."
                warnings.warn(f"{message} Their outcomes are an extrapolation.", ExtrapolationWarning, 4)

    def _sample(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        if not self.selection:
            return super()._sample(x, w, draws)
        return self._by_covariates(x, w, lambda some, units: self._independent_draws(some, units, draws))

    def _quantile(self, x: pd.DataFrame, levels: np.ndarray, w: pd.DataFrame | None) -> np.ndarray:
        """The draws of many points are too many to remember, so their mean is taken on the way."""
        if self._memory is None or w is not None or self.selection or len(x) <= _MOST_REMEMBERED_POINTS:
            return super()._quantile(x, levels, w)
        reduce = functionals.quantile(levels)
        both = self._afresh(
            x, None, lambda draws: np.hstack([functionals.mean(draws)[:, None], reduce(draws)])
        )
        self._remembered(("mean", *x.itertuples(index=False, name=None)), lambda: both[:, 0])
        return both[:, 1:]

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        afresh = partial(super()._mean, x, w)
        if self._memory is None or w is not None or len(x) <= _MOST_REMEMBERED_POINTS:
            return afresh()
        return self._remembered(("mean", *x.itertuples(index=False, name=None)), afresh).copy()

    def _summarise(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        if self._memory is None or w is not None or len(x) > _MOST_REMEMBERED_POINTS:
            return self._afresh(x, w, reduce)
        known: dict[Any, np.ndarray] = self._remembered(("draws",), dict)
        keys = list(zip(*(x[name] for name in x), strict=True))
        if lacking := [place for place, key in enumerate(keys) if key not in known]:
            draws = self._afresh(x.iloc[lacking], None, lambda draws: np.sort(draws, axis=1))
            self._memory["size"] = self._memory.get("size", 0) + draws.size
            known = known.copy() if self._memory["size"] > _MOST_REMEMBERED_VALUES else known
            known.update(zip((keys[place] for place in lacking), draws, strict=True))
        return reduce(np.array([known[key] for key in keys]))

    def _afresh(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        if not self.selection:
            return self._over_draws(x, w, reduce)
        return self._by_covariates(x, w, lambda some, units: self._over_units(some, units, reduce))
