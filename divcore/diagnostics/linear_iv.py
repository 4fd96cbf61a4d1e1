"""The checks that go beside 2SLS: first-stage F, Anderson-Rubin sets and Hansen's J."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from divcore.data.collinearity import columns_beyond
from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import Projection, row_weights, sandwich, standardised

Intervals = list[tuple[float, float]]


@dataclass(frozen=True)
class Partialled:
    """Y, X and Z less their linear fits on the covariates, times the root of the weights.

    By Frisch and Waugh, unweighted regressions among these give the slopes of the full model.
    Y and X keep their units. `spent` counts the covariates and the intercept.
    """

    y: np.ndarray
    x: np.ndarray
    z: np.ndarray
    clusters: np.ndarray | None
    weighted: bool
    spent: int

    @classmethod
    def of(cls, sample: Sample) -> Self:
        y, x, z, w = (Columns.of(frame).matrix(frame) for frame in (sample.y, sample.x, sample.z, sample.w))
        weights, w, z = row_weights(sample), standardised(w), standardised(z)
        z = z[:, columns_beyond(w, z)]
        covariates, root = Projection(w, weights), np.sqrt(weights)[:, None]
        y, x, z = (covariates.residuals(part - part.mean(axis=0)) * root for part in (y, x, z))
        return cls(y, x, z, sample.clusters, sample.weights is not None, covariates.rank)

    @property
    def units(self) -> int:
        """Independent observations: clusters, or else rows."""
        return len(self.y) if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def freedom(self) -> int:
        return self.units - 1 if self.clusters is not None else self.units - self.spent - self.z.shape[1]

    def regression(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slopes of each column of `targets` on Z in turn, and their joint robust covariance."""
        gram = self.z.T @ self.z
        slopes = np.linalg.solve(gram, self.z.T @ targets)
        scores = np.hstack([self.z * left[:, None] for left in (targets - self.z @ slopes).T])
        rank = self.spent + len(gram)
        return slopes.T.ravel(), sandwich(
            np.kron(np.eye(targets.shape[1]), gram), scores, self.clusters, rank
        )


def first_stage_f(data: Partialled, column: int) -> tuple[float, float]:
    """The robust F that no instrument moves this treatment column's mean, and its p-value."""
    slopes, covariance = data.regression(data.x[:, [column]])
    if np.linalg.matrix_rank(covariance, rtol=1e-12) < len(slopes):
        return math.nan, math.nan
    statistic = float(slopes @ np.linalg.solve(covariance, slopes)) / len(slopes)
    return statistic, float(special.fdtrc(len(slopes), data.freedom, statistic))


def robust_anderson_rubin(data: Partialled, outcome: int, level: float = 0.95) -> Intervals:
    """For one instrument and one treatment: the slopes b at which Z has no robust effect on Y - bX.

    ivmodels assumes equal error variances and takes neither weights nor clusters. In this case the
    robust set is simply where a quadratic in b is negative.
    """
    slopes, covariance = data.regression(np.column_stack([data.y[:, outcome], data.x[:, 0]]))
    (c, b), (_, a) = np.outer(slopes, slopes) - special.fdtri(1, data.freedom, level) * covariance
    if a <= 0 and b * b <= a * c:
        return [(-math.inf, math.inf)]
    low, high = sorted(float(b + sign * math.sqrt(max(b * b - a * c, 0))) / a for sign in (-1, 1))
    return [(low, high)] if a > 0 else [(-math.inf, low), (high, math.inf)]


def anderson_rubin(data: Partialled, outcome: int, column: int, level: float = 0.95) -> Intervals:
    """The set for one treatment column's slope among any number, if error variances are equal."""
    from ivmodels.confidence_set import ConfidenceSet
    from ivmodels.tests import inverse_anderson_rubin_test

    y, x = data.y[:, outcome], data.x / data.x.std(axis=0)
    # ivmodels counts only the rows it sees, so the level absorbs the freedom spent on covariates.
    tested = data.z.shape[1] - x.shape[1] + 1
    critical = special.fdtri(tested, data.freedom, level) * tested * (1 + data.spent / data.freedom)
    region = inverse_anderson_rubin_test(
        data.z,
        x[:, [column]],
        y / y.std(),
        alpha=special.chdtrc(tested, critical),
        W=np.delete(x, column, axis=1),
        fit_intercept=False,
    )
    unit = y.std() / data.x[:, column].std()
    return [(low * unit, high * unit) for low, high in ConfidenceSet.from_quadric(region).boundaries]


def hansen_j(data: Partialled, outcome: int) -> tuple[float, float]:
    """The robust test that all instruments imply the same slopes, and its p-value."""
    from linearmodels.iv import IVGMM

    options = {} if data.clusters is None else {"weight_type": "clustered", "clusters": data.clusters}
    y, x = data.y[:, outcome] / data.y[:, outcome].std(), data.x / data.x.std(axis=0)
    try:
        test = IVGMM(y, None, x, data.z, **options).fit().j_stat  # type: ignore[arg-type,attr-defined]
    except np.linalg.LinAlgError:
        return math.nan, math.nan
    return float(test.stat), float(test.pval)
