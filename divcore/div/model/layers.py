"""Hidden layers, and the terms that a network is a sum of."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import torch
from torch import Tensor

from divcore.div.model.splines import TensorSpline

Inputs = dict[str, Tensor]
"""Standardised inputs by name, each (rows, imputations, columns); either leading axis may be 1."""

Head = Literal["location", "scale", "skew", "rank_shift", "link", "noise"]
Activation = Literal["linear", "squashed", "square", "log", "erf", "step", "absolute", "level"]

KnownSplines = dict[TensorSpline, list[tuple[Tensor, Tensor]]]
MOST_KNOWN_SPLINES = 6

ROW_HEADS: tuple[Head, ...] = ("location", "scale", "skew", "rank_shift")


def squash(values: Tensor) -> Tensor:
    """Nearly the identity within two standard deviations, so that long tails need few units."""
    return values * (1 + values.square() / 9).sqrt().rsqrt()


@lru_cache(maxsize=2048)
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Made once: each copy to a GPU makes the host wait for it."""
    return torch.tensor(values, dtype=torch.float64, device=device)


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

    def __call__(self, activations: "Activations") -> Tensor:
        """(units, rows, imputations). Units come first, so that each is one run of memory."""
        if self.activation in ("linear", "squashed"):
            values = activations.inputs[self.source].movedim(-1, 0)
            if len(self.columns) == 1:
                values = values.narrow(0, self.columns[0], 1)
            elif len(self.columns) < len(values):
                values = values[list(self.columns)]
            return squash(values.contiguous()) if self.activation == "squashed" else values.contiguous()
        smooth = self.activation in ("square", "erf")
        values = activations[Layer(self.source, self.columns, "squashed" if smooth else "linear")]
        centres = constant(self.centres, values.device).view(-1, *[1] * (values.ndim - 1))
        match self.activation:
            case "square":
                return values.square()
            case "erf":
                return (values - centres).mul_(0.5**0.5 / self.width).erf_()
            case "log":
                return (values - centres).clamp_(min=self.width).log_()
            case "step":
                return (values - centres).sign_()
            case "absolute":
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
    spline: TensorSpline | None = None  # stands in place of the layers

    @property
    def size(self) -> int:
        size = len(self.spline.degrees) if self.spline else 1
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
        return self.spline.sources if self.spline else {layer.source for layer in self.layers}

    def unit(self, index: int) -> "Term":
        indices = divmod(index, self.layers[1].size) if len(self.layers) == 2 else (index,)
        units = tuple(layer.unit(i) for layer, i in zip(self.layers, indices, strict=True))
        return replace(self, layers=units, pool=False)


class Activations:
    """Layers evaluated on one set of inputs, each at most once."""

    def __init__(self, inputs: Inputs, splines: KnownSplines | None = None) -> None:
        """Training rows pass `splines`, which keeps the latest splines' features from step to step."""
        self.inputs, self._splines = inputs, splines
        self._known: dict[Layer, Tensor] = {}

    def __getitem__(self, layer: Layer) -> Tensor:
        if layer not in self._known:
            self._known[layer] = layer(self)
        return self._known[layer]

    def factored(self, spline: TensorSpline) -> list[tuple[Tensor, Tensor]]:
        known = {} if self._splines is None else self._splines
        if spline not in known:
            if len(known) >= MOST_KNOWN_SPLINES:
                del known[next(iter(known))]
            known[spline] = spline.factored(self.inputs)
        return known[spline]

    def features(self, term: Term) -> Tensor:
        """(weights, rows, imputations)."""
        if term.spline:
            runs = self.factored(term.spline)
            return torch.cat([features[..., None] * factor for factor, features in runs])
        if not term.layers:
            first = next(iter(self.inputs.values()))
            return first.new_ones(1, len(first), 1)
        if len(term.layers) == 1:
            return self[term.layers[0]]
        return (self[term.layers[0]][:, None] * self[term.layers[1]]).flatten(0, 1)

    def output(self, term: Term, weights: Tensor) -> Tensor:
        """(rows, imputations). Rows and draws meet only in the last product, which keeps queries cheap."""
        if term.spline and self._splines is None:
            return term.spline.output(self.inputs, weights)
        if term.spline:
            factors, features = zip(*self.factored(term.spline), strict=True)
            parts = weights.split([len(run) for run in features])
            return (torch.stack([*map(torch.matmul, parts, features)])[..., None] * torch.stack(factors)).sum(
                0
            )
        if not term.layers:
            return weights.view(1, 1)
        first = self[term.layers[0]]
        if len(term.layers) == 1:
            return (weights @ first.flatten(1)).view(first.shape[1:])
        mixed = (weights.view(len(first), -1).T @ first.flatten(1)).view(-1, *first.shape[1:])
        second = self[term.layers[1]]
        return mixed[0] * second[0] if len(second) == 1 else torch.einsum("q...,q...->...", mixed, second)
