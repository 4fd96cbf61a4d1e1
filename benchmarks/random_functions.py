"""Random smooth or stepped functions and random noise laws, from which worlds are built."""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

Function = Callable[[np.ndarray], np.ndarray]
"""From inputs on the last axis to one value."""


def network(rng: np.random.Generator, relevance: np.ndarray) -> Function:
    """One hidden layer of 4 to 12 tanh or softplus units."""
    units = rng.integers(4, 13)
    inner = rng.normal(size=(len(relevance), units)) * relevance[:, None] * rng.uniform(1, 2)
    bias, outer = rng.normal(size=(2, units))
    activation = np.tanh if rng.random() < 0.6 else lambda values: np.logaddexp(0, 2 * values)
    return lambda inputs: activation(inputs @ inner + bias) @ outer


def gaussian_process(rng: np.random.Generator, relevance: np.ndarray) -> Function:
    """A Matérn 5/2 process, by random Fourier features."""
    frequencies = rng.normal(size=(len(relevance), 32)) / np.sqrt(rng.chisquare(5, 32) / 5)
    frequencies *= relevance[:, None] * rng.uniform(0.5, 1.1)
    phases, outer = rng.uniform(0, 2 * np.pi, 32), rng.normal(size=32)
    return lambda inputs: np.cos(inputs @ frequencies + phases) @ outer


def trees(rng: np.random.Generator, relevance: np.ndarray) -> Function:
    """A sum of 12 leaves, each one to three splits deep."""
    chances, leaves = relevance**2 / (relevance @ relevance), []
    for depth in rng.integers(1, 4, 12):
        columns = rng.choice(len(relevance), depth, p=chances)
        leaves.append((columns, rng.normal(0, 0.8, depth), rng.choice([-1, 1], depth), rng.normal()))
    return lambda inputs: sum(
        value * (signs * (inputs[..., columns] - cuts) > 0).all(-1) for columns, cuts, signs, value in leaves
    )


FAMILIES = {"network": network, "process": gaussian_process, "trees": trees}


def standardised(function: Function, inputs: np.ndarray) -> Function:
    """With mean 0 and variance 1 on `inputs`."""
    values = function(inputs)
    centre, scale = values.mean(), values.std() or 1.0
    return lambda inputs: (function(inputs) - centre) / scale


def random_function(rng: np.random.Generator, family: str, relevance: list[float]) -> Function:
    """Standardised on standard normal inputs. `relevance` says how much each input counts."""
    if not relevance:
        return lambda inputs: np.zeros(inputs.shape[:-1])
    function = FAMILIES[family](rng, np.array(relevance) / np.linalg.norm(relevance))
    return standardised(function, rng.normal(size=(4000, len(relevance))))


NOISE_LAWS: dict[str, Function] = {
    "normal": lambda normal: normal,
    "uniform": special.ndtr,
    "skewed": lambda normal: np.exp(0.5 * normal),
    "exponential": lambda normal: -special.log_ndtr(-normal),
    "heavy": lambda normal: np.sinh(0.7 * normal),
    "two modes": lambda normal: np.tanh(4 * normal) + 0.4 * normal,
}


def noise_law(rng: np.random.Generator) -> Function:
    """An increasing map of a standard normal value to one with mean 0 and variance 1. Half are normal."""
    name = "normal" if rng.random() < 0.5 else rng.choice(list(NOISE_LAWS)[1:])
    return standardised(NOISE_LAWS[name], stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000))
