"""Between the user's columns and the generator's tensors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.div.model.scaler import Scaler
from divcore.div.model.splits import Splits, treatment_matrix
from divcore.div.training.chain import Observed

SORT_KEYS = 8
DISTINCTIVE_VALUES = 20


@dataclass(frozen=True)
class Encoded:
    observed: Observed
    scalers: dict[str, Scaler]
    splits: Splits
    order: Tensor  # the sample's row numbers, in the order of the observed rows
    outcome_order: tuple[int, ...]


def encode(sample: Sample, device: str) -> Encoded:
    """Rows and columns are sorted by their values, so that their order in the file changes nothing."""
    treatments = Columns.of(sample.x)
    given = {"y": sample.y.to_numpy(dtype=np.float64), "x": treatment_matrix(treatments, sample.x)}
    given |= {
        name: Columns.of(part).matrix(part)
        for name, part in (("z", sample.z), ("w", sample.w))
        if part.shape[1]
    }
    places = {name: _column_order(matrix, np.c_[given["y"], given["x"]]) for name, matrix in given.items()}
    places["x"] = tuple(range(given["x"].shape[1]))
    keys = [given[name][:, place] for name in given for place in places[name]]
    order = _value_order([torch.tensor(key, device=device) for key in keys[:SORT_KEYS]])
    rows = order.cpu().numpy()
    # Each column stays one run of memory, which is how layers read it.
    matrices = {
        name: torch.as_tensor(given.pop(name).T[np.ix_(np.array(places[name]), rows)], device=device).T
        for name in places
    }
    clusters = _copies(matrices) if sample.clusters is None else order.new_tensor(sample.clusters)[order]
    outcomes, x = matrices.pop("y"), matrices["x"].clone()
    scalers = {name: Scaler.of(matrix, places[name]) for name, matrix in matrices.items()}
    inputs = {name: matrices[name].sub_(s.centres).div_(s.scales)[:, None] for name, s in scalers.items()}
    splits = Splits.of(treatments, x, inputs)
    weights = outcomes.new_tensor(np.ones(len(sample)) if sample.weights is None else sample.weights)[order]
    weights *= weights.sum() / (weights @ weights)
    observed = Observed(inputs, splits.targets(x), outcomes, weights, clusters, splits.runs)
    return Encoded(observed, scalers, splits, order, places["y"])


def _column_order(matrix: np.ndarray, targets: np.ndarray) -> tuple[int, ...]:
    """Those that correlate most with the outcomes and treatments come first, whatever their units."""
    if matrix.shape[1] == 1:
        return (0,)
    targets = (targets - targets.mean(0)) / targets.std(0)
    keys = []
    for column in matrix.T:
        standard = (column - column.mean()) / (column.std() or 1.0)
        # Skewness parts columns that only correlate with each other.
        keys.append(np.abs(standard @ targets).sum() + 1e-3 * abs(standard**2 @ standard))
    return tuple(np.argsort(-np.round(np.array(keys) / len(matrix), 10), kind="stable").tolist())


def _copies(matrices: dict[str, Tensor]) -> Tensor | None:
    """Clusters of the sorted rows that are copies: equal throughout, in a value that no other row has.

    Rows of a few discrete columns are equal by chance, and stay independent.
    """
    columns = [column for matrix in matrices.values() for column in matrix.T]
    changes = torch.zeros_like(columns[0], dtype=torch.bool)
    for column in columns:
        changes[1:] |= column.diff() != 0
        if changes.sum() > 0.9 * len(changes):
            return None
    groups = changes.cumsum(0)
    sizes, copied = groups.unique(return_counts=True)[1][groups], torch.zeros_like(changes)
    for column in columns:
        _, codes, counts = column.unique(return_inverse=True, return_counts=True)
        if len(counts) >= DISTINCTIVE_VALUES:
            copied |= counts[codes] == sizes
    # An atom that happens to fix the other columns holds far more rows than a copied value does.
    copied &= (sizes > 1) & (sizes <= len(sizes) / 10)
    return (
        (changes | ~copied).cumsum(0).unique(return_inverse=True)[1]
        if copied.sum() > 0.15 * len(sizes)
        else None
    )


def _value_order(keys: list[Tensor]) -> Tensor:
    """The order of the rows by the first key, with ties settled by the next ones."""
    first, order = keys[0].sort(stable=True)
    if (first.diff() == 0).any():
        order = torch.arange(len(first), device=first.device)
        for key in reversed(keys[:SORT_KEYS]):
            order = order[key[order].argsort(stable=True)]
    return order
