"""Variances of sums of rows that are independent, or clustered in one or two ways."""

import numpy as np

from divcore.data.rows import crossed
from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import cluster_sums


def meats(scores: np.ndarray, first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray:
    """The usual covariance of the scores' sum, and one that cannot be negative. They differ only two-way.

    The usual one adds both ways and subtracts their cells (Cameron, Gelbach and Miller). The other does not.
    """

    def meat(clusters: np.ndarray | None) -> np.ndarray:
        sums = cluster_sums(scores, clusters)
        return sums.T @ sums

    if first is None or second is None:
        return np.stack([meat(first)] * 2)
    both = meat(first) + meat(second)
    return np.stack([both - meat(crossed(first, second)), both])


def slope_covariances(gram: np.ndarray, scores: np.ndarray, sample: Sample) -> np.ndarray:
    """Both `meats` in a sandwich, with fixest's corrections for the regressors and for few clusters."""
    rows, bread = len(scores), np.linalg.inv(gram)
    rank = len(gram) + (sample.absorber.spent if sample.absorber else 0)
    units = min((int(codes.max()) + 1 for codes in sample.clusterings), default=rows)
    correction = (rows - 1) / max(rows - rank, 1) * units / (units - 1)
    return correction * bread @ meats(scores, sample.clusters, sample.second_clusters) @ bread.T


def variances(scores: np.ndarray, sample: Sample) -> np.ndarray:
    """Of each column's sum."""
    both = meats(scores, sample.clusters, sample.second_clusters).diagonal(0, 1, 2)
    return np.where(both[0] > 0, both[0], both[1])


def design_effect(values: np.ndarray, sample: Sample) -> np.ndarray:
    """For each column, the variance of its mean over what as many independent, equal rows would give."""
    shares = (
        np.full(len(values), 1 / len(values))
        if sample.weights is None
        else sample.weights / sample.weights.sum()
    )
    centred = values - shares @ values
    plain = shares @ centred**2 / len(values)
    return variances(centred * shares[:, None], sample) / np.where(plain > 0, plain, 1)
