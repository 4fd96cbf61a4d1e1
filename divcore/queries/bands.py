"""The law of the largest of many t statistics, for simultaneous bands and for tests.

The largest deviation among 20 replicates says little about a 95% point, and their standard deviations are
noisy too. So both are simulated: errors from a normal law with the replicates' correlations, each divided by
a standard deviation from as few draws of that law as there were replicates. For one number that is Student's
t, so a band reduces to the pointwise interval.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

# Fewer replicates show too little of the correlations, and Bonferroni's bound takes over.
FEWEST_REPLICATES = 10
_ERRORS, _SPREADS = 4000, 200
_MOST_FREEDOM = 200
_CHUNK = 512


def band_confidence(replicates: np.ndarray, confidence: float, freedom: float) -> float:
    """The pointwise confidence at which the intervals of all columns hold together with `confidence`."""
    deviations, _ = _standardised(replicates)
    bonferroni = 1 - (1 - confidence) / max(deviations.shape[1], 1)
    if deviations.shape[1] < 2 or len(deviations) < FEWEST_REPLICATES:
        return bonferroni
    largest, first = _largest(deviations, np.ones(deviations.shape[1]), freedom, two_sided=True)
    # One column's law is known, so its simulated quantile shows the error that both share.
    critical = np.quantile(largest, confidence) / np.quantile(first, confidence)
    critical *= stdtrit(freedom, 0.5 + confidence / 2)
    return float(np.clip(2 * stdtr(freedom, critical) - 1, confidence, bonferroni))


def p_value(
    statistic: float, replicates: np.ndarray, weights: np.ndarray, freedom: float, two_sided: bool
) -> float:
    """The chance that the largest t of the columns, each times its weight, reaches `statistic` under zero."""
    deviations, varies = _standardised(replicates)
    weights = weights[varies] if varies.any() else weights
    each = stdtr(freedom, -statistic / weights) * (1 + two_sided)
    bonferroni = min(float(each.sum()), 1.0)
    if len(deviations) < FEWEST_REPLICATES or not deviations.size:
        return bonferroni
    reached = (_largest(deviations, weights, freedom, two_sided)[0] >= statistic).sum()
    return float(max(min((reached + 1) / (_ERRORS + 1), bonferroni), each.max()))


def _standardised(replicates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that vary, centred and of length one, and which those are."""
    deviations = (replicates - replicates.mean(axis=0)).reshape(len(replicates), -1)
    lengths = np.linalg.norm(deviations, axis=0)
    varies = lengths > 1e-9 * lengths.max(initial=0)
    return deviations[:, varies] / lengths[varies], varies


def _largest(
    deviations: np.ndarray, weights: np.ndarray, freedom: float, two_sided: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Simulated values of the largest t, and of the first column's."""
    rng = np.random.default_rng(0)
    # Few directions hold nearly all of a curve's variance.
    _, sizes, directions = np.linalg.svd(deviations, full_matrices=False)
    root = (sizes[:, None] * directions)[sizes > 1e-3].astype(np.float32)
    errors = rng.standard_normal((_ERRORS, len(root)), np.float32)
    count = int(np.clip(freedom, 1, _MOST_FREEDOM))
    samples = rng.standard_normal((_SPREADS, count, len(root)), np.float32)
    largest, first = np.full(_ERRORS, -np.inf), np.empty(0)
    for start in range(0, root.shape[1], _CHUNK):
        part = root[:, start : start + _CHUNK]
        spreads = np.array([np.sqrt(np.square(sample @ part).mean(axis=0)) for sample in samples])
        t = ((errors @ part).reshape(-1, *spreads.shape) / spreads).reshape(_ERRORS, -1)
        t = (np.abs(t) if two_sided else t) * weights[start : start + _CHUNK]
        largest, first = np.maximum(largest, t.max(axis=1)), first if start else t[:, 0]
    return largest, first
