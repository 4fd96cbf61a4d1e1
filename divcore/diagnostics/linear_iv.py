"""The checks that go beside 2SLS: first-stage F, Anderson-Rubin sets and Hansen's J."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from divcore.data.columns import Columns
from divcore.data.rare_levels import column_aliases
from divcore.data.sample import Sample
from divcore.data.values import is_categorical
from divcore.diagnostics.adjustment import Projection, standardised
from divcore.diagnostics.wald import Wald

Intervals = list[tuple[float, float]]
SET_LEVEL = 0.95
SET_COLUMNS = ["outcome", "treatment", "lower", "upper"]


@dataclass(frozen=True)
class Partialled:
    """Y, X and Z less their linear fits on the covariates and fixed effects, times the root of the weights.

    By Frisch and Waugh, unweighted regressions among these give the slopes of the full model. Y and X keep
    their units, and `instruments` holds a basis of Z. `columns` names those of X.
    """

    y: np.ndarray
    x: np.ndarray
    instruments: Wald
    outcomes: list[str]
    columns: list[str]
    absorbed: int = 0  # the degrees of freedom of fixed effects

    @classmethod
    def of(cls, sample: Sample) -> Self:
        sample = sample.with_terms()
        y, x, z = map(sample.adjusted, "yxz")
        covariates, treatments = Projection.of(sample), Columns.of(sample.x)
        y, x = (covariates.residuals(part) * np.sqrt(covariates.weights)[:, None] for part in (y, x))
        columns = [label for name in treatments.names for label in _labels(sample.x[name])]
        instruments = Wald.of(standardised(z), covariates, sample.clusters, second=sample.second_clusters)
        return cls(
            y, x, instruments, list(sample.y), columns, sample.absorber.spent if sample.absorber else 0
        )


def _labels(treatment: pd.Series) -> list[str]:
    if not is_categorical(treatment):
        return [str(treatment.name)]
    hidden = column_aliases(treatment)
    return [f"{treatment.name} = {hidden.get(level, level)}" for level in treatment.cat.categories[1:]]


def first_stage_f(data: Partialled, column: int) -> tuple[float, float]:
    """The usual robust F for this treatment column, and a p-value that allows for few rows or clusters."""
    return data.instruments.usual_f(data.x[:, column]), data.instruments.shared_out().p_value(
        data.x[:, column]
    )


def anderson_rubin(data: Partialled, outcome: int, column: int, level: float = SET_LEVEL) -> Intervals:
    """The slopes b of one treatment column at which the instruments have no robust effect on Y - bX.

    Other treatment columns are first taken out by 2SLS, with the part of the instruments that predicts them.
    """
    wald, pair = data.instruments.shared_out(), np.column_stack([data.y[:, outcome], data.x[:, column]])
    if (others := np.delete(data.x, column, axis=1)).size:
        first = wald.basis.T @ others
        pair -= others @ np.linalg.lstsq(first, wald.basis.T @ pair)[0]
        rest = wald.basis @ np.linalg.qr(first, mode="complete")[0][:, others.shape[1] :]
        wald = Wald(rest, wald.weights, wald.clusters, wald.spent + others.shape[1], wald.second)
    if not wald.testable:
        return [(-math.inf, math.inf)]
    scale = np.where(pair.std(axis=0) > 0, pair.std(axis=0), 1)
    (on_y, scores_y), (on_x, scores_x) = map(wald.regression, (pair / scale).T)
    critical = wald.critical(level)
    # b is in the set where critical * covariance - slopes slopes' = c - b m + b^2 a is positive definite.
    c = critical * scores_y.T @ scores_y - np.outer(on_y, on_y)
    a = critical * scores_x.T @ scores_x - np.outer(on_x, on_x)
    m = critical * scores_y.T @ scores_x - np.outer(on_y, on_x)
    m = m + m.T
    lower_half = np.linalg.pinv(a, hermitian=True) @ np.hstack([-c, m])
    roots = np.linalg.eigvals(np.vstack([np.eye(len(a), 2 * len(a), len(a)), lower_half]))
    ends = np.unique(roots[np.abs(roots.imag) < 1e-9].real)
    far = 1 + 2 * np.abs(ends).max(initial=0)
    probes = [-far, *(ends[1:] + ends[:-1]) / 2, far][: len(ends) + 1]
    inside = [np.linalg.eigvalsh(c - b * m + b * b * a)[0] >= 0 for b in probes]
    edges = np.array([-math.inf, *ends, math.inf]) * scale[0] / scale[1]
    bounds = edges[np.flatnonzero(np.diff([False, *inside, False]))].tolist()
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def weak_instrument_sets(data: Partialled) -> list[tuple[str, str, float, float]]:
    """Rows of `SET_COLUMNS`, one for each piece of each set. An empty set has one row, without ends."""
    return [
        (outcome, name, *piece)
        for place, outcome in enumerate(data.outcomes)
        for column, name in enumerate(data.columns)
        for piece in anderson_rubin(data, place, column) or [(math.nan, math.nan)]
    ]


def set_text(pieces: Intervals) -> str:
    return " and ".join(f"[{low:.5g}, {high:.5g}]" for low, high in pieces if low <= high) or "empty"


def hansen_j(data: Partialled, outcome: int) -> tuple[float, float]:
    """The robust test that all instruments imply the same slopes, and its p-value."""
    from linearmodels.iv import IVGMM

    z, clusters = data.instruments.basis * math.sqrt(len(data.y)), data.instruments.clusters
    options = {} if clusters is None else {"weight_type": "clustered", "clusters": clusters}
    y, x = data.y[:, outcome] / data.y[:, outcome].std(), data.x / data.x.std(axis=0)
    try:
        test = IVGMM(y, None, x, z, **options).fit().j_stat  # type: ignore[arg-type,attr-defined]
    except np.linalg.LinAlgError:
        return math.nan, math.nan
    # Residuals within fixed effects understate the noise, by half with two rows a level.
    statistic = float(test.stat) * max(1 - data.absorbed / len(y), 0)
    return statistic, float(special.chdtrc(test.df, statistic))
