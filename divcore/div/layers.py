"""Hidden layers, and the terms that a network is a sum of."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

Inputs = dict[str, Tensor]
"""Standardised inputs by name, each (rows, particles, columns); either leading axis may be 1."""

Head = Literal["location", "scale", "skew", "tilt", "link", "noise"]
Activation = Literal["linear", "square", "log", "sigmoid", "step", "hinge", "level"]

ROW_HEADS: tuple[Head, ...] = ("location", "scale", "skew", "tilt")


def squash(values: Tensor) -> Tensor:
    """Nearly the identity within two standard deviations, so that long tails need few units."""
    return values * (1 + values.square() / 9).sqrt().rsqrt()


@dataclass(frozen=True)
class Layer:
    """Hidden units that read `columns` of one input: one unit a column, or one a centre."""

    source: str
    columns: tuple[int, ...]
    activation: Activation = "linear"
    centres: tuple[float, ...] = ()
    width: float = 1.0

    @property
    def size(self) -> int:
        return len(self.centres or self.columns)

    def unit(self, index: int) -> "Layer":
        if self.centres:
            return replace(self, centres=(self.centres[index],))
        return replace(self, columns=(self.columns[index],))

    def __call__(self, inputs: Inputs) -> Tensor:
        values = inputs[self.source]
        if len(self.columns) < values.shape[-1]:
            values = values[..., list(self.columns)]
        if self.activation == "linear":
            return values
        if self.activation == "square":
            return squash(values).square()
        centres = values.new_tensor(self.centres)
        match self.activation:
            case "sigmoid":
                return (squash(values) - centres).mul_(0.5**0.5 / self.width).erf_()
            case "log":
                return (values - centres).clamp_(min=self.width).log_()
            case "step":
                return (values - centres).sign_()
            case "hinge":
                return (values - centres).abs_()
            case "level":
                return ((values - centres).abs_() < self.width).to(values.dtype)


@dataclass(frozen=True)
class Term:
    """Every product of one unit from each of up to two layers, with a weight each, added to one head."""

    head: Head
    layers: tuple[Layer, ...] = ()
    penalty: float = 0.01  # ridge on the weights
    tuned: bool = False  # whether the data choose the penalty
    cost: float = 0.0  # log evidence that the term must bring to stay; 0 keeps it regardless
    pool: bool = False  # a candidate of which only the best single unit is taken

    @property
    def size(self) -> int:
        size = 1
        for layer in self.layers:
            size *= layer.size
        return size

    @property
    def key(self) -> tuple[Head, tuple[Layer, ...]]:
        return self.head, self.layers

    @property
    def subject(self) -> tuple[object, ...]:
        """Terms with one subject are different ways to say the same thing."""
        return self.head, *((layer.source, layer.columns) for layer in self.layers)

    @property
    def sources(self) -> set[str]:
        return {layer.source for layer in self.layers}

    def unit(self, index: int) -> "Term":
        indices = divmod(index, self.layers[1].size) if len(self.layers) == 2 else (index,)
        units = tuple(layer.unit(i) for layer, i in zip(self.layers, indices, strict=True))
        return replace(self, layers=units, pool=False)


class Activations:
    """Layers evaluated on one set of inputs, each at most once."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._known: dict[Layer, Tensor] = {}

    def __getitem__(self, layer: Layer) -> Tensor:
        if layer not in self._known:
            self._known[layer] = layer(self.inputs)
        return self._known[layer]

    def features(self, term: Term) -> Tensor:
        """(rows, particles, weights)."""
        if not term.layers:
            first = next(iter(self.inputs.values()))
            return first.new_ones(len(first), 1, 1)
        if len(term.layers) == 1:
            return self[term.layers[0]]
        return (self[term.layers[0]][..., None] * self[term.layers[1]][..., None, :]).flatten(2)

    def output(self, term: Term, weights: Tensor) -> Tensor:
        """(rows, particles). Rows and draws meet only in the last product, which keeps queries cheap."""
        if not term.layers:
            return weights.view(1, 1)
        first = self[term.layers[0]]
        if len(term.layers) == 1:
            return first @ weights
        return torch.einsum("nkq,nkq->nk", first @ weights.view(first.shape[-1], -1), self[term.layers[1]])
