"""A mean that is linear in treatments and covariates, with analytic standard errors."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtri, stdtr

from divcore.data.collinearity import columns_beyond, independent_columns
from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.data.values import as_numbers
from divcore.diagnostics.clustering import design_effect, slope_covariances
from divcore.errors import FitError, InputError
from divcore.methods.families.baseline import Baseline
from divcore.numerics.design import Design, with_intercept
from divcore.queries import arguments
from divcore.queries.populations import Population
from divcore.queries.statistics import over_zero

_POPULATION_RANKS = 2000


class LinearRegression(Baseline):
    """Solves Q'(Y - a - W g - X b) = 0, where Q is the intercept, W, and what `_instrumented` makes of X.

    Errors are robust to heteroskedasticity, and clustered when the sample has clusters. That of a mean over
    the population includes the error of its covariates' mean. Each row's fixed effects stay with it, as a
    latent covariate. Cross products give what linearmodels gives, in a tenth of its time on large data.
    """

    accepts_weights = accepts_fixed_effects = accepts_two_way = accepts_terms = has_intervals = True

    def _instrumented(self, design: Design, sample: Sample) -> list[np.ndarray]:
        """What stands in for the treatments: one matrix, or one for each outcome."""
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        whole, self.scales = Design.of(sample)
        design = whole.within(sample, self.scales)
        # Two categorical columns can share a dummy. The repeat is left out, and its coefficient stays zero.
        kept_w = independent_columns(design.w)
        kept_x = columns_beyond(design.w[:, kept_w], design.x)
        slots = np.eye(1 + design.w.shape[1] + design.x.shape[1])
        place = slots[:, [0, *(1 + j for j in kept_w), *(1 + design.w.shape[1] + j for j in kept_x)]]
        design = replace(design, w=design.w[:, kept_w], x=design.x[:, kept_x])
        regressors, stand_ins = with_intercept(design.w, design.x), self._instrumented(design, sample)
        coefficients, covariances, residuals = [], [], []
        for number, y in enumerate(design.y.T):
            if number < len(stand_ins):
                instruments = with_intercept(design.w, stand_ins[number])
                instruments *= 1 if design.weights is None else design.weights[:, None]
                gram = instruments.T @ regressors
                if not np.isfinite(gram).all() or np.linalg.matrix_rank(gram) < len(gram):
                    raise FitError(f"{self.name} cannot be fitted: its regressors are collinear.")
            coefficients.append(np.linalg.solve(gram, y @ instruments))
            residuals.append(y - regressors @ coefficients[-1])
            covariances.append(slope_covariances(gram, instruments * residuals[-1][:, None], sample))
        usual, fallback = place @ np.stack(covariances, axis=1) @ place.T
        self.learned = {"coefficients": place @ np.transpose(coefficients), "covariance": usual}
        if sample.second_clusters is not None:
            self.learned["fallback_covariance"] = fallback
        intercept, on_w, on_x = np.split(self.learned["coefficients"], [1, 1 + whole.w.shape[1]])
        parts = whole.w @ on_w
        if sample.fixed_effects:
            effects = whole.y - intercept - parts - whole.x @ on_x - np.transpose(residuals)
            names = [f"fixed effects on {name}" for name in self.outcomes]
            carrying = sample.with_covariates(
                pd.DataFrame(effects, columns=names), encoded=False, latent=True
            )
            self.covariates, self.population = Columns.of(carrying.w), self.population.with_rows(carrying)
            parts += effects
        self.learned["design_effect"] = design_effect(parts, sample)
        if self._moderators:
            columns = np.column_stack([as_numbers(sample.w[name]) for name in self._moderators])
            self.learned["moderator_design_effect"] = design_effect(columns, sample).max(keepdims=True)

    def coefficients(self) -> pd.DataFrame:
        """The slope of each treatment column or formula term, as regression software prints it."""
        self._require_fit()
        terms = [
            label for name in self.treatments.terms or self.treatments.names for label in self._labels(name)
        ]
        estimates = errors = np.full((len(terms), len(self.outcomes)), np.nan)
        if self.answers:
            units = (
                np.eye(len(self.learned["coefficients"]))[-len(terms) :] / self.scales["x"].spread[:, None]
            )
            estimates, errors = (
                units @ self.learned["coefficients"] * self.scales["y"].spread,
                self._error_of(units),
            )
        index = pd.MultiIndex.from_product([self.outcomes, terms], names=["outcome", "term"])
        return pd.DataFrame(
            {"estimate": estimates.T.ravel(), "std_error": errors.T.ravel()}, index
        ).reset_index()

    def _analytic_error(self, query: str, given: dict[str, Any]) -> np.ndarray:
        if query not in ("mean", "ate") and given.get("statistic") != "mean":
            return super()._analytic_error(query, given)
        if "x" in given:
            return self._mean_error(given["x"], given["w"])
        contrast = given["x1"], given["x0"], given["w"]
        return self._ratio_error(*contrast) if given.get("ratio") else self._ate_error(*contrast)

    def _analytic_band(self, level: float) -> float:
        """Scheffé's. A population's means are combinations of a level and the treatments' slopes."""
        slopes, freedom = len(self.scales["x"].spread) if self.answers else 1, self.test_freedom
        count = (slopes + 1) * len(self.outcomes)
        square = chdtri(count, 1 - level) if np.isinf(freedom) else count * fdtri(count, freedom, level)
        return float(2 * stdtr(freedom, np.sqrt(square)) - 1)

    def _ratio_error(self, x1: Any, x0: Any, w: Any) -> np.ndarray:
        """By the delta method. The errors of both means and of their difference give their covariance."""
        ratio, (sides, w) = self.effect("mean", x1, x0, w, ratio=True), self._frames([x1, x0], w)
        above, below = (self._mean_error(side, w).reshape(ratio.shape) for side in sides)
        base, between = self.mean(sides[1], w).reshape(ratio.shape), self._ate_error(x1, x0, w)
        if (np.abs(base) < 2 * below).any():
            raise InputError(over_zero("mean", "the data cannot tell from zero"))
        variance = above**2 + ratio**2 * below**2 - ratio * (above**2 + below**2 - between**2)
        return np.asarray(np.sqrt(np.maximum(variance, 0)) / np.abs(base))

    def _labels(self, name: str) -> list[str]:
        hidden = self.margins.aliases.get(name, {})
        return [
            f"{name} = {hidden.get(level, level)}" for level in self.treatments.levels.get(name, ())[1:]
        ] or [name]

    @property
    def _moderators(self) -> list[str]:
        """The covariates that the treatments' terms read."""
        return [name for name in self.covariates.names if name in self.treatments.read]

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        means = self._regressors(x, w) @ self.learned["coefficients"]
        if self.covariates.latent:
            means += self.population.shares @ self.population.rows[list(self.covariates.latent)].to_numpy()
        return self.scales["y"].undo(means)

    def _regressors(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        if w is None and self._moderators:
            kinds, shares = _kinds(self.population, self._moderators)
            terms = np.array([shares @ self._terms_at(x, point, kinds) for point in range(len(x))])
        else:
            terms = self.scales["x"].apply(self.treatments.regressors(x, x[[]] if w is None else w))
        return with_intercept(self._scaled_covariates(w, len(x)), terms)

    def _terms_at(self, x: pd.DataFrame, point: int, rows: pd.DataFrame) -> np.ndarray:
        return self.scales["x"].apply(self.treatments.regressors(x.iloc[np.full(len(rows), point)], rows))

    def _error_of(self, combinations: np.ndarray) -> np.ndarray:
        def variance(name: str) -> np.ndarray:
            return np.einsum("pi,oij,pj->po", combinations, self.learned[name], combinations)

        usual = variance("covariance")
        if "fallback_covariance" in self.learned:
            usual = np.where(usual > 0, usual, variance("fallback_covariance"))
        return np.sqrt(np.maximum(usual, 0)) * self.scales["y"].spread

    def _mean_error(self, x: Any, w: Any = None) -> np.ndarray:
        x, w = self._points(x, w)

        def error() -> np.ndarray:
            return np.hypot(self._error_of(self._regressors(x, w)), self._population_error(x, None, w))

        return self._answer(error, len(x))

    def _ate_error(self, x1: Any, x0: Any, w: Any = None) -> np.ndarray:
        self._require_fit()
        (high, low), w = arguments.points(self.treatments, self.covariates, [x1, x0], w)

        def error() -> np.ndarray:
            slopes = self._error_of(self._regressors(high, w) - self._regressors(low, w))
            return np.hypot(slopes, self._population_error(high, low, w))

        return arguments.without_point_axis(self._answer(error, len(low)), self.treatments, x1, x0)

    def _population_error(
        self, x: pd.DataFrame, x0: pd.DataFrame | None, w: pd.DataFrame | None
    ) -> np.ndarray:
        """How much the mean at x, or its difference from that at x0, would differ among other rows."""
        count, coefficients = min(len(self.population), _POPULATION_RANKS), self.learned["coefficients"]
        rows = self.population.ranked((np.arange(count) + 0.5) / count)
        _, on_w, on_x = np.split(coefficients, [1, 1 + self.covariates.width])
        parts, inflation = np.zeros((1, count, len(self.outcomes))), np.zeros(1)
        if x0 is None:
            inflation = self.learned.get("design_effect", inflation)
            parts += rows[list(self.covariates.latent)].to_numpy() if self.covariates.latent else 0
            parts += self.scales["w"].apply(self.covariates.matrix(rows)) @ on_w if w is None else 0
        if w is None and self._moderators:
            inflation = np.maximum(inflation, self.learned["moderator_design_effect"])
            for sign, points in [(1, x)] if x0 is None else [(1, x), (-1, x0)]:
                parts = parts + sign * np.array(
                    [self._terms_at(points, at, rows) @ on_x for at in range(len(x))]
                )
        return np.sqrt(parts.var(axis=1) * inflation / len(self.population)) * self.scales["y"].spread


def _kinds(population: Population, names: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The distinct values of these covariates among the members, and the share of each."""
    rows = population.rows[names]
    shares = pd.Series(population.shares).groupby([rows[name] for name in names], observed=True).sum()
    return shares.index.to_frame(index=False)[shares.to_numpy() > 0], shares[shares > 0].to_numpy()
