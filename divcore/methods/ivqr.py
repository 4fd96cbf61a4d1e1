"""Instrumental variable quantile regression (Chernozhukov and Hansen 2005, 2006)."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.data.shape import Shape
from divcore.diagnostics.adjustment import cluster_sums
from divcore.diagnostics.clustering import design_effect, variances
from divcore.errors import InputError
from divcore.methods.base import Method
from divcore.methods.families.baseline import ONE_OUTCOME, Baseline
from divcore.numerics.design import Design, least_squares, with_intercept
from divcore.numerics.quantile_regression import quantile_regressions, weighted_grams
from divcore.queries import arguments
from divcore.queries.functionals import Reduce, even_levels, over_draws
from divcore.queries.populations import resampled

MAX_ROWS = 100_000
REPLICATES = 50
REPLICATE_DRAWS = 2_000
NORMAL = NormalDist()
LEVELS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95, 0.975, 0.99)


class IVQR(Baseline):
    """The quantile of Y under do(X = x) is x a(level) + w'b(level), given rank similarity.

    At each level, a is the grid point at which the instrument looks least relevant in the quantile
    regression of Y - a X. Coefficients are linear between the fitted levels and constant beyond them.

    Replicates draw the coefficients of all levels together from their normal limit, so nothing is refitted.
    """

    name = "ivqr"
    seconds = 12.0
    distributional = has_intervals = accepts_two_way = True

    @dataclass(frozen=True)
    class Settings:
        levels: tuple[float, ...] = LEVELS
        # Of the effect, in the data's units. By default they lie around 2SLS.
        bounds: tuple[float, float] | None = None
        points: int = 13
        refinements: int = 6  # each halves the step around the best point

        def __post_init__(self) -> None:
            arguments.require_positive(self, "points")
            arguments.levels(self.levels)
            if (
                self.points < 2
                or self.refinements < 0
                or (self.bounds and not self.bounds[0] < self.bounds[1])
            ):
                raise InputError(
                    "IVQR needs 2 or more 'points', 0 or more 'refinements' and rising 'bounds'."
                )

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if len(shape.outcomes) > 1:
            return ONE_OUTCOME
        if shape.treatment_width > 1:
            return "its grid search handles one numeric or binary treatment"
        if shape.outcomes[0] not in ("continuous", "count"):
            return "it needs a continuous outcome"
        if shape.rows > MAX_ROWS:
            return f"its hundreds of quantile regressions are limited to {MAX_ROWS:,} rows"
        return super().refusal(shape, settings)

    def slopes(self) -> pd.Series:
        """a(level) in the data's units: the quantile effect of a unit of treatment, given the covariates."""
        self._require_fit()
        levels = np.unique(self.settings.levels)
        return pd.Series(
            self.learned["coefficients"][:, 1] * self._unit() if self.identified else np.nan, levels
        )

    def _unit(self) -> float:
        return self.scales["y"].spread[0] / self.scales["x"].spread[0]

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        exogenous = with_intercept(design.z, design.w)
        regressors = with_intercept(exogenous @ least_squares(exogenous, design.x), design.w)
        y, x = design.y[:, 0], design.x[:, 0]
        if self.settings.bounds:
            low, high = np.array(self.settings.bounds) / self._unit()
        else:
            two_stage = least_squares(regressors, design.y)[:, 0]
            reach = np.ptp(np.quantile(y - with_intercept(x, design.w) @ two_stage, [0.1, 0.9])) / 2
            low, high = two_stage[1] - reach, two_stage[1] + reach
        grid = np.linspace(low, high, self.settings.points)
        levels = np.unique(self.settings.levels)
        return {"coefficients": np.array([self._search(regressors, y, x, level, grid) for level in levels])}

    def _fit(self, sample: Sample) -> None:
        super()._fit(sample)
        design, rng, coefficients = (
            Design.of(sample)[0],
            np.random.default_rng(0),
            self.learned["coefficients"],
        )
        exogenous, regressors = with_intercept(design.z, design.w), with_intercept(design.x, design.w)
        instruments = with_intercept(exogenous @ least_squares(exogenous, design.x), design.w)
        ways: list[Any] = [*sample.clusterings] or [None]
        counts = [len(sample) if codes is None else int(codes.max()) + 1 for codes in ways]
        multipliers = [rng.normal(size=(REPLICATES, count)) for count in counts]
        changes = []
        for level, own in zip(np.unique(self.settings.levels), coefficients, strict=True):
            residuals = design.y[:, 0] - regressors @ own
            slope = (instruments * _density(residuals, level)[:, None]).T @ regressors
            influence = (instruments * (level - (residuals < 0))[:, None]) @ np.linalg.pinv(slope, 1e-12).T
            influence -= influence.mean(axis=0)
            drawn = np.sum(
                [m @ cluster_sums(influence, c) for m, c in zip(multipliers, ways, strict=True)], 0
            )
            variance = variances(influence, sample) * min(counts) / (min(counts) - 1)
            # Scaled to the exact variance, so that few replicates add no noise to a coefficient's error.
            changes.append(
                (drawn - drawn.mean(axis=0)) * np.sqrt(variance / drawn.var(axis=0, ddof=1).clip(1e-300))
            )
        self.learned["replicates"] = coefficients + np.stack(changes, axis=1)
        self.learned["design_effect"] = design_effect(design.w @ coefficients.mean(axis=0)[2:, None], sample)

    def _replicates(self) -> Iterator[Method]:
        for number, coefficients in enumerate(self.learned.get("replicates", ())):
            replicate = copy.copy(self)
            replicate.learned, replicate._replicate = self.learned | {"coefficients": coefficients}, number
            yield replicate

    def _over_draws(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: Reduce) -> np.ndarray:
        return over_draws(
            self._draws, x, w, self.query_draws if self._replicate is None else REPLICATE_DRAWS, reduce
        )

    def _covariate_draws(self, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        """The covariate rows are a sample too, so each replicate averages over another resample of them."""
        if w is not None or self._replicate is None or not self.covariates.width:
            return super()._covariate_draws(w, draws)
        rows = len(self.population) / max(self.learned["design_effect"][0], 1)
        return self.population.encoded(
            resampled(even_levels(draws, 0)[None], rows, np.random.default_rng(self._replicate))
        )

    def _search(
        self, regressors: np.ndarray, y: np.ndarray, x: np.ndarray, level: float, grid: np.ndarray
    ) -> np.ndarray:
        """Intercept, effect and covariates' coefficients at one level."""
        best_wald, best = np.inf, np.full(regressors.shape[1], np.nan)
        candidates, step = grid, grid[1] - grid[0]
        for _ in range(1 + self.settings.refinements):
            targets = y - candidates[:, None] * x
            coefficients = quantile_regressions(regressors, targets, np.array([level]))
            for effect, target, row in zip(candidates, targets, coefficients, strict=True):
                if (wald := _wald(regressors, target - regressors @ row, row[1], level)) < best_wald:
                    best_wald, best = wald, np.array([row[0], effect, *row[2:]])
            if np.isinf(best_wald):
                break
            step /= 2
            candidates = np.clip(best[1] + np.array([-step, step]), grid[0], grid[-1])
        return best

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        ranks, levels = even_levels(draws, 1), np.unique(self.settings.levels)
        intercept, *slopes = (np.interp(ranks, levels, column) for column in self.learned["coefficients"].T)
        values = intercept + np.einsum("pdc,cd->pd", self._scaled_inputs(x, w, draws), slopes)
        return self.scales["y"].undo(values[..., None])


def _density(residuals: np.ndarray, level: float) -> np.ndarray:
    """Powell's kernel at each residual, with the Hall-Sheather bandwidth. Zero if they are all alike."""
    normal = NORMAL.inv_cdf(level)
    shape = 1.5 * NORMAL.pdf(normal) ** 2 / (2 * normal**2 + 1)
    window = (NORMAL.inv_cdf(0.975) ** 2 * shape / len(residuals)) ** (1 / 3)
    while window >= min(level, 1 - level):
        window /= 2
    lower, upper = np.quantile(residuals, [0.25, 0.75])
    spread = min(residuals.std(ddof=1), (upper - lower) / 1.34) or residuals.std(ddof=1)
    bandwidth = (NORMAL.inv_cdf(level + window) - NORMAL.inv_cdf(level - window)) * spread
    if not bandwidth > 0:
        return np.zeros(len(residuals))
    return np.exp(-((residuals / bandwidth) ** 2) / 2) / (bandwidth * np.sqrt(2 * np.pi))


def _wald(regressors: np.ndarray, residuals: np.ndarray, coefficient: float, level: float) -> float:
    """The squared t statistic of column 1, from the kernel sandwich."""
    if not (density := _density(residuals, level)).any():
        return np.inf
    influence = regressors @ np.linalg.pinv(weighted_grams(regressors, density[None])[0], hermitian=True)[1]
    return coefficient**2 / (level * (1 - level) * influence @ influence)
