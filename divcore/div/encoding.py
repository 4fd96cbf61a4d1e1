"""Between the user's columns and the generator's tensors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.div.axis import centres_and_scales
from divcore.div.chain import Observed
from divcore.div.splits import Splits, treatment_matrix

SORT_KEYS = 8


@dataclass(frozen=True)
class Scaler:
    centres: Tensor
    scales: Tensor

    @classmethod
    def of(cls, columns: Tensor) -> "Scaler":
        (centres, scales), (low, high) = centres_and_scales(columns), columns.aminmax(dim=0)
        # Scaled by its standard deviation, a rare level would look like an outlier.
        two_valued = ((columns == low) | (columns == high)).all(0) & (high > low)
        return cls(centres, torch.where(two_valued, (high - low) / 2, scales))

    def __call__(self, matrix: np.ndarray | Tensor) -> Tensor:
        return (torch.as_tensor(matrix, device=self.centres.device) - self.centres).div_(self.scales)


@dataclass(frozen=True)
class Encoded:
    observed: Observed
    scalers: dict[str, Scaler]
    splits: Splits
    order: Tensor  # the sample's row numbers, in the order of the observed rows


def encode(sample: Sample, device: str) -> Encoded:
    """Rows are sorted by their values, so that the fit does not depend on the order of the file."""
    treatments = Columns.of(sample.x)
    given = {"x": treatment_matrix(treatments, sample.x), "z": Columns.of(sample.z).matrix(sample.z)}
    if sample.w.shape[1]:
        given["w"] = Columns.of(sample.w).matrix(sample.w)
    outcomes = torch.tensor(sample.y.to_numpy(dtype=np.float64), device=device)
    matrices = {name: torch.as_tensor(matrix, device=device) for name, matrix in given.items()}
    order = _value_order([column for matrix in (outcomes, *matrices.values()) for column in matrix.T])
    # Each column stays one run of memory, which is how layers read it.
    matrices = {name: matrix.T.index_select(1, order).T for name, matrix in matrices.items()}
    scalers = {name: Scaler.of(matrix) for name, matrix in matrices.items()}
    inputs = {name: scalers[name](matrix)[:, None] for name, matrix in matrices.items()}
    splits = Splits.of(treatments, matrices["x"], inputs)
    weights = outcomes.new_tensor(np.ones(len(sample)) if sample.weights is None else sample.weights)[order]
    weights *= weights.sum() / (weights @ weights)
    clusters = None if sample.clusters is None else order.new_tensor(sample.clusters)[order]
    observed = Observed(
        inputs, splits.targets(matrices["x"]), outcomes[order], weights, clusters, splits.runs
    )
    return Encoded(observed, scalers, splits, order)


def _value_order(keys: list[Tensor]) -> Tensor:
    """The order of the rows by the first key, with ties settled by the next ones."""
    first, order = keys[0].sort(stable=True)
    if (first.diff() == 0).any():
        order = torch.arange(len(first), device=first.device)
        for key in reversed(keys[:SORT_KEYS]):
            order = order[key[order].argsort(stable=True)]
    return order
