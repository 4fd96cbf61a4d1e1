"""Does the instrument move the treatment's distribution, once the covariates are held fixed?

If X is independent of Z given W, any function of (X, W) is uncorrelated with any function of (Z, W)
after both have lost their means given W. Each such covariance gets a score test that is robust to
heteroskedasticity and clusters, and a weighted Bonferroni bound joins them. The test holds its level
when the adjustment is adequate for either side.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import (
    Projection,
    cluster_sums,
    flexible_projection,
    row_weights,
    standardised,
)

LEVEL = 0.05
# Shares of the level. Half goes to the ordinary first stage, which most instruments pass.
_LINEAR_SHARE = 0.5
_RANK_SHARES = (("location", 0.2), ("spread", 0.2), ("shape", 0.05), ("shape", 0.05))
# An instrument with less of its variance left than this is a function of the covariates.
_MIN_OWN_VARIANCE = 0.005
# Some rows of a large sample often settle the matter. Only all of them can show that a mean is not moved.
_EARLY_LOOK_ROWS = (5_000, 50_000)
_EARLY_LOOK_LEVEL = 1e-6


@dataclass(frozen=True)
class TreatmentRelevance:
    """`moves` is where the evidence is strongest: "mean", "location", "spread" or "shape"."""

    treatment: str
    p_value: float
    moves: str


@dataclass(frozen=True)
class Relevance:
    """`p_value` is that of the least moved treatment, since every treatment must be moved."""

    p_value: float
    identified: bool
    treatments: tuple[TreatmentRelevance, ...]


def instrument_relevance(sample: Sample) -> Relevance:
    """Test, for each treatment, that its distribution given the covariates ignores the instruments."""
    for rows in _EARLY_LOOK_ROWS:
        if len(sample) > 3 * rows:
            look = _test(sample.take(np.random.default_rng(0).choice(len(sample), rows, replace=False)))
            if look.p_value < _EARLY_LOOK_LEVEL and all(found.moves == "mean" for found in look.treatments):
                return look
    return _test(sample)


def _test(sample: Sample) -> Relevance:
    treatments = Columns.of(sample.x)
    x = standardised(treatments.matrix(sample.x))
    z = standardised(Columns.of(sample.z).matrix(sample.z))
    weights = row_weights(sample)
    targets = np.column_stack([x[:, :4], z])
    adjustment = flexible_projection(Columns.of(sample.w).matrix(sample.w), targets, weights)
    score = _ScoreTest(weights, sample.clusters, adjustment.rank)

    z_left = adjustment.residuals(z)
    own = z_left.var(axis=0) > _MIN_OWN_VARIANCE
    z, z_left = z[:, own], z_left[:, own]
    degree = int(np.clip(np.log2(len(sample)) - 4, 2, 6)) if z.shape[1] <= 5 else 2
    curves = [_rank_waves(z[:, j], z_left[:, j], degree, adjustment) for j in range(z.shape[1])]
    z_curved = np.column_stack([z_left, *(waves[:, 1:] for waves in curves)])

    x_left, results = adjustment.residuals(x), []
    for name, place in treatments.slices.items():
        found = []
        for j in range(place.start, place.stop):
            found.append((score.p_value(z_left, x_left[:, j]) / _LINEAR_SHARE, "mean"))
            waves = _rank_waves(x[:, j], x_left[:, j], len(_RANK_SHARES), adjustment)
            if waves.shape[1] == 0:
                found.append((score.p_value(z_curved, x_left[:, j]) / (1 - _LINEAR_SHARE), "mean"))
            for wave, (feature, share) in zip(waves.T, _RANK_SHARES, strict=False):
                found.append((score.p_value(z_curved, wave) / share, feature))
        p_value, moves = min(found, key=lambda test: test[0])
        if found[0][0] < LEVEL:
            moves = "mean"
        results.append(TreatmentRelevance(name, min(p_value * (place.stop - place.start), 1.0), moves))
    worst = max(result.p_value for result in results)
    return Relevance(worst, worst < LEVEL, tuple(results))


def _rank_waves(column: np.ndarray, left: np.ndarray, count: int, adjustment: Projection) -> np.ndarray:
    """Adjusted cosines of the residual's rank. A two-valued column has nothing beyond its mean."""
    count = min(count, len(pd.unique(column)) - 1)
    if count < 2:
        return np.empty((len(column), 0))
    # Rounding keeps equal values tied, whatever noise the projection left in their last digits.
    ranks = (pd.Series(np.round(left, 9)).rank().to_numpy() - 0.5) / len(left)
    return adjustment.residuals(np.cos(np.pi * ranks[:, None] * np.arange(1, count + 1)))


class _ScoreTest:
    """Hotelling's test that products of residuals, summed within clusters, have mean zero."""

    def __init__(self, weights: np.ndarray, clusters: np.ndarray | None, spent: int) -> None:
        self._weights, self._clusters = weights, clusters
        self._free_share = max(1 - spent / len(weights), 0)

    def p_value(self, instruments: np.ndarray, treatment: np.ndarray) -> float:
        if instruments.shape[1] == 0 or treatment.std() < 1e-6:
            return 1.0
        scores = cluster_sums(instruments * (treatment * self._weights)[:, None], self._clusters)
        values, vectors = np.linalg.eigh(scores.T @ scores)
        kept = values > 1e-10 * values[-1]
        units, tested = len(scores), int(kept.sum())
        if not 0 < tested < units:
            return 1.0
        statistic = ((scores.sum(axis=0) @ vectors[:, kept]) ** 2 / values[kept]).sum() * self._free_share
        return float(special.betainc((units - tested) / 2, tested / 2, max(1 - statistic / units, 0)))
