"""Does the instrument move the treatment's distribution, once the covariates are held fixed?

A first-stage F that is valid and significant settles it. Otherwise further tests look where the F cannot: at
the ranks of the treatment, which show its spread and shape, with extreme values cut off, with clusters
counted equally, and within clusters. A weighted Bonferroni bound joins those, at a small level of their own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.extremes import tamed
from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import Projection, flexible_terms, standardised
from divcore.diagnostics.wald import Wald

LEVEL = 0.05
FURTHER_LEVEL = 0.005
# An F with few degrees of freedom rejects far less often than it may, which leaves the level to the rest.
_SCANT_FREEDOM = 3
_MEAN_SHARE = 0.7
_RANK_SHARES = (("location", 0.08), ("spread", 0.16), ("shape", 0.03), ("shape", 0.03))
# An instrument with less of its variance left than this is a function of the covariates.
_MIN_OWN_VARIANCE = 0.005
# The linear first stage is valid if this share of its slopes survives curved terms in the covariates.
_SURVIVING_SHARE = 0.75
# Some rows of a large sample often settle the matter. Only all of them can show that a mean is not moved.
_EARLY_LOOK_ROWS = (5_000, 50_000)
_DECISIVE = 1e-6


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
    sample = sample.with_terms()
    for rows in _EARLY_LOOK_ROWS:
        if len(sample) > 3 * rows:
            some = sample.some(rows)
            if len(some) > rows / 2 and all(codes.any() for codes in some.clusterings):
                look = _test(some)
                if look.p_value < _DECISIVE and all(found.moves == "mean" for found in look.treatments):
                    return look
    return _test(sample)


def _test(sample: Sample) -> Relevance:
    x, z, w = sample.adjusted("x"), sample.adjusted("z"), sample.matrix("w")
    bounded_x, bounded_z = standardised(tamed(x)), standardised(tamed(z))
    linear = Projection.of(sample)
    terms = flexible_terms(w, np.column_stack([bounded_x[:, :4], bounded_z[:, :8]]), linear)
    flexible = Projection.of(sample, terms) if w.size else linear
    first, freedom = _first_stage(standardised(x), standardised(z), linear, flexible, sample)
    level = LEVEL if freedom < _SCANT_FREEDOM else FURTHER_LEVEL

    views: list[_View] = []
    results = []
    for name, place in Columns.of(sample.x).slices.items():
        found = [(p_value, "mean") for p_value in first[place]]
        # The further tests allow neither for fixed effects nor for a second way of clustering.
        if min(found)[0] * len(found) >= LEVEL and not sample.absorber and sample.second_clusters is None:
            views = views or _views(bounded_z, terms, flexible, sample.clusters)
            found += [
                (p_value * len(views) * LEVEL / level, moves)
                for view in views
                for column in bounded_x.T[place]
                for p_value, moves in view.tests(column)
                if not math.isnan(p_value)
            ]
        found = [(p_value * (place.stop - place.start), moves) for p_value, moves in found]
        p_value, moves = min(found, key=lambda test: test[0])
        if any(p < LEVEL for p, feature in found if feature == "mean"):
            moves = "mean"
        results.append(TreatmentRelevance(name, min(p_value, 1.0), moves))
    worst = max(result.p_value for result in results)
    return Relevance(worst, worst < LEVEL, tuple(results))


def _first_stage(
    x: np.ndarray, z: np.ndarray, linear: Projection, flexible: Projection, sample: Sample
) -> tuple[list[float], float]:
    """Each column's p-value in the linear first stage, or where that is invalid the flexible one."""
    root = np.sqrt(linear.weights)[:, None]
    straight = Wald.of(z, linear, sample.clusters, second=sample.second_clusters).shared_out()
    curved = straight if flexible is linear else _own(z, flexible, sample.clusters, sample.second_clusters)
    instruments = flexible.residuals(straight.basis / root) * root
    p_values = []
    for plain, adjusted in zip((linear.residuals(x) * root).T, (flexible.residuals(x) * root).T, strict=True):
        slopes = straight.basis.T @ plain
        index = instruments @ slopes
        kept = index @ index > _MIN_OWN_VARIANCE * (slopes @ slopes)
        valid = kept and index @ adjusted >= _SURVIVING_SHARE * (index @ index)
        p_value = straight.p_value(plain) if valid else curved.p_value(adjusted)
        p_values.append(1.0 if math.isnan(p_value) else p_value)
    return p_values, straight.freedom


def _views(z: np.ndarray, terms: np.ndarray, given: Projection, clusters: np.ndarray | None) -> list["_View"]:
    weights = tamed(given.weights)
    if clusters is None:
        return [_View(z, given if (weights == given.weights).all() else Projection(terms, weights), None)]
    sizes = np.bincount(clusters)[clusters]
    # A cluster counts as one at most, and a small one by what its rows can tell of a slope.
    weights = weights / np.maximum(sizes, min(30, np.median(sizes)))
    views = [_View(z, Projection(terms, weights, groups), clusters) for groups in (None, clusters)]
    return [view for view in views if view.straight.width]


class _View:
    """The further tests, under one weighting and adjustment."""

    def __init__(self, z: np.ndarray, adjustment: Projection, clusters: np.ndarray | None) -> None:
        self._adjustment, self._root = adjustment, np.sqrt(adjustment.weights)
        left = adjustment.residuals(z)
        own = left.var(axis=0) > _MIN_OWN_VARIANCE
        z, left = z[:, own], left[:, own]
        self.straight = self._curved = _own(z, adjustment, clusters)
        if z.shape[1] <= 50:
            degree = int(np.clip(np.log2(self.straight.units) - 4, 2, 6)) if z.shape[1] <= 5 else 2
            waves = [_rank_waves(*pair, degree)[:, 1:] for pair in zip(z.T, left.T, strict=True)]
            self._curved = _own(np.column_stack([z, *waves]), adjustment, clusters)

    def tests(self, column: np.ndarray) -> Iterator[tuple[float, str]]:
        """P-values, each divided by its share of the level, with the feature that it tests."""
        left = self._adjustment.residuals(column[:, None])[:, 0]
        if left.std() < 1e-6:
            return
        yield _either(self.straight, left * self._root) / _MEAN_SHARE, "mean"
        waves = self._adjustment.residuals(_rank_waves(column, left, len(_RANK_SHARES)))
        if waves.shape[1] == 0:
            yield _either(self._curved, left * self._root) / (1 - _MEAN_SHARE), "mean"
        for wave, (feature, share) in zip(waves.T, _RANK_SHARES, strict=False):
            yield _either(self._curved, wave * self._root) / share, feature


def _own(
    z: np.ndarray, adjustment: Projection, clusters: np.ndarray | None, second: np.ndarray | None = None
) -> Wald:
    return Wald.of(z, adjustment, clusters, _MIN_OWN_VARIANCE, second).shared_out()


def _either(wald: Wald, target: np.ndarray) -> float:
    return wald.p_value(target) if wald.ample else wald.index_p_value(target)


def _rank_waves(column: np.ndarray, left: np.ndarray, count: int) -> np.ndarray:
    """Cosines of the residual's rank. A two-valued column has nothing beyond its mean."""
    count = min(count, len(pd.unique(column)) - 1)
    if count < 2:
        return np.empty((len(column), 0))
    # Rounding keeps equal values tied, whatever noise the projection left in their last digits.
    ranks = (pd.Series(np.round(left, 9)).rank().to_numpy() - 0.5) / len(left)
    return np.cos(np.pi * ranks[:, None] * np.arange(1, count + 1))
