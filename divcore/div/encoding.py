"""Between the user's columns and the generator's tensors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.div.axis import centre_and_scale
from divcore.div.fitting import Observed

SORT_KEYS = 8


@dataclass(frozen=True)
class Scaler:
    centres: Tensor
    scales: Tensor

    @classmethod
    def of(cls, matrix: np.ndarray, device: str) -> "Scaler":
        pairs = np.array([_centre_and_scale(column) for column in matrix.T]).reshape(-1, 2)
        return cls(*(torch.tensor(part, device=device) for part in pairs.T))

    def __call__(self, matrix: np.ndarray) -> Tensor:
        return (self.centres.new_tensor(matrix) - self.centres) / self.scales


def _centre_and_scale(column: np.ndarray) -> tuple[float, float]:
    low, high = column.min(), column.max()
    # Scaled by its standard deviation, a rare level would look like an outlier.
    if ((column == low) | (column == high)).all():
        return float(column.mean()), float(high - low) / 2 or 1.0
    return centre_and_scale(column)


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


def encode(sample: Sample, device: str) -> tuple[Observed, dict[str, Scaler], np.ndarray]:
    """The sample as tensors, its scalers, and the order its rows were put in.

    Rows are sorted by their values, so that the fit does not depend on the order of the file.
    """
    treatments, outcomes = Columns.of(sample.x), sample.y.to_numpy(dtype=np.float64)
    matrices = {"x": treatment_matrix(treatments, sample.x), "z": Columns.of(sample.z).matrix(sample.z)}
    if sample.w.shape[1]:
        matrices["w"] = Columns.of(sample.w).matrix(sample.w)
    keys = [column for matrix in (outcomes, *matrices.values()) for column in matrix.T]
    order = np.lexsort(keys[:SORT_KEYS][::-1])
    matrices = {name: matrix[order] for name, matrix in matrices.items()}
    scalers = {name: Scaler.of(matrix, device) for name, matrix in matrices.items()}
    weights = np.ones(len(order)) if sample.weights is None else sample.weights[order]
    codes = None if sample.clusters is None else np.unique(sample.clusters[order], return_inverse=True)[1]
    observed = Observed(
        inputs={name: scalers[name](matrix)[:, None] for name, matrix in matrices.items()},
        treatments=torch.tensor(treatment_targets(treatments, matrices["x"]), device=device),
        outcomes=torch.tensor(outcomes[order], device=device),
        weights=torch.tensor(weights * weights.sum() / (weights @ weights), device=device),
        clusters=None if codes is None else torch.tensor(codes, device=device),
    )
    return observed, scalers, order
