"""Layers whose units are placed by the data."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from divcore.div.model.layers import Layer, squash
from divcore.div.model.warp import Grid
from divcore.div.training.rows import Rows

REACH = 6.0  # of smooth units, so that one stray value cannot call for thousands of them


def whole(rows: Rows, source: str) -> Layer:
    """Every column of an input, as it is."""
    return Layer(source, tuple(range(rows.inputs[source].shape[-1])))


def segments(indices: Sequence[int]) -> Layer:
    """One unit for each of these segments of a warp."""
    return Layer("segments", (Grid.INDEX,), "level", tuple(map(float, indices)), 0.5)


def erf_units(source: str, column: int, low: float, high: float, width: float) -> Layer:
    count = math.ceil((high - low) / (1.25 * width)) + 1
    return Layer(source, (column,), "erf", tuple(np.linspace(low, high, max(count, 3)).tolist()), width)


class Column:
    """The layers that can read one input column."""

    def __init__(self, source: str, column: int, ordered: np.ndarray) -> None:
        self.source, self.column, self.values = source, column, ordered
        self.levels = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
        self.low, self.high = np.quantile(squash(torch.from_numpy(ordered)).numpy(), [0.0005, 0.9995]).clip(
            -REACH, REACH
        )
        self.linear = Layer(source, (column,))
        self.square = Layer(source, (column,), "square")
        self.curved = len(self.levels) > 2

    def smooth(self, width: float) -> Layer:
        return erf_units(self.source, self.column, self.low - width / 2, self.high + width / 2, width)

    def cuts(self, activation: str, count: int) -> Layer:
        """Units midway between neighbouring observed values, at evenly spaced quantiles."""
        quantiles = np.quantile(self.values, np.linspace(0.01, 0.99, count), method="nearest")
        index = np.unique(np.searchsorted(self.levels, quantiles).clip(max=len(self.levels) - 2))
        centres = (self.levels[index] + self.levels[index + 1]) / 2
        if activation == "absolute":
            return Layer(self.source, (self.column,), "absolute", tuple(self.levels[index].tolist()))
        return Layer(self.source, (self.column,), "step", tuple(centres.tolist()))

    def logs(self) -> Layer:
        gaps = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)
        return Layer(self.source, (self.column,), "log", tuple(float(self.levels[0] - g) for g in gaps), 1e-3)

    def each_level(self) -> Layer:
        reach = float(np.diff(self.levels).min()) / 2
        return Layer(self.source, (self.column,), "level", tuple(self.levels.tolist()), reach)


def columns(rows: Rows, source: str | None) -> list[Column]:
    """Those of an input; none if the rows lack it."""
    if source is None or source not in rows.inputs:
        return []
    by_column = rows.inputs[source].flatten(0, 1).T.cpu().numpy()
    return [Column(source, column, np.sort(values)) for column, values in enumerate(by_column)]
