"""Generated against observed data, on rows that the fit has not seen.

If the generator is right, an observed value's rank among the draws made for its row is uniform. That is
checked for every column, and for sums and differences of a treatment and an outcome, which fail when
the margins are right and the dependence is wrong.
"""

import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from divcore.data.sample import Sample
from divcore.data.values import as_numbers, is_categorical
from divcore.diagnostics.adjustment import row_weights
from divcore.diagnostics.finding import Finding, as_table, not_computed
from divcore.errors import NotIdentifiedWarning

CHECK = "held-out fit"
HELD_OUT_SHARE = 0.2
MAX_HELD_OUT_ROWS = 2_000
# What a fit to more rows gains is too fine for the held-out rows to show. A weak instrument gets all.
TRAINING_ROWS = 20_000
DRAWS = 200
# A gap warns if it is both this unlikely by chance and large enough to matter.
LEVEL = 0.01
TOLERATED_GAP = 0.05


def held_out_fit(method: Any, sample: Sample) -> pd.DataFrame:
    """Fit `method` to some rows and check its `simulate` on others. Columns are those of `Finding`."""
    rng = np.random.default_rng(0)
    available, held_out = _split(sample, rng)
    for count in sorted({min(TRAINING_ROWS, len(available)), len(available)}):
        training = sample.take(available[:count])
        with warnings.catch_warnings(action="ignore", category=NotIdentifiedWarning):
            if _can_be_fitted(training) and method.fit_sample(training).identified:
                if not getattr(method, "observable", True):
                    return as_table(
                        [not_computed(CHECK, "all columns", "Rows of thin levels cannot be generated.")]
                    )
                return _check(method, training, held_out, rng)
    reason = (
        "Without the held-out rows a rare value is gone or the instrument shows no effect. No check was made."
    )
    return as_table([not_computed(CHECK, "all columns", reason)])


def _can_be_fitted(rows: Sample) -> bool:
    """Every generated column must vary, and take each of its levels."""
    columns = [frame[name] for frame in (rows.x, rows.y) for name in frame.columns]
    return all(c.nunique() >= (len(c.cat.categories) if is_categorical(c) else 2) for c in columns)


def _check(method: Any, training: Sample, held_out: Sample, rng: np.random.Generator) -> pd.DataFrame:
    generated = method.simulate(held_out.z, held_out.w if held_out.w.shape[1] else None, DRAWS)
    # The fit has its own sampling error, which adds to that of the held-out rows.
    size = 1 / (1 / _effective_size(held_out) + 1 / _effective_size(training))
    findings = []
    for subject, pairs in _comparisons(held_out, *generated):
        gap = max(_calibration_gap(*pair, row_weights(held_out), rng) for pair in pairs)
        p_value = min(len(pairs) * float(special.kolmogorov(math.sqrt(size) * gap)), 1.0)
        findings.append(_finding(subject, gap, p_value, len(held_out)))
    return as_table(findings)


def _split(sample: Sample, rng: np.random.Generator) -> tuple[np.ndarray, Sample]:
    """The shuffled numbers of the rows to train on, and the held-out rows. Whole clusters go to one side."""
    units = np.arange(len(sample)) if sample.clusters is None else sample.clusters
    count = units.max() + 1
    share = min(HELD_OUT_SHARE, MAX_HELD_OUT_ROWS / len(sample))
    held = np.isin(units, rng.choice(count, max(round(share * count), 1), replace=False))
    checked = rng.permutation(np.flatnonzero(held))[:MAX_HELD_OUT_ROWS]
    return rng.permutation(np.flatnonzero(~held)), sample.take(checked)


def _effective_size(sample: Sample) -> float:
    """Kish's size, with a cluster counted as one row, which errs toward raising no alarm."""
    weights = row_weights(sample)
    totals = weights if sample.clusters is None else np.bincount(sample.clusters, weights)
    return float(totals.sum() ** 2 / (totals**2).sum())


Pair = tuple[np.ndarray, np.ndarray]


def _comparisons(rows: Sample, x_draws: np.ndarray, y_draws: np.ndarray) -> Iterator[tuple[str, list[Pair]]]:
    """Subjects, each with (observed, draws) of shapes (rows, 1) and (rows, draws)."""
    pairs = {}
    for frame, draws in ((rows.x, x_draws), (rows.y, y_draws)):
        for place, name in enumerate(frame.columns):
            observed = as_numbers(frame[name])
            # Both go through one increasing map into (0, 1), so that units and tails do not count.
            ranks = pd.Series(np.column_stack([observed, draws[..., place]]).ravel()).rank(pct=True)
            both = ranks.to_numpy().reshape(len(rows), -1)
            pairs[name] = both[:, :1], both[:, 1:]
            yield name, [pairs[name]]
    for treatment, outcome in itertools.product(rows.x.columns, rows.y.columns):
        (x, x_drawn), (y, y_drawn) = pairs[treatment], pairs[outcome]
        yield f"{treatment} with {outcome}", [(x + y, x_drawn + y_drawn), (x - y, x_drawn - y_drawn)]


def _calibration_gap(
    observed: np.ndarray, draws: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> float:
    """Kolmogorov's distance from uniform of the observed ranks, with ties broken at random."""
    below, tied = (draws < observed).sum(axis=1), (draws == observed).sum(axis=1)
    ranks = (below + rng.random(len(draws)) * (tied + 1)) / (draws.shape[1] + 1)
    order = np.argsort(ranks)
    steps = weights[order] / weights.sum()
    above = np.cumsum(steps) - ranks[order]
    return float(max(above.max(), (steps - above).max()))


def _finding(subject: str, gap: float, p_value: float, rows: int) -> Finding:
    meaning = (
        f"On {rows:,} held-out rows, the generated distribution of {subject} misses the observed one by at "
        f"most {100 * gap:.1f} percentage points"
    )
    if p_value < LEVEL and gap > TOLERATED_GAP:
        meaning += ". The model fits these data poorly, so treat its quantiles and intervals with caution."
        return Finding(CHECK, subject, gap, p_value, "warning", meaning)
    meaning += ", which chance can explain." if p_value >= LEVEL else ", a real but small gap."
    return Finding(CHECK, subject, gap, p_value, "ok", meaning)
