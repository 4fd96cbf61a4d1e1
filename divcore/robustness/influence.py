"""The cluster, or the 1% of rows, on which an average effect depends most."""

import math
from dataclasses import dataclass

import numpy as np

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import cluster_sums
from divcore.diagnostics.linear_iv import Partialled
from divcore.estimate.layout import Layout
from divcore.robustness import names
from divcore.robustness.design import NotApplicable

SHARE_OF_ROWS = 0.01
_MOST_COLUMNS = 10


@dataclass(frozen=True)
class Omission:
    """The rows that stay, and what 2SLS would about give on them for the first contrast."""

    check: str
    kept: np.ndarray
    share: float
    approximation: float


def most_influential(sample: Sample, layout: Layout) -> Omission:
    """For the first outcome and contrast, by 2SLS with its first stage P and its covariates' part held fixed.

    Without the rows S the slopes are (P'X - P_S'X_S)^-1 (P'Y - P_S'Y_S). The cluster is the one that moves
    the effect furthest. Rows are those that most move it toward zero, to first order (Broderick, Giordano
    and Meager 2020).
    """
    if sample.shape.treatment_terms:
        raise NotApplicable("It is not computed where a formula transforms the treatment.")
    data, columns = Partialled.of(sample), Columns.of(sample.x)
    x, y, basis, width = data.x, data.y[:, 0], data.instruments.basis, data.x.shape[1]
    if width > min(data.instruments.width, _MOST_COLUMNS):
        raise NotApplicable(
            "It is measured through 2SLS, for which these data have too many treatment columns."
        )
    move = (columns.matrix(layout.end.x) - columns.matrix(layout.start.x))[0]
    predicted = basis @ (basis.T @ x)
    gram, moments = predicted.T @ x, predicted.T @ y
    slopes = np.linalg.pinv(gram) @ moments

    def without(units: np.ndarray) -> np.ndarray:
        own = cluster_sums((predicted[:, :, None] * x[:, None]).reshape(len(x), -1), units)
        left = moments - cluster_sums(predicted * y[:, None], units)
        return (np.linalg.pinv(gram - own.reshape(-1, width, width)) @ left[..., None])[..., 0] @ move

    if sample.clusters is not None:
        effects = without(sample.clusters)
        cluster = np.abs(effects - slopes @ move).argmax()
        kept = sample.clusters != cluster
        return Omission(names.WITHOUT_CLUSTER, kept, float((~kept).mean()), float(effects[cluster]))
    pulls = predicted @ np.linalg.pinv(gram) @ move * (y - x @ slopes) * np.sign(slopes @ move)
    kept = np.ones(len(x), dtype=bool)
    kept[np.argsort(-pulls, kind="stable")[: max(math.floor(SHARE_OF_ROWS * len(x)), 1)]] = False
    return Omission(names.WITHOUT_ROWS, kept, float((~kept).mean()), float(without(1 * kept)[0]))
