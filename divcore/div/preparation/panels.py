"""Fixed effects as a few derived covariates, for a method that cannot absorb them (Mundlak 1978).

A dummy for each unit learns that unit's own noise when it has few rows. So the unit's effect stays in the
noise, where it also keeps its part in the outcome's spread, and the instrument is freed of it by conditioning
on the instrument's own fixed effects. A linear model with these covariates has the within estimator's slopes.

The mean alone frees only a normal instrument. One that is skewed, or whose spread follows the unit's level,
would still tell of that level, so the unit's least and greatest deviation are covariates too. Given all of a
unit's values, which row has which is pure chance (Altonji and Matzkin 2005).
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from divcore.data.absorption import ABSORBED, is_nested
from divcore.data.collinearity import columns_beyond
from divcore.data.columns import Columns
from divcore.data.rows import group_codes
from divcore.data.sample import Sample
from divcore.numerics.design import least_squares

# With this many rows a level, its estimated effect keeps too little of a row's own noise to matter.
THICK_ROWS = 50
# The bias of dummies grows with their number a row. A level with one row is fitted whole, and adds none.
THIN_LEVELS, THIN_ROWS = 20, 30


def with_thin_categories_absorbed(sample: Sample) -> Sample:
    """Such a column stays among the covariates, to select groups by, but is no longer encoded."""
    columns, most = Columns.of(sample.w), max(THIN_LEVELS, len(sample) / THIN_ROWS)
    thin = {
        name: group_codes(sample.w[name].cat.codes)
        for name in columns.levels
        if name not in columns.unencoded and (sample.w[name].value_counts() > 1).sum() >= most
    }
    if not thin:
        return sample
    w = sample.w.copy(deep=False)
    remainders = {n: [t for t in terms if t[0] not in thin] for n, terms in columns.remainders.items()}
    replace(
        columns, unencoded=(*columns.unencoded, *thin), absorbed=tuple(thin), remainders=remainders
    ).describe(w)
    return replace(sample, w=w, fixed_effects=sample.fixed_effects | thin)


def with_effects_as_covariates(sample: Sample, z: np.ndarray) -> Sample:
    """`z` holds the instruments. The rows of a thin level share their noise, and so become a cluster."""
    assert sample.absorber
    w, sets = sample.matrix("w"), list(sample.fixed_effects.values())
    exogenous = np.hstack([z, w])
    within = sample.absorber.within(exogenous)
    # In a balanced design an instrument has the same mean in every level, but for rounding.
    parts = [(exogenous - within) * ((exogenous - within).std(axis=0) > ABSORBED * exogenous.std(axis=0))]
    is_thick = [codes.max() + 1 < max(THIN_LEVELS, len(sample) / THICK_ROWS) for codes in sets]
    if any(is_thick):
        generated = np.hstack([Columns.of(frame).matrix(frame) for frame in (sample.x, sample.y)])
        scale = np.where(within.any(axis=0), within.std(axis=0), 1)
        for column in (
            generated - exogenous / scale @ least_squares(within / scale, generated, sample.weights)
        ).T:
            effects = zip(sample.absorber.effects(column - column.mean()), sets, is_thick, strict=True)
            parts.append(np.sum([own[codes] for own, codes, thick in effects if thick], axis=0)[:, None])
    for codes in (codes for codes, thick in zip(sets, is_thick, strict=True) if not thick):
        levels = pd.DataFrame(within[:, : z.shape[1]]).groupby(codes)
        parts += [levels.transform(end).to_numpy() for end in ("min", "max")]
    derived = np.hstack(parts)
    added = {f"fixed effects {place + 1}": derived[:, place] for place in columns_beyond(w, derived)}
    clusters = sample.clusters
    if not all(is_thick):
        finest = max(sets, key=np.max)
        clusters = finest if clusters is None or is_nested(clusters, finest) else clusters
    sample = sample.with_covariates(pd.DataFrame(added, index=sample.w.index), latent=True)
    return replace(sample, fixed_effects={}, clusters=clusters)
