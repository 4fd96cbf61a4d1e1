"""The queries of a fitted model, and the hooks from which they are answered.

Hooks get checked frames with one row a point, and always return a trailing outcome axis. When a hook gets
`w=None` it averages over `self.population`.
"""

import copy
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.diagnostics.support import warn_if_beyond
from divcore.errors import InputError, NotIdentifiedWarning
from divcore.numerics.threads import one_thread
from divcore.queries import arguments, functionals, statistics
from divcore.queries.populations import Population


class Answers:
    """The law of Y under do(X = x), and its summaries.

    Results are arrays in the data's units, with a trailing axis only when there are several outcomes.
    With covariates, `w=None` averages over the training rows and one row of `w` a point conditions on it.
    """

    distributional: ClassVar[bool] = False
    uses_torch: ClassVar[bool] = False
    # How many draws a point stand behind the default mean, quantiles and CDF.
    query_draws: ClassVar[int] = 10_000

    seed: int
    treatments: Columns
    covariates: Columns
    outcomes: list[str]
    identified: bool
    margins: Margins
    population: Population
    _fitted: bool = False
    _checked: dict[tuple[Any, ...], Any] | None = None  # the arguments that replicates share

    def sample(self, x: Any, w: Any = None, draws: int = 1000) -> np.ndarray:
        """Draws of Y under do(X = x): (points, draws)."""
        self._require_distribution("draws")
        x, w = self._points(x, w)
        draws = arguments.draws(draws, len(x))
        return self._answer(lambda: self._sample(x, w, draws), len(x), draws)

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

    def statistic(self, statistic: statistics.Statistic, x: Any, w: Any = None) -> np.ndarray:
        """The "mean", "variance", "sd", "iqr" or "gini" of Y under do(X = x): (points,).

        A function in place of a name gets the sorted draws of one point and outcome, and returns a number.
        """
        if isinstance(statistic, str) and statistic == "mean":
            return self.mean(x, w)
        self._require_fit()
        reduce = statistics.reducer(statistic, self.margins)
        self._require_distribution(statistics.name_of(statistic))
        x, w = self._points(x, w)
        return self._answer(lambda: self._summarise(x, w, reduce), len(x))

    def ate(self, x1: Any, x0: Any, w: Any = None) -> np.ndarray:
        """The mean under x1 less the mean under x0: (points,), or 0-d for single values."""
        return self._contrast(self.mean, x1, x0, w)

    def qte(self, x1: Any, x0: Any, levels: Any, w: Any = None) -> np.ndarray:
        """Quantiles under x1 less those under x0: (points, levels), or (levels,) for single values."""
        return self._contrast(lambda x, rows: self.quantile(x, levels, rows), x1, x0, w)

    def effect(
        self, statistic: statistics.Statistic, x1: Any, x0: Any, w: Any = None, ratio: bool = False
    ) -> np.ndarray:
        """A statistic under x1 less, or with `ratio` over, that under x0. Its shape is that of `ate`."""
        compare = statistics.ratio_of(statistic) if ratio else np.subtract
        return self._contrast(lambda x, rows: self.statistic(statistic, x, rows), x1, x0, w, compare)

    def trimmed_mean(self, x: Any, share: float = 0.05) -> np.ndarray:
        """The mean without `share` of each tail, which the authors' test files hold. Biased under skew."""
        self._require_distribution("trimmed mean")
        x, _ = self._points(x, None)
        reduce = functionals.trimmed_mean(share)
        return self._answer(lambda: self._summarise(x, None, reduce), len(x))

    def extrapolates(self, x: Any) -> np.ndarray:
        """Whether each point lies beyond the range in which the data inform the curve: (points,)."""
        self._require_fit()
        return self.margins.beyond(self.treatments.frame(x)).any(axis=1).to_numpy()

    @property
    def answers(self) -> bool:
        """Whether queries give numbers, and not NaN."""
        return self.identified

    @property
    def outcome_levels(self) -> dict[str, list[str]]:
        """For each outcome that had levels, those for which 0, 1, ... stand in draws and quantiles."""
        return self.margins.outcome_levels

    @property
    def asked_columns(self) -> Columns:
        """What a query's `x` holds."""
        return self.treatments

    def among(self, conditions: Mapping[str, Any]) -> Self:
        """A copy that averages over one group: {column: value, [values] or {"min": a, "max": b}}."""
        self._require_fit()
        return self._with(population=self.population.among(conditions))

    def at(self, values: Mapping[str, Any]) -> Self:
        """A copy that sets the named covariates and averages over the rest."""
        self._require_fit()
        return self._with(population=self.population.at(values))

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        """(points, draws, outcomes). A point's draws must not depend on the other points."""
        raise NotImplementedError

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        return self._summarise(x, w, functionals.mean)

    def _quantile(self, x: pd.DataFrame, levels: np.ndarray, w: pd.DataFrame | None) -> np.ndarray:
        return self._summarise(x, w, functionals.quantile(levels))

    def _cdf(self, x: pd.DataFrame, y: np.ndarray, w: pd.DataFrame | None) -> np.ndarray:
        return self._summarise(x, w, functionals.cdf(y))

    def _over_draws(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        """A method overrides this to choose the draws behind its summaries."""
        return functionals.over_draws(self._draws, x, w, self.query_draws, reduce)

    def _covariate_draws(self, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        """Encoded covariates that broadcast to (points, draws, width): the given rows, or the population."""
        if w is not None:
            return self.covariates.matrix(w)[:, None]
        return self.population.encoded(functionals.even_levels(draws, 0)[None])

    def _summarise(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        return self._over_draws(x, w, reduce)

    def _sample(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        return functionals.over_draws(self._draws, x, w, draws)

    def _with(self, **attributes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def _frames(self, xs: list[Any], w: Any) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
        self._require_fit()
        return arguments.points(self.asked_columns, self.covariates, xs, w)

    def _points(self, x: Any, w: Any) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        def checked() -> tuple[pd.DataFrame, pd.DataFrame | None]:
            (points,), rows = self._frames([x], w)
            if self.answers:
                self._warn_if_beyond(points)
            return points, rows

        return self._once(checked, x, w)

    def _once(self, check: Callable[[], Any], *given: Any) -> Any:
        """Checking arguments takes longer than a replicate's answer, so replicates do it once."""
        if self._checked is None:
            return check()
        if (key := tuple(map(id, given))) not in self._checked:
            self._checked[key] = check(), given  # which keeps their ids from being used again
        return self._checked[key][0]

    def _warn_if_beyond(self, x: pd.DataFrame) -> None:
        warn_if_beyond(self.margins, x)

    def _contrast(
        self,
        query: Callable[[Any, Any], np.ndarray],
        x1: Any,
        x0: Any,
        w: Any,
        compare: Callable[[np.ndarray, np.ndarray], np.ndarray] = np.subtract,
    ) -> np.ndarray:
        def stacked() -> tuple[pd.DataFrame, pd.DataFrame | None]:
            sides, rows = self._frames([x1, x0], w)
            return pd.concat(sides), None if rows is None else pd.concat([rows, rows])

        compared = compare(*np.split(query(*self._once(stacked, x1, x0, w)), 2))
        return arguments.without_point_axis(compared, self.treatments, x1, x0)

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
