"""Design matrices for the baselines: standardised columns and least squares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from divcore.data.sample import Sample


@dataclass(frozen=True)
class Scale:
    """Centre and spread of each column, so that no fit depends on units or offsets."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        spread = values.std(axis=0)
        return cls(values.mean(axis=0), np.where(spread > 0, spread, 1.0))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.spread

    def undo(self, values: np.ndarray) -> np.ndarray:
        return values * self.spread + self.centre


@dataclass(frozen=True)
class Design:
    """A sample as standardised matrices, with categories as dummies."""

    y: np.ndarray
    x: np.ndarray
    z: np.ndarray
    w: np.ndarray
    weights: np.ndarray | None
    clusters: np.ndarray | None

    @classmethod
    def of(cls, sample: Sample) -> tuple[Self, dict[str, Scale]]:
        matrices = {role: sample.matrix(role) for role in "yxzw"}
        scales = {role: Scale.of(matrix) for role, matrix in matrices.items()}
        y, x, z, w = (scales[role].apply(matrices[role]) for role in "yxzw")
        return cls(y, x, z, w, sample.weights, sample.clusters), scales

    def within(self, sample: Sample, scales: dict[str, Scale]) -> Self:
        """Less the sample's fixed effects, and with the same means, so that an intercept is their average."""
        if not sample.absorber:
            return self
        y, x, z, w = (
            sample.within[role] / scales[role].spread + np.average(getattr(self, role), 0, self.weights)
            if getattr(self, role).size
            else getattr(self, role)
            for role in "yxzw"
        )
        return replace(self, y=y, x=x, z=z, w=w)


def with_intercept(*blocks: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(blocks[0])), *blocks])


def least_squares(
    regressors: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Coefficients, one column a target; the shortest solution where regressors are collinear."""
    root = 1.0 if weights is None else np.sqrt(weights)[:, None]
    return np.linalg.lstsq(regressors * root, targets * root, rcond=1e-11)[0]


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(f"{prefix}."): a for name, a in arrays.items() if name.startswith(f"{prefix}.")}
