"""A mean that is linear in treatments and covariates, with analytic standard errors."""

from typing import Any

import numpy as np
import pandas as pd

from divcore.data.collinearity import columns_beyond, independent_columns
from divcore.diagnostics.adjustment import Projection, cluster_sums, sandwich
from divcore.errors import FitError
from divcore.methods import arguments
from divcore.methods.baseline import Baseline
from divcore.methods.design import Design, with_intercept

_POPULATION_RANKS = 2000


class LinearRegression(Baseline):
    """Errors are robust to heteroskedasticity, and clustered when the sample has clusters.

    The error of a mean over the population includes that of its covariates' mean.
    Cross products give what linearmodels gives, in a tenth of its time on large data.
    """

    accepts_weights = True
    has_intervals = True

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        # Two categorical columns can share a dummy. The repeat is left out, and its coefficient stays zero.
        covariates = design.w[:, (kept_w := independent_columns(design.w))]
        x = predicted = design.x[:, (kept_x := columns_beyond(covariates, design.x))]
        weights = np.ones(len(x)) if design.weights is None else design.weights
        if self.uses_instrument:
            predicted = x - Projection(np.hstack([covariates, design.z]), weights).residuals(x)
        regressors = with_intercept(covariates, predicted)
        weighted = regressors * weights[:, None]
        gram = weighted.T @ regressors
        if np.linalg.matrix_rank(gram, hermitian=True) < len(gram):
            raise FitError(f"{self.name} cannot be fitted: its regressors are collinear.")
        coefficients = np.linalg.solve(gram, weighted.T @ design.y)
        residuals = design.y - regressors @ coefficients - (x - predicted) @ coefficients[1 + len(kept_w) :]
        covariances = [sandwich(gram, weighted * e[:, None], design.clusters, len(gram)) for e in residuals.T]
        slots = np.eye(1 + design.w.shape[1] + design.x.shape[1])
        place = slots[:, [0, *(1 + j for j in kept_w), *(1 + design.w.shape[1] + j for j in kept_x)]]
        return {
            "coefficients": place @ coefficients,
            "covariance": place @ np.stack(covariances) @ place.T,
            "design_effect": _design_effect(
                covariates @ coefficients[1 : 1 + len(kept_w)], weights, design.clusters
            ),
        }

    def standard_error(self, query: str, *args: Any, **kwargs: Any) -> np.ndarray:
        if query not in ("mean", "ate"):
            return super().standard_error(query, *args, **kwargs)
        return (self._mean_error if query == "mean" else self._ate_error)(*args, **kwargs)

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        return self.scales["y"].undo(self._regressors(x, w) @ self.learned["coefficients"])

    def _regressors(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        return with_intercept(self._scaled_covariates(w, len(x)), self._scaled_treatments(x))

    def _error_of(self, combinations: np.ndarray) -> np.ndarray:
        variance = np.einsum("pi,oij,pj->po", combinations, self.learned["covariance"], combinations)
        return np.sqrt(np.maximum(variance, 0)) * self.scales["y"].spread

    def _mean_error(self, x: Any, w: Any = None) -> np.ndarray:
        x, w = self._points(x, w)

        def error() -> np.ndarray:
            return np.hypot(
                self._error_of(self._regressors(x, w)), self._population_error() if w is None else 0
            )

        return self._answer(error, len(x))

    def _population_error(self) -> np.ndarray:
        """How much the covariates' part of a mean would differ in another sample."""
        count = min(len(self.population), _POPULATION_RANKS)
        rows = self.scales["w"].apply(self.population.encoded((np.arange(count) + 0.5) / count))
        parts = rows @ self.learned["coefficients"][1 : 1 + rows.shape[1]]
        variance = parts.var(axis=0) * self.learned.get("design_effect", 0) / len(self.population)
        return np.sqrt(variance) * self.scales["y"].spread

    def _ate_error(self, x1: Any, x0: Any, w: Any = None) -> np.ndarray:
        self._require_fit()
        (high, low), w = arguments.points(self.treatments, self.covariates, [x1, x0], w)
        error = self._answer(
            lambda: self._error_of(self._regressors(high, w) - self._regressors(low, w)), len(low)
        )
        return arguments.without_point_axis(error, self.treatments, x1, x0)


def _design_effect(values: np.ndarray, weights: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """For each column, the variance of its mean over what as many independent, equal rows would give."""
    shares = weights / weights.sum()
    centred = values - shares @ values
    plain = shares @ centred**2 / len(values)
    return (cluster_sums(centred * shares[:, None], clusters) ** 2).sum(axis=0) / np.where(
        plain > 0, plain, 1
    )
