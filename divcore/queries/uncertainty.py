"""Standard errors, intervals, bands and tests of any query, from a model's replicates."""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from divcore.errors import InputError
from divcore.numerics.threads import one_thread
from divcore.queries import arguments, bands, hypotheses, intervals, statistics
from divcore.queries.selected import SelectedAnswers

CONTRASTS = ("ate", "qte", "effect")
QUERIES = ("mean", "quantile", "cdf", "statistic", *CONTRASTS, "share", "beyond_reach", "covariate_means")


class Spread(NamedTuple):
    """A query's standard errors, and the replicates behind them if it has any."""

    error: np.ndarray
    replicates: np.ndarray | None


class UncertainAnswers(SelectedAnswers):
    """A method supplies `_replicates`, or else overrides `_analytic_error`."""

    clusters: int  # how many the training rows had; 0 if they were independent

    def bootstrap(self, query: str, *args: Any, **kwargs: Any) -> np.ndarray:
        """`getattr(self, query)(*args, **kwargs)` in each replicate, with replicates on the first axis."""
        self._require_query(query)
        once = self._with(_checked={})
        return once._replicated(lambda model: getattr(model, query)(*args, **kwargs), query in CONTRASTS)

    def standard_error(self, query: str, *args: Any, **kwargs: Any) -> np.ndarray:
        """The sampling error of `getattr(self, query)(*args, **kwargs)`, or NaN if the fit has none."""
        return self.spread(query, *args, **kwargs).error

    def interval(
        self, query: str, *args: Any, level: float = 0.95, simultaneous: bool = False, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper ends of pointwise intervals, or of a band that holds all the values at once."""
        self._require_intervals()
        (confidence, *_), given = arguments.levels(level), self.named(query, *args, **kwargs)
        estimate = getattr(self, query)(**given)
        if simultaneous:
            error, replicates = self.spread(query, *args, **kwargs)
            confidence = self.band_confidence(confidence, error.size, replicates, given.get("w") is None)
        else:
            error = self.standard_error(query, *args, **kwargs)
        margin = error * intervals.standard_errors_wide(confidence, self.freedom, self.effective_clusters)
        return intervals.ends(estimate, margin, intervals.limits_of(self.margins, query, error, given))

    def spread(self, query: str, *args: Any, **kwargs: Any) -> Spread:
        given, model = self.named(query, *args, **kwargs), self
        if not self.freedom:
            return Spread(self._analytic_error(query, given), None)
        if given.get("ratio"):
            model = self.remembering()
            model._require_a_denominator(given)
        replicates = model.bootstrap(query, **given)
        return Spread(np.asarray(replicates.std(axis=0, ddof=1) * self._error_factor()), replicates)

    def band_confidence(
        self, level: float, count: int, replicates: np.ndarray | None, averaged: bool = True
    ) -> float:
        """The pointwise confidence at which `count` intervals hold together with `level`."""
        if replicates is None:
            return min(1 - (1 - level) / count, self._analytic_band(level) if averaged else 1.0)
        with one_thread(False):
            return bands.band_confidence(replicates, level, self.test_freedom)

    def test(self, hypothesis: str, x1: Any, x0: Any, w: Any = None) -> hypotheses.Verdict:
        """Test "no_effect" (the laws under x1 and x0 are the same), "constant_effect" (they differ by a
        shift) or "dominance" (no quantile is lower under x1 than under x0).
        """
        hypotheses.check(hypothesis)
        estimate, replicates = self.gaps(x1, x0, w)
        ranges = [self.margins.ranges.get(name, hypotheses.NO_RANGE) for name in self.outcomes]
        freedom = float(intervals.least_freedom(len(replicates) - 1, self.effective_clusters))
        with one_thread(False):
            found = [
                hypotheses.judge(hypothesis, estimate[place], replicates[:, place], freedom, limits)
                for place, limits in enumerate(ranges)
            ]
        return hypotheses.Verdict(hypothesis, *(found[0] if len(found) == 1 else np.transpose(found)))

    def gaps(self, x1: Any, x0: Any, w: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """What the tests read: `hypotheses.gaps` of the fit, and of each replicate."""
        self._require_distribution("test of a distribution")
        (high, low), w = self._frames([x1, x0], w)
        if len(high) > 1:
            raise InputError(
                "A test compares two distributions. Give one x1, one x0 and at most one row of w."
            )
        if self.freedom < 1:
            raise InputError(self._without_replicates())
        x, w = pd.concat([high, low]), None if w is None else pd.concat([w, w])
        if high.equals(low):
            raise InputError(
                "A test compares two distributions, and x1 equals x0. Give two different values."
            )
        self._warn_if_beyond(x)

        def ordered(model: Self) -> np.ndarray:
            return model._summarise(x, w, lambda draws: np.sort(draws, axis=1))

        tested = self._for_tests()
        with one_thread(self.uses_torch):
            at = hypotheses.thresholds(own := ordered(tested))
        replicates = tested._replicated(lambda model: hypotheses.gaps(ordered(model), at), contrast=True)
        return hypotheses.gaps(own, at), (replicates - replicates.mean(axis=0)) * self._error_factor()

    def describe(self, level: float = 0.95) -> pd.DataFrame:
        """This population's share and mean covariates, beside everyone's, with intervals if there are any."""
        everyone = self.unselected()
        table = pd.DataFrame(
            {
                "estimate": np.r_[self.share(), self.covariate_means()],
                "everyone": np.r_[1.0, everyone.covariate_means()],
            },
            pd.Index(["share", *self.covariate_labels], name="quantity"),
        )
        if self.freedom:
            model = self.remembering()
            ends = [model.interval(query, level=level) for query in ("share", "covariate_means")]
            table.insert(1, "lower", np.r_[ends[0][0], ends[1][0]])
            table.insert(2, "upper", np.r_[ends[0][1], ends[1][1]])
        return table

    def named(self, query: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """A query's arguments by name, with its defaults."""
        self._require_query(query)
        bound = inspect.signature(getattr(self, query)).bind(*args, **kwargs)
        bound.apply_defaults()
        return dict(bound.arguments)

    @property
    def effective_clusters(self) -> float:
        return self.margins.effective_clusters or self.clusters

    @property
    def freedom(self) -> int:
        """Degrees of freedom of standard errors that come from replicates; 0 for any others."""
        return max(self._replicate_count() - 1, 0) if self.identified else 0

    @property
    def test_freedom(self) -> float:
        return float(intervals.least_freedom(self.freedom, self.effective_clusters))

    def _replicates(self) -> Iterator[Any]:
        """Fits to resampled data, which average over this model's current population."""
        return iter(())

    def _replicate_count(self) -> int:
        return sum(1 for _ in self._replicates())

    def _for_tests(self) -> Self:
        """The model less any part that assumes what a test asks."""
        return self

    def _widening(self, contrast: bool) -> float:
        """The factor by which replicates spread too little, for an effect or for a level."""
        return 1.0

    def _error_factor(self) -> float:
        """From the replicates' standard deviation to a standard error."""
        return 1.0

    def _analytic_error(self, query: str, given: dict[str, Any]) -> np.ndarray:
        """For a method without replicates."""
        return np.full(np.shape(getattr(self, query)(**given)), np.nan)

    def _analytic_band(self, level: float) -> float:
        """A pointwise confidence that is enough for a band along a curve of any number of points."""
        return 1.0

    def _require_intervals(self) -> None:
        self._require_fit()

    def _require_a_denominator(self, given: dict[str, Any]) -> None:
        """A ratio whose denominator may be zero has no bounded interval (Fieller 1954)."""
        asked = given["statistic"], given["x0"], given["w"]
        below = self.statistic(*asked)
        error, replicates = self.spread("statistic", *asked)
        limits = intervals.limits_of(self.margins, "statistic", error, {"statistic": given["statistic"]})
        unclear = (np.abs(below) < 2 * error) & (limits.least < 0)
        if unclear.any() or (replicates is not None and (replicates * below <= 0).any()):
            raise InputError(statistics.over_zero(given["statistic"], "the data cannot tell from zero"))

    def _replicated(self, compute: Callable[[Self], np.ndarray], contrast: bool) -> np.ndarray:
        with one_thread(self.uses_torch):
            answers = np.array([compute(model) for model in (self._replicates() if self.identified else ())])
        if not len(answers):
            raise InputError(self._without_replicates())
        factor, centre = self._widening(contrast), answers.mean(axis=0)
        return answers if math.isclose(factor, 1) else centre + factor * (answers - centre)

    def _without_replicates(self) -> str:
        cause = "has no bootstrap replicates" if self.identified else "is not identified"
        remedy = "Fit DIV(replicates=100)" if self.identified else "Find another instrument"
        return f"This {type(self).__name__} {cause}. {remedy}."

    def _require_query(self, query: str) -> None:
        if not isinstance(query, str) or query not in QUERIES:
            raise InputError(f"Unknown query {query!r}. Choose from {', '.join(QUERIES)}.")
        self._require_fit()
