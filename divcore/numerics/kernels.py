"""Gaussian kernels as low-rank features, so that HSIC costs time linear in the number of rows."""

import math

import numpy as np
import torch
from scipy.spatial.distance import pdist
from scipy.special import gammaincc
from torch import Tensor

MAX_RANK = 64
# The midpoint rule for the kernel's spectral integral. It is accurate to 1e-3 up to 17 bandwidths apart.
FREQUENCIES = 0.3 * (torch.arange(12) + 0.5)
AMPLITUDES = (0.6 / math.sqrt(2 * math.pi) * torch.exp(-(FREQUENCIES**2) / 2)).sqrt().repeat(2)


def median_bandwidth(values: np.ndarray) -> float:
    """The median heuristic of Pfister et al. (2018), on at most 500 evenly spaced rows."""
    rows = values[:: math.ceil(len(values) / 500)]
    return math.sqrt(np.median(pdist(rows, "sqeuclidean")) / 2) or 1e-3


def kernel_features(values: np.ndarray, bandwidth: float | None = None) -> np.ndarray:
    """F with F F' close to the Gaussian Gram matrix, by pivoted Cholesky.

    The default bandwidth is the median heuristic, or for dummy columns the limit that tests equality.
    """
    if bandwidth is None:
        dummies = ((values == values.min(axis=0)) | (values == values.max(axis=0))).all()
        bandwidth = 1e-3 if dummies else median_bandwidth(values)
    features = np.zeros((MAX_RANK, len(values)), dtype=np.float32)
    unexplained = np.ones(len(values))
    rank = 0
    while rank < MAX_RANK and unexplained.mean() > 1e-4:
        pivot = unexplained.argmax()
        column = np.exp(-((values - values[pivot]) ** 2).sum(axis=1) / (2 * bandwidth**2))
        features[rank] = (column - features[:rank, pivot] @ features[:rank]) / math.sqrt(unexplained[pivot])
        unexplained -= features[rank] ** 2
        rank += 1
    return features[:rank].T.copy()


def hsic(values: Tensor, features: Tensor) -> Tensor:
    """tr(K H L H), differentiably: K is Gaussian with bandwidth 1 on the (rows, 1) values, and L = F F'."""
    angles = values * FREQUENCIES.to(values.device)
    waves = torch.cat([angles.cos(), angles.sin()], dim=1)
    return (((features - features.mean(dim=0)).T @ waves) * AMPLITUDES.to(values.device)).square().sum()


def independence_test(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The HSIC statistic of two feature matrices, and its p-value by the gamma approximation."""
    n = len(first)
    a, b = (features - features.mean(axis=0, dtype=np.float64) for features in (first, second))
    statistic = ((a.T @ b) ** 2).sum() / n
    mean = (a**2).sum() * (b**2).sum() / n**3
    scale = 2 * (n - 4) * (n - 5) / (n * (n - 1) * (n - 2) * (n - 3)) / n**4
    variance = scale * ((a.T @ a) ** 2).sum() * ((b.T @ b) ** 2).sum()
    if not variance > 0:
        return statistic, 1.0
    return statistic, float(gammaincc(mean**2 / variance, statistic * mean / (n * variance)))
