"""The control variable estimator of Imbens and Newey (2009)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.shape import Shape
from divcore.methods.families.baseline import ONE_OUTCOME, Baseline
from divcore.numerics.design import Design, least_squares, with_intercept
from divcore.numerics.quantile_regression import quantile_regressions
from divcore.numerics.splines import spline_basis, spline_knots
from divcore.queries.arguments import require_positive
from divcore.queries.functionals import even_levels

MAX_ROWS = 500_000


class ImbensNewey(Baseline):
    """Conditions on V = F(X | Z, W), then averages the law of Y given (X, V, W) over a uniform V.

    It assumes that X is monotone in one error, in the same direction for every Z. V is the rank of the
    residual in a location-scale model. Y has quantile regressions on W, a spline in X, the normal score of
    V and, where the data ask for it, their product. The BIC chooses the splines' sizes.
    """

    name = "imbens_newey"
    distributional = True

    @dataclass(frozen=True)
    class Settings:
        degrees: tuple[int, ...] = (1, 3, 5, 8, 12)
        levels: int = 50
        additive: bool = False  # never use the product, for instruments with little variation

        def __post_init__(self) -> None:
            require_positive(self, "degrees", "levels")

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if tuple(shape.treatments) not in (("continuous",), ("count",)):
            return "it needs one continuous treatment"
        if len(shape.outcomes) > 1:
            return ONE_OUTCOME
        if shape.outcomes[0] not in ("continuous", "count"):
            return "it needs a continuous outcome"
        if shape.rows > MAX_ROWS:
            return f"its quantile regressions are limited to {MAX_ROWS:,} rows"
        return super().refusal(shape, settings)

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        control = self._control(design)

        def regressors(degrees: int, product: bool) -> np.ndarray:
            basis = spline_basis(design.x, spline_knots(design.x, degrees))
            return with_intercept(basis, design.w, control * (with_intercept(basis) if product else 1))

        products = [False] if self.settings.additive else [False, True]
        candidates = [(degrees, product) for degrees in self.settings.degrees for product in products]
        degrees, product = min(candidates, key=lambda choice: _information(regressors(*choice), design.y))
        chosen = regressors(degrees, product)
        levels = (np.arange(self.settings.levels) + 0.5) / self.settings.levels
        return {
            "knots": spline_knots(design.x, degrees),
            "mean": least_squares(chosen, design.y),
            "quantiles": quantile_regressions(chosen, design.y.T, levels),
        }

    def _control(self, design: Design) -> np.ndarray:
        """The normal score of V, as a column."""
        from scipy.special import ndtri

        def fitted(target: np.ndarray, *simpler: np.ndarray) -> np.ndarray:
            splines = (
                spline_basis(design.z, spline_knots(design.z, degrees)) for degrees in self.settings.degrees
            )
            candidates = [*simpler, *(with_intercept(spline, design.w) for spline in splines)]
            best = min(candidates, key=lambda regressors: _information(regressors, target))
            return best @ least_squares(best, target)

        residuals = design.x - fitted(design.x)
        sizes = np.abs(residuals)
        scale = np.maximum(fitted(sizes, np.ones_like(sizes)), sizes.mean() / 10)
        return ndtri((pd.DataFrame(residuals / scale).rank().to_numpy() - 0.5) / len(residuals))

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        # The control's normal score averages to zero, so its terms drop out.
        basis = spline_basis(self._scaled_treatments(x), self.learned["knots"])
        regressors = with_intercept(basis, self._scaled_covariates(w, len(x)))
        return self.scales["y"].undo(regressors @ self.learned["mean"][: regressors.shape[1]])

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        from scipy.special import ndtri

        basis = with_intercept(spline_basis(self._scaled_treatments(x), self.learned["knots"]))
        covariates = self.scales["w"].apply(self._covariate_draws(w, draws))
        ranks = even_levels(draws, 1)
        # Multiples of the golden ratio pair the two ranks evenly over the unit square.
        level = ((ranks * draws * (5**0.5 - 1) / 2) % 1 * self.settings.levels).astype(int)
        cuts = np.cumsum([basis.shape[1], covariates.shape[2]])
        of_x, of_w, of_control = np.split(self.learned["quantiles"][level], cuts, axis=1)
        values = basis @ of_x.T + (covariates * of_w).sum(axis=2)
        values += basis[:, : of_control.shape[1]] @ of_control.T * ndtri(ranks)
        return self.scales["y"].undo(values[..., None])


def _information(regressors: np.ndarray, target: np.ndarray) -> float:
    """The BIC of least squares. Cross-validation picks larger splines, which swing wildly in the tails."""
    rows, columns = regressors.shape
    if columns > rows / 2:
        return np.inf
    error = np.mean((target - regressors @ least_squares(regressors, target)) ** 2)
    return rows * np.log(error + 1e-12) + columns * np.log(rows)
