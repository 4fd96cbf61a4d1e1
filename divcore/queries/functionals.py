"""Means, quantiles and CDFs of interventional draws, a few points at a time so that memory stays bounded."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from divcore.errors import InputError

Draw = Callable[[pd.DataFrame, pd.DataFrame | None, int], np.ndarray]
Reduce = Callable[[np.ndarray], np.ndarray]

CHUNK_VALUES = 1_000_000


def over_draws(
    draw: Draw,
    x: pd.DataFrame,
    w: pd.DataFrame | None,
    draws: int,
    reduce: Reduce = np.asarray,
    values_a_draw: float = 1,
) -> np.ndarray:
    """Apply `reduce` to the (points, draws, outcomes) draws of each chunk of points."""
    step = max(1, int(CHUNK_VALUES / (draws * values_a_draw)))
    result = np.empty(0)
    for start in range(0, len(x), step):
        chunk = slice(start, start + step)
        part = reduce(draw(x.iloc[chunk], None if w is None else w.iloc[chunk], draws))
        if not start:
            # One array: small parts kept between the large temporaries would stop their memory being reused.
            result = np.empty((len(x), *part.shape[1:]), part.dtype)
        result[chunk] = part
    return result


def mean(draws: np.ndarray) -> np.ndarray:
    return draws.mean(axis=1, dtype=np.float64)


def trimmed_mean(share: float) -> Reduce:
    if not 0 <= share < 0.5:
        raise InputError(f"The share trimmed from each tail must be at least 0 and under 0.5, not {share}.")

    def reduce(draws: np.ndarray) -> np.ndarray:
        cut = int(share * draws.shape[1])
        return mean(np.sort(draws, axis=1)[:, cut : draws.shape[1] - cut])

    return reduce


def quantile(levels: np.ndarray) -> Reduce:
    """Order statistics, never interpolated, so that a 0/1 outcome has 0/1 quantiles."""
    return lambda draws: np.sort(draws, axis=1)[:, np.ceil(levels * draws.shape[1]).astype(int) - 1]


def cdf(thresholds: np.ndarray) -> Reduce:
    def reduce(draws: np.ndarray) -> np.ndarray:
        ordered = np.sort(draws.transpose(0, 2, 1), axis=2)
        counts = [[column.searchsorted(thresholds, side="right") for column in point] for point in ordered]
        return np.array(counts).transpose(0, 2, 1) / draws.shape[1]

    return reduce


def even_levels(count: int, seed: int) -> np.ndarray:
    """Uniform draws with one in each of `count` equal strata, shuffled: little Monte Carlo error."""
    return (np.random.default_rng(seed).permutation(count) + 0.5) / count
