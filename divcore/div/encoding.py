"""Between the user's columns and the generator's tensors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.div.axis import centres_and_scales
from divcore.div.chain import Observed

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


def treatment_matrix(columns: Columns, frame: pd.DataFrame) -> np.ndarray:
    """As `Columns.matrix`, but an ordered treatment is its level's position."""
    matrix = columns.matrix(frame)
    parts = [
        frame[name].cat.codes.to_numpy()[:, None] if name in columns.ordered else matrix[:, place]
        for name, place in columns.slices.items()
    ]
    return np.hstack(parts, dtype=np.float64)


def _splits(columns: Columns) -> dict[str, slice]:
    """Each treatment's equations. An unordered one is a run of yes-or-no splits, one a dummy."""
    places, start = {}, 0
    for name, place in columns.slices.items():
        width = 1 if name in columns.ordered else place.stop - place.start
        places[name], start = slice(start, start + width), start + width
    return places


def treatment_targets(columns: Columns, matrix: np.ndarray) -> np.ndarray:
    """A row that has taken one level never meets the later splits."""
    targets = matrix.copy()
    for place in _splits(columns).values():
        targets[:, place][:, 1:][matrix[:, place].cumsum(1)[:, :-1] > 0] = np.nan
    return targets


def settle_splits(columns: Columns, drawn: np.ndarray) -> np.ndarray:
    """Drawn equations as a treatment matrix, in which only the first split that said yes counts."""
    matrix = drawn.copy()
    for place in _splits(columns).values():
        matrix[..., place][..., 1:][drawn[..., place].cumsum(-1)[..., :-1] > 0] = 0
    return matrix


def treatment_codes(columns: Columns, matrix: np.ndarray) -> np.ndarray:
    """One value a treatment: the number itself, or the position of its level."""
    parts = [matrix[..., place] for place in _splits(columns).values()]
    return np.stack([part @ np.arange(1, part.shape[-1] + 1) for part in parts], -1)


def encode(sample: Sample, device: str) -> tuple[Observed, dict[str, Scaler], Tensor]:
    """The sample as tensors, its scalers, and the order its rows were put in.

    Rows are sorted by their values, so that the fit does not depend on the order of the file.
    """
    treatments = Columns.of(sample.x)
    x = treatment_matrix(treatments, sample.x)
    given = {"x": x, "z": Columns.of(sample.z).matrix(sample.z)}
    if sample.w.shape[1]:
        given["w"] = Columns.of(sample.w).matrix(sample.w)
    outcomes = torch.tensor(sample.y.to_numpy(dtype=np.float64), device=device)
    matrices = {name: torch.as_tensor(matrix, device=device) for name, matrix in given.items()}
    order = _value_order([column for matrix in (outcomes, *matrices.values()) for column in matrix.T])
    # Each column stays one run of memory, which is how layers read it.
    matrices = {name: matrix.T.index_select(1, order).T for name, matrix in matrices.items()}
    scalers = {name: Scaler.of(matrix) for name, matrix in matrices.items()}
    weights = outcomes.new_ones(len(order)) if sample.weights is None else outcomes.new_tensor(sample.weights)
    weights, clusters = weights[order], None if sample.clusters is None else order.new_tensor(sample.clusters)
    observed = Observed(
        inputs={name: scalers[name](matrix)[:, None] for name, matrix in matrices.items()},
        treatments=outcomes.new_tensor(treatment_targets(treatments, x))[order],
        outcomes=outcomes[order],
        weights=weights * weights.sum() / (weights @ weights),
        clusters=None if clusters is None else clusters.unique(return_inverse=True)[1][order],
    )
    return observed, scalers, order


def _value_order(keys: list[Tensor]) -> Tensor:
    """The order of the rows by the first key, with ties settled by the next ones."""
    first, order = keys[0].sort(stable=True)
    if (first.diff() == 0).any():
        order = torch.arange(len(first), device=first.device)
        for key in reversed(keys[:SORT_KEYS]):
            order = order[key[order].argsort(stable=True)]
    return order
