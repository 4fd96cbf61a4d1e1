"""Tests that compare two interventional distributions as wholes.

Each hypothesis sets some gaps between the distributions to zero, or to at most zero. The statistic is the
largest gap in its own standard errors, as in Chernozhukov and Fernández-Val (2005).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from divcore.errors import InputError
from divcore.queries import bands

HYPOTHESES = ("no_effect", "constant_effect", "dominance")
LEVELS = np.arange(1, 20) / 20
NO_RANGE = [None, None, 0.0, 0.0]  # of an outcome in a model saved before ranges were
_SCORES = ndtri(LEVELS) / np.abs(ndtri(LEVELS)).sum()
# A sum over levels counts for more than one level, so that it gets most of the test's size.
_SUM_WEIGHT = 1.4
# A probability from a few thousand draws is no more exact than this.
_LEAST_PROBABILITY_ERROR = 1e-3


@dataclass(frozen=True)
class Verdict:
    """A small `p_value` speaks against the hypothesis. Both are arrays when there are several outcomes."""

    hypothesis: str
    statistic: Any
    p_value: Any


def check(hypothesis: Any) -> None:
    if not isinstance(hypothesis, str) or hypothesis not in HYPOTHESES:
        raise InputError(f"Unknown test {hypothesis!r}. Choose from {', '.join(HYPOTHESES)}.")


def thresholds(ordered: np.ndarray) -> np.ndarray:
    """Where to compare the CDFs of sorted (2, draws, outcomes): at the quantiles of both together."""
    both = np.sort(ordered[:, :: max(ordered.shape[1] // 4096, 1)].reshape(-1, ordered.shape[2]), axis=0)
    found = both[(LEVELS * len(both)).astype(int)]
    # Every CDF is one at the top value, so a common event is compared at the value below it.
    below_top = np.where(both < both[-1], both, both[0]).max(axis=0)
    return np.minimum(found, below_top)


def gaps(ordered: np.ndarray, at: np.ndarray) -> np.ndarray:
    """(outcomes, 2, levels): the first law less the second, in quantiles and in the CDFs at `at`."""
    count = ordered.shape[1]
    quantiles = ordered[:, np.ceil(LEVELS * count).astype(int) - 1].transpose(0, 2, 1)
    cdfs = np.array(
        [[law.searchsorted(y, side="right") for law, y in zip(side.T, at.T, strict=True)] for side in ordered]
    )
    return np.stack([quantiles[0] - quantiles[1], (cdfs[0] - cdfs[1]) / count], axis=1)


def judge(
    hypothesis: str, estimate: np.ndarray, replicates: np.ndarray, freedom: float, limits: list[Any]
) -> tuple[float, float]:
    """The statistic and p-value, from one outcome's `gaps` and its range in `Margins.ranges`."""
    low, high, step, _ = limits
    if hypothesis == "constant_effect" and high is not None and high - low == step:
        raise InputError("An outcome with two values has no constant effect but zero. Test 'no_effect'.")
    values, spread = _contrasts(hypothesis, estimate), _contrasts(hypothesis, replicates)
    errors = spread.std(axis=0, ddof=1)
    if hypothesis != "constant_effect":
        floor = _LEAST_PROBABILITY_ERROR * np.minimum(1, np.abs(values).max() + errors.max() + 1e-9) ** 0.5
    elif max(errors.max(), np.abs(values).max()) <= 1e-6 * np.abs(replicates[:, 0]).max():
        raise InputError(
            "The effect is the same at every quantile in the fit and in all its replicates, as a linear "
            "model makes it, so the data cannot test that."
        )
    else:
        # A quantile moves in steps, so replicates that agree do not rule the next step out.
        floor = step / 2 + 1e-6 * errors.max() + 1e-300
    t, two_sided = values / np.hypot(errors, floor), hypothesis != "dominance"
    weights = np.where(np.arange(len(t)) < len(LEVELS), 1, _SUM_WEIGHT)
    statistic = float((weights * (np.abs(t) if two_sided else t)).max())
    return statistic, bands.p_value(statistic, spread, weights, freedom, two_sided)


def _contrasts(hypothesis: str, gaps: np.ndarray) -> np.ndarray:
    """The gap at each level, and sums over levels that see a shift or a change of spread sooner."""
    quantiles, cdfs = gaps[..., 0, :], gaps[..., 1, :]
    if hypothesis == "dominance":
        return np.concatenate(
            [cdfs, cdfs @ np.c_[_SCORES.clip(max=0) * -2, _SCORES.clip(min=0) * 2]], axis=-1
        )
    if hypothesis == "no_effect":
        return np.concatenate([cdfs, cdfs @ np.c_[np.full(len(LEVELS), 1 / len(LEVELS)), _SCORES]], axis=-1)
    centred = quantiles - quantiles.mean(axis=-1, keepdims=True)
    return np.concatenate([centred, centred @ _SCORES[:, None]], axis=-1)
