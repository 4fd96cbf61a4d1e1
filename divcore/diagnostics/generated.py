"""What a fitted DIV rests on, and whether it reproduces what the instrument does to the outcome.

Whatever the truth, 2SLS on the rows that a right model generates must match 2SLS on the real ones.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.data.values import is_categorical
from divcore.diagnostics.adjustment import cluster_sums
from divcore.diagnostics.finding import Finding, as_table
from divcore.diagnostics.linear_iv import Partialled

MOST_ROWS = 50_000  # distinct ones
# The draws' own error must stay well below that of 2SLS.
DRAWS_A_ROW = 8
LEAST_DRAWS, MOST_DRAWS = 2**17, 2**20
LEAST_T = 2.0  # of the first stage, below which 2SLS means too little to compare
CLEAR_WEIGHT = 0.99

MONOTONE = (
    "DIV's own assumption, that the treatment rises with one hidden factor at every value of the instrument"
)
CLASSICAL = (
    "the classical assumption, that the effect adds to a noise whose mean the instrument does not move"
)


def generated_checks(model: Any, sample: Sample) -> pd.DataFrame:
    """`model` is a DIV fitted to `sample`. Columns are those of `Finding`."""
    if not model.identified:
        return as_table([])
    return as_table([*_assumptions(model.structures), *_two_stage(*model.on_prepared_rows(sample))])


def two_stage_slopes(model: Any, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """2SLS on the real rows, its standard error, and 2SLS on generated rows: each (treatments, outcomes).

    All are of the same rows, which in a large sample are some of them. None where 2SLS is not identified, or
    a treatment is a category.
    """
    if any(is_categorical(sample.x[name]) for name in sample.x):
        return None
    given = pd.concat([sample.z, sample.w], axis=1, ignore_index=True)
    codes = given.groupby(list(given), observed=True).ngroup().to_numpy()
    if codes.max() >= MOST_ROWS:
        kept = np.sort(np.random.default_rng(0).choice(len(sample), MOST_ROWS, replace=False))
        sample, codes = sample.take(kept), codes[kept]
    if (real := _slopes(Partialled.of(sample))) is None:
        return None
    # Equal rows generate the same law, so each is drawn for once.
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    distinct, total = sample.take(first), np.clip(DRAWS_A_ROW * len(sample), LEAST_DRAWS, MOST_DRAWS)
    draws = max(int(total) // len(first), DRAWS_A_ROW)
    x, y = (
        part.mean(1)[codes]
        for part in model.simulate(distinct.z, distinct.w if distinct.w.shape[1] else None, draws)
    )
    means = replace(
        sample, x=pd.DataFrame(x, columns=sample.x.columns), y=pd.DataFrame(y, columns=sample.y.columns)
    )
    generated = _slopes(Partialled.of(means))
    return generated and (*real, generated[0])


def _slopes(data: Partialled) -> tuple[np.ndarray, np.ndarray] | None:
    basis = data.instruments.basis
    pushes = basis.T @ data.x
    strengths = np.linalg.svd(pushes / data.x.std(0), compute_uv=False)
    if len(strengths) < data.x.shape[1] or strengths[-1] < LEAST_T:
        return None
    influence = basis @ np.linalg.pinv(pushes).T
    slopes = influence.T @ data.y
    residuals = (data.y - data.x @ slopes).T
    sums = [cluster_sums(influence * residual[:, None], data.instruments.clusters) for residual in residuals]
    return slopes, np.linalg.norm(sums, axis=1).T


def _two_stage(model: Any, sample: Sample) -> Iterator[Finding]:
    if (slopes := two_stage_slopes(model, sample)) is None:
        return
    for place in np.ndindex(slopes[0].shape):
        real, error, generated = (float(part[place]) for part in slopes)
        subject, gap = (
            f"{sample.x.columns[place[0]]} on {sample.y.columns[place[1]]}",
            (generated - real) / error,
        )
        meaning = (
            f"2SLS of {subject} is {real:.3g} (standard error {error:.2g}) on the real rows, and "
            f"{generated:.3g} on rows that DIV generates"
        )
        if abs(gap) > 2:
            meaning += ". DIV misses what the instrument does to the outcome, so do not rely on it."
            yield Finding("2SLS on generated rows", subject, gap, np.nan, "warning", meaning)
        else:
            yield Finding("2SLS on generated rows", subject, gap, np.nan, "ok", meaning + ".")


def _assumptions(structures: pd.DataFrame) -> Iterator[Finding]:
    for outcome, members in structures.groupby("outcome", sort=False):
        classical = float(members["weight"] @ (members["assumptions"] == "classical"))
        if max(classical, 1 - classical) > CLEAR_WEIGHT:
            meaning = f"The answer for {outcome} rests on {CLASSICAL if classical > 0.5 else MONOTONE}."
        else:
            meaning = (
                f"The answer for {outcome} rests for {1 - classical:.0%} on {MONOTONE}, and for "
                f"{classical:.0%} on {CLASSICAL}. The data cannot tell the two apart, so the intervals allow "
                "for both."
            )
        yield Finding("assumption behind the answer", str(outcome), classical, np.nan, "info", meaning)
