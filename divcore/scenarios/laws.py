"""Maps from standard normal values to the other laws that designs use, and shared curves."""

import numpy as np

from divcore.scenarios.base import Array


def uniform(normal: Array, low: float = 0, high: float = 1) -> Array:
    from scipy.special import ndtr

    return low + (high - low) * ndtr(normal)


def coin(normal: Array) -> Array:
    return (normal > 0).astype(np.float64)


def logistic(normal: Array) -> Array:
    return np.log(uniform(normal)) - np.log(uniform(-normal))


def student(normal: Array, freedom: float) -> Array:
    from scipy.special import stdtrit

    # Through the lower tail, where probabilities keep their digits.
    return -np.sign(normal) * stdtrit(freedom, uniform(-np.abs(normal)))


def softplus(t: Array) -> Array:
    return np.logaddexp(0, t)


def line_then_log(x: Array, h: Array, e: Array) -> Array:
    """(2X + 3H + eY + 5.5) / 5 up to X = 1, and log((2X + H)^2 + eY^2) above."""
    return np.where(x <= 1, (2 * x + 3 * h + e + 5.5) / 5, np.log((2 * x + h) ** 2 + e**2))
