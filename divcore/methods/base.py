"""The interface that every estimator shares: checks, queries, intervals, saving.

A subclass declares its `Settings` and capabilities and fills in hooks. Hooks get checked frames with one row
a point, and always return a trailing outcome axis. When a hook gets `w=None` it averages over
`self.population`.
"""

from __future__ import annotations

import copy
import dataclasses
import importlib
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from divcore import model_file
from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.sample import Sample, make_sample
from divcore.data.shape import Shape
from divcore.data.terms import formula_sample
from divcore.diagnostics.relevance import Relevance, instrument_relevance
from divcore.diagnostics.support import warn_if_beyond, with_support
from divcore.errors import FitError, InputError, NotIdentifiedWarning
from divcore.numerics.threads import one_thread
from divcore.queries import arguments, functionals, intervals
from divcore.queries.populations import Population

State = tuple[dict[str, np.ndarray], dict[str, Any]]
QUERIES = ("mean", "quantile", "cdf", "ate", "qte")
# Imported by name, so that the report stays out of a fit's code digest and editing it refits nothing.
PRESENTATION = "divcore.report.model"


class Method:
    """An estimator of the law of Y under do(X = x).

    Results are arrays in the data's units, with a trailing axis only when there are several outcomes.
    With covariates, `w=None` averages over the training rows and one row of `w` a point conditions on it.
    """

    @dataclasses.dataclass(frozen=True)
    class Settings:
        pass

    name: ClassVar[str] = ""
    distributional: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    uses_instrument: ClassVar[bool] = True
    uses_torch: ClassVar[bool] = False
    accepts_weights: ClassVar[bool] = False
    accepts_fixed_effects: ClassVar[bool] = False
    accepts_two_way: ClassVar[bool] = False
    accepts_terms: ClassVar[bool] = False  # a formula's transformations and interactions of a treatment
    has_intervals: ClassVar[bool] = False
    fits_unidentified: ClassVar[bool] = False
    # How many draws a point stand behind the default mean, quantiles and CDF.
    query_draws: ClassVar[int] = 10_000

    settings: Any
    treatments: Columns
    covariates: Columns
    outcomes: list[str]
    identified: bool
    clusters: int  # how many the training rows had; 0 if they were independent
    margins: Margins
    population: Population

    def __init__(self, seed: int = 0, device: str = "cpu", **settings: Any) -> None:
        self.seed = arguments.seed(seed)
        self.device = arguments.device(device)
        self.settings = arguments.settings(self.Settings, settings, type(self).__name__)
        self.history: list[float] = []
        self._fitted = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as scikit-learn's `clone` asks for them."""
        return {"seed": self.seed, "device": self.device, **vars(self.settings)}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments. Any fit is dropped, since other ones made it."""
        if params:
            self.__dict__ = vars(type(self)(**self.get_params() | params))
        return self

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        """Why this method cannot handle data of this shape, or None. Overrides call this one too."""
        if shape.weighted and not cls.accepts_weights:
            return "it cannot use sampling weights"
        if shape.fixed_effects and not cls.accepts_fixed_effects:
            return "it cannot absorb fixed effects"
        if shape.two_way and cls.has_intervals and not cls.accepts_two_way:
            return "its intervals cannot allow for two-way clusters"
        if shape.treatment_terms and not cls.accepts_terms:
            return "it cannot use a formula that transforms or interacts a treatment"
        return None

    def fit(
        self,
        y: Any,
        x: Any,
        z: Any,
        w: Any = None,
        weights: Any = None,
        clusters: Any = None,
        fixed_effects: Any = None,
        frequencies: Any = None,
    ) -> Self:
        """Fit to outcomes `y`, treatments `x`, instruments `z` and covariates `w`."""
        return self.fit_sample(make_sample(y, x, z, w, weights, clusters, fixed_effects, frequencies))

    def fit_formula(
        self,
        formula: str,
        data: Any,
        *,
        weights: Any = None,
        clusters: Any = None,
        fixed_effects: Any = None,
        frequencies: Any = None,
    ) -> Self:
        """Fit "y ~ covariates | fixed effects | x ~ z". The other arguments name columns of `data`."""
        extras = {"weights": weights, "clusters": clusters, "fixed_effects": fixed_effects}
        return self.fit_sample(formula_sample(formula, data, **extras, frequencies=frequencies))

    def fit_sample(self, sample: Sample, test_instrument: bool = True) -> Self:
        """Fit to data that have already been checked.

        `test_instrument=False` is for studies of prediction alone: effects may then be meaningless.
        """
        if reason := self.refusal(sample.shape, self.settings):
            raise InputError(f"{type(self).__name__} cannot be fitted: {reason}. Choose another method.")
        arguments.require_device(self.device if self.uses_torch else "cpu")
        self._fitted, self.history = False, []
        self.treatments, self.covariates = Columns.of(sample.x), Columns.of(sample.w)
        self.outcomes = list(sample.y.columns)
        self.margins = Margins.of(sample)
        self.clusters = 0 if sample.clusters is None else int(sample.clusters.max()) + 1
        self.population = Population.of(sample)
        with one_thread(self.uses_torch):
            tested = test_instrument and self.uses_instrument
            self.identified = not tested or self._is_identified(instrument_relevance(sample))
            if self.identified and tested:
                self.margins = with_support(self.margins, sample)
            if self.identified or self.fits_unidentified:
                self._fit(sample)
            if not self.identified:
                self._warn_not_identified()
        if not all(map(math.isfinite, self.history)):
            raise FitError(f"The loss of {type(self).__name__} is not finite. Try a lower learning rate.")
        self._fitted = True
        return self

    @classmethod
    def shared_settings(cls, settings: dict[str, Any]) -> dict[str, Any] | None:
        """The settings of a fit that every seed can start from with `fit_from`, if there is such a fit."""
        return None

    def fit_from(self, shared: Self, sample: Sample) -> Self:
        """What `fit_sample` gives, where `shared` is a fit of this sample with the `shared_settings`."""
        return self.fit_sample(sample)

    def sample(self, x: Any, w: Any = None, draws: int = 1000) -> np.ndarray:
        """Draws of Y under do(X = x): (points, draws)."""
        self._require_distribution("draws")
        x, w = self._points(x, w)
        draws = arguments.draws(draws, len(x))
        return self._answer(lambda: functionals.over_draws(self._draws, x, w, draws), len(x), draws)

    def mean(self, x: Any, w: Any = None) -> np.ndarray:
        """E[Y | do(X = x)]: (points,)."""
        x, w = self._points(x, w)
        return self._answer(lambda: self._mean(x, w), len(x))

    def quantile(self, x: Any, levels: Any, w: Any = None) -> np.ndarray:
        """Quantiles of Y under do(X = x): (points, levels)."""
        self._require_distribution("quantiles")
        (x, w), levels = self._points(x, w), arguments.levels(levels)
        return self._answer(lambda: self._quantile(x, levels, w), len(x), len(levels))

    def cdf(self, x: Any, y: Any, w: Any = None) -> np.ndarray:
        """P(Y <= y | do(X = x)), for each outcome on its own: (points, len(y))."""
        self._require_distribution("CDF")
        (x, w), y = self._points(x, w), arguments.numbers(self.margins.positions(y), "y")
        return self._answer(lambda: self._cdf(x, y, w), len(x), len(y))

    def ate(self, x1: Any, x0: Any, w: Any = None) -> np.ndarray:
        """The mean under x1 less the mean under x0: (points,), or 0-d for single values."""
        return self._contrast(self.mean, x1, x0, w)

    def qte(self, x1: Any, x0: Any, levels: Any, w: Any = None) -> np.ndarray:
        """Quantiles under x1 less those under x0: (points, levels), or (levels,) for single values."""
        return self._contrast(lambda x, rows: self.quantile(x, levels, rows), x1, x0, w)

    def trimmed_mean(self, x: Any, share: float = 0.05) -> np.ndarray:
        """The mean without `share` of each tail, which the authors' test files hold. Biased under skew."""
        self._require_distribution("trimmed mean")
        x, _ = self._points(x, None)
        reduce = functionals.trimmed_mean(share)
        return self._answer(lambda: self._over_draws(x, None, reduce), len(x))

    def bootstrap(self, query: str, *args: Any, **kwargs: Any) -> np.ndarray:
        """`getattr(self, query)(*args, **kwargs)` in each replicate, with replicates on the first axis."""
        self._require_query(query)
        with one_thread(self.uses_torch):
            replicates = self._replicates() if self.identified else ()
            answers = [getattr(replicate, query)(*args, **kwargs) for replicate in replicates]
        if not answers:
            cause = "has no bootstrap replicates" if self.identified else "is not identified"
            remedy = "Fit DIV(replicates=100)" if self.identified else "Find another instrument"
            raise InputError(f"This {type(self).__name__} {cause}. {remedy}.")
        return np.array(answers)

    def standard_error(self, query: str, *args: Any, **kwargs: Any) -> np.ndarray:
        """The sampling error of `getattr(self, query)(*args, **kwargs)`, or NaN if the fit has none."""
        self._require_query(query)
        if not self.freedom:
            return np.full(np.shape(getattr(self, query)(*args, **kwargs)), np.nan)
        return np.asarray(self.bootstrap(query, *args, **kwargs).std(axis=0, ddof=1))

    def interval(
        self, query: str, *args: Any, level: float = 0.95, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper ends of a pointwise interval."""
        (confidence, *_), error = arguments.levels(level), self.standard_error(query, *args, **kwargs)
        margin = error * intervals.standard_errors_wide(confidence, self.freedom, self.effective_clusters)
        estimate = getattr(self, query)(*args, **kwargs)
        return intervals.ends(estimate, margin, intervals.limits_of(self.margins, query, error, args, kwargs))

    def extrapolates(self, x: Any) -> np.ndarray:
        """Whether each point lies beyond the range in which the data inform the curve: (points,)."""
        self._require_fit()
        return self.margins.beyond(self.treatments.frame(x)).any(axis=1).to_numpy()

    @property
    def answers(self) -> bool:
        """Whether queries give numbers, and not NaN."""
        return self.identified

    @property
    def effective_clusters(self) -> float:
        return self.margins.effective_clusters or self.clusters

    @property
    def outcome_levels(self) -> dict[str, list[str]]:
        """For each outcome that had levels, those for which 0, 1, ... stand in draws and quantiles."""
        return self.margins.outcome_levels

    @property
    def freedom(self) -> int:
        """Degrees of freedom of standard errors that come from replicates; 0 for any others."""
        return max(sum(1 for _ in self._replicates()) - 1, 0) if self.identified else 0

    def among(self, conditions: Mapping[str, Any]) -> Self:
        """A copy that averages over one group: {column: value, [values] or {"min": a, "max": b}}."""
        self._require_fit()
        group = copy.copy(self)
        group.population = self.population.among(conditions)
        return group

    def at(self, values: Mapping[str, Any]) -> Self:
        """A copy that sets the named covariates and averages over the rest."""
        self._require_fit()
        fixed = copy.copy(self)
        fixed.population = self.population.at(values)
        return fixed

    def summary(self, **questions: Any) -> pd.DataFrame:
        """Effects with their intervals, as a table."""
        self._require_fit()
        return importlib.import_module(PRESENTATION).summarise(self, **questions)

    def plot(self, kind: str = "effects", **questions: Any) -> Any:
        """A matplotlib figure of the "effects", "curves" or "distributions"."""
        self._require_fit()
        return importlib.import_module(PRESENTATION).plot(self, kind, **questions)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. It holds the covariates of the rows that queries average over."""
        self._require_fit()
        saved = copy.copy(self)
        saved.population = self.population.alone()
        model_file.write(Path(path), saved, self._state() if self.answers else ({}, {}))

    @classmethod
    def load(cls, path: str | Path, device: str = "cpu") -> Self:
        """Read a file that `save` wrote."""
        with model_file.refusing_damage(Path(path)):
            model, state = model_file.read(Path(path), cls, device)
            model.covariates.describe(model.population.rows)
            if model.identified or any(state):
                model._restore(*state)
        model._fitted = True
        return model

    def _is_identified(self, relevance: Relevance) -> bool:
        return bool(relevance.identified)

    def _fit(self, sample: Sample) -> None:
        raise NotImplementedError

    def _state(self) -> State:
        """Arrays and JSON values from which `_restore` rebuilds what `_fit` learned."""
        raise NotImplementedError

    def _restore(self, arrays: dict[str, np.ndarray], values: dict[str, Any]) -> None:
        raise NotImplementedError

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        """(points, draws, outcomes). A point's draws must not depend on the other points."""
        raise NotImplementedError

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        return self._over_draws(x, w, functionals.mean)

    def _quantile(self, x: pd.DataFrame, levels: np.ndarray, w: pd.DataFrame | None) -> np.ndarray:
        return self._over_draws(x, w, functionals.quantile(levels))

    def _cdf(self, x: pd.DataFrame, y: np.ndarray, w: pd.DataFrame | None) -> np.ndarray:
        return self._over_draws(x, w, functionals.cdf(y))

    def _replicates(self) -> Iterator[Method]:
        """Fits to resampled data, which average over this model's current population."""
        return iter(())

    def _over_draws(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        return functionals.over_draws(self._draws, x, w, self.query_draws, reduce)

    def _covariate_draws(self, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        """Encoded covariates that broadcast to (points, draws, width): the given rows, or the population."""
        if w is not None:
            return self.covariates.matrix(w)[:, None]
        return self.population.encoded(functionals.even_levels(draws, 0)[None])

    def _points(self, x: Any, w: Any) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        self._require_fit()
        (x,), w = arguments.points(self.treatments, self.covariates, [x], w)
        if self.answers:
            warn_if_beyond(self.margins, x)
        return x, w

    def _contrast(self, query: Callable[[Any, Any], np.ndarray], x1: Any, x0: Any, w: Any) -> np.ndarray:
        self._require_fit()
        (high, low), rows = arguments.points(self.treatments, self.covariates, [x1, x0], w)
        both = query(pd.concat([high, low]), None if rows is None else pd.concat([rows, rows]))
        return arguments.without_point_axis(both[: len(high)] - both[len(high) :], self.treatments, x1, x0)

    def _answer(self, compute: Callable[[], np.ndarray], *shape: int) -> np.ndarray:
        if not self.identified:
            self._warn_not_identified()
        if self.answers:
            with one_thread(self.uses_torch):
                result = np.asarray(compute(), dtype=np.float64)
        else:
            result = np.full((*shape, len(self.outcomes)), np.nan)
        return result[..., 0] if len(self.outcomes) == 1 else result

    def _require_fit(self) -> None:
        if not self._fitted:
            raise InputError(f"This {type(self).__name__} has not been fitted. Call fit or load first.")

    def _require_query(self, query: str) -> None:
        if query not in QUERIES:
            raise InputError(f"Unknown query {query!r}. Choose from {', '.join(QUERIES)}.")
        self._require_fit()

    def _require_distribution(self, what: str) -> None:
        if not self.distributional:
            raise InputError(f"{type(self).__name__} estimates means and gives no {what}. Use DIV for that.")

    def _unidentified_message(self) -> str:
        return (
            f"The instrument shows no effect on the treatment that {type(self).__name__} can use, "
            "so the effect is not identified and answers are NaN."
        )

    def _warn_not_identified(self) -> None:
        warnings.warn(self._unidentified_message(), NotIdentifiedWarning, stacklevel=4)
