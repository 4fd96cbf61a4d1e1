"""Tests that a valid instrument passes: Kitagawa's, balance of the covariates, and placebo outcomes."""

import math

import numpy as np
from scipy import special

from divcore.data.columns import Columns
from divcore.data.extremes import tamed
from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import Projection, standardised
from divcore.diagnostics.finding import Finding
from divcore.diagnostics.relevance import LEVEL
from divcore.diagnostics.wald import Wald
from divcore.robustness import names
from divcore.robustness.design import Design, NotApplicable

_BINS = 12
_MOST_CUTS = 3
_DRAWS = 4000
_TOO_FEW = "Too few rows or clusters carry the instrument for this test."


def kitagawa(design: Design, outcome: str) -> Finding:
    """Kitagawa's (2015) test of a valid instrument with monotone take-up, for a binary treatment.

    Raising the instrument must not lower P(Y in B, X = 1), nor raise P(Y in B, X = 0), for any interval B.
    The statistic is the largest breach in standard errors, and its p-value takes every inequality to bind.
    The differences are regression slopes, which allows for covariates, weights and clusters.
    """
    if design.sample.shape.treatments != ("binary",):
        raise NotApplicable("It needs one treatment with two values.")
    y, treated = design.sample.y[outcome].to_numpy(), design.x == design.x.max()
    edges = np.unique(y)
    if len(edges) > _BINS:
        edges = np.unique(np.quantile(y, np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf"))
    bins = edges.searchsorted(y)[:, None] == np.arange(len(edges))
    cells = np.column_stack([1.0 * bins * treated[:, None], -1.0 * bins * ~treated[:, None]])
    first, last = np.triu_indices(len(edges))
    place = np.arange(len(edges))[:, None]
    intervals = np.kron(np.eye(2), (first <= place) & (place <= last))

    top = design.groups.max()
    cuts = np.unique(np.linspace(0, top + 1, min(top, _MOST_CUTS) + 2)[1:-1].round())
    if not len(cuts):
        raise NotApplicable(_TOO_FEW)
    raised = 1.0 * (design.groups[:, None] >= cuts)
    given = design.given_covariates(raised)
    cells = given.residuals(cells) * np.sqrt(design.weights)[:, None]
    walds = [design.wald(column[:, None], given) for column in raised.T]
    breaches = [_largest_breach(wald, cells, intervals) for wald in walds if wald.testable]
    if not breaches:
        raise NotApplicable(_TOO_FEW)
    p_value, statistic = min(breaches)
    p_value, name = min(1.0, p_value * len(breaches)), design.sample.x.columns[0]
    if p_value >= LEVEL:
        meaning = f"The distributions of {outcome} are as a valid instrument with monotone take-up allows."
        return Finding(names.KITAGAWA, outcome, statistic, p_value, "ok", meaning)
    meaning = (
        "Kitagawa's test fails: those whom the instrument moves would need a negative chance of some "
        f"values of {outcome}. Either the instrument is not valid, or it moves {name} up for some and "
        "down for others."
    )
    return Finding(names.KITAGAWA, outcome, statistic, p_value, "warning", meaning)


def _largest_breach(wald: Wald, cells: np.ndarray, intervals: np.ndarray) -> tuple[float, float]:
    """The p-value and the statistic."""
    fits = [wald.regression(cell) for cell in cells.T]
    slopes, scores = np.concatenate([slope for slope, _ in fits]), np.hstack([score for _, score in fits])
    covariance = scores.T @ scores
    # A few rows that all fall on one side have next to no robust variance, so the plain one is its floor.
    plain = (cells.T @ cells - np.outer(slopes, slopes)) / len(cells)
    robust, plain = (np.einsum("bi,bc,ci->i", intervals, part, intervals) for part in (covariance, plain))
    errors = np.sqrt(np.maximum(np.maximum(robust, plain), 1e-12 * plain.max()))
    # The slopes add up to twice the rise in take-up, which fixes the direction.
    statistic = max(float((-np.sign(slopes.sum()) * slopes @ intervals / errors).max()), 0.0)
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    normal = np.random.default_rng(0).standard_normal((_DRAWS, len(slopes)))
    largest = (normal @ root @ (intervals / errors)).max(axis=1)
    score = -special.ndtri(special.stdtr(wald.freedom, -statistic))
    return float((1 + (largest >= score).sum()) / (1 + _DRAWS)), statistic


def balance(design: Design) -> Finding:
    """Does the instrument predict any covariate? Bonferroni's bound joins the columns' tests."""
    if not design.w.size:
        raise NotApplicable("There are no covariates to compare across the instrument.")
    given = design.projection(design.w[:, :0])
    p_values, correlations = _associations(design, given, standardised(tamed(design.w)))
    p_values = np.minimum(p_values * len(p_values), 1)
    slices = {name: at for name, at in Columns.of(design.sample.w).slices.items() if at.stop > at.start}
    uneven = {name: correlations[at].max() for name, at in slices.items() if p_values[at].min() < LEVEL}
    statistic, p_value = float(correlations.max()), float(p_values.min())
    if not uneven:
        meaning = "No covariate differs across the instrument by more than chance would give."
        return Finding(names.BALANCE, "", statistic, p_value, "ok", meaning)
    worst = max(uneven, key=lambda name: uneven[name])
    more = f", and {len(uneven)} covariates do in all" if len(uneven) > 1 else ""
    meaning = (
        f"Covariate balance fails: {worst} differs across the instrument (correlation {uneven[worst]:.2f})"
        f"{more}. The estimates adjust for that, but the instrument is not as good as random, and what was "
        "not measured may differ too."
    )
    return Finding(names.BALANCE, "", statistic, p_value, "warning", meaning)


def placebo(sample: Sample, among: int) -> Finding:
    """Given the covariates, does the instrument predict this sample's outcome, one `among` the placebos?"""
    design, name, y = Design(sample), str(sample.y.columns[0]), standardised(sample.y.to_numpy())
    given = design.given_covariates(np.column_stack([y, design.z[:, :7]]))
    (p_value,), (correlation,) = _associations(design, given, y)
    p_value = min(1.0, p_value * among)
    if p_value >= LEVEL:
        meaning = f"The instrument shows no effect on {name} in {len(sample):,} rows, as it should not."
        return Finding(names.PLACEBO, name, correlation, p_value, "ok", meaning)
    meaning = (
        f"The placebo outcome {name} fails: the instrument predicts it (partial correlation "
        f"{correlation:.2f}). If the treatment cannot affect it, the instrument is confounded or acts "
        "by another path."
    )
    return Finding(names.PLACEBO, name, correlation, p_value, "warning", meaning)


def _associations(design: Design, given: Projection, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each target, the p-value of the instruments and its partial correlation with them."""
    wald = design.wald(design.z, given)
    if not wald.testable:
        raise NotApplicable(_TOO_FEW)
    left = given.residuals(targets) * np.sqrt(design.weights)[:, None]
    totals = (left**2).sum(axis=0)
    varies = totals > 1e-10 * len(left)
    explained = np.where(varies, ((wald.basis.T @ left) ** 2).sum(axis=0) / np.maximum(totals, 1e-300), 0)
    freedom = max(len(left) - wald.spent - wald.width, 1)
    plain = special.fdtrc(
        wald.width, freedom, explained / np.maximum(1 - explained, 1e-15) * freedom / wald.width
    )
    robust = [wald.p_value(column) if used else math.nan for column, used in zip(left.T, varies, strict=True)]
    # The robust test alone takes a rare value that falls on one side for an effect.
    return np.fmax(robust, plain), np.sqrt(explained)
