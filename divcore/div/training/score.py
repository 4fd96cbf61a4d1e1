"""The energy score of one equation, with its gradient and Gauss-Newton curvature.

For one column the energy score E|Y - Y'| - E|Y' - Y''| / 2 is the CRPS: the integral over t of
(F(t) - 1{Y <= t})^2, where F is the generator's distribution function. F has a closed form, so no draws
are needed. Each row measures distance along its own increasing transform of Y, the log odds of the
current F, held fixed within a step. It depends on the row's inputs alone, so the score stays proper; it
gives quiet rows their due weight, and bounds the pull of an extreme one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import torch
from torch import Tensor
from torch.special import ndtr

from divcore.div.model.axis import Axis
from divcore.div.model.equation import Conditional, Equation
from divcore.div.model.layers import ROW_HEADS, Head, Term
from divcore.div.training.jacobian import Block, Dense, Factored, term_order
from divcore.div.training.rows import Rows

THRESHOLDS = 8
BLOCK_WEIGHTS = 256  # keeps the features of many candidates within a cache

DISPERSION: dict[Head, float] = {
    "location": 1,
    "rank_shift": 1,
    "scale": 0.4,
    "skew": 0.4,
    "link": 0.35,
    "noise": 0.25,
}
"""Variance of the gradient over the curvature. It is 1 for a likelihood; for this score it is about
2 / (j (j + 1)) along the j-th moment, rounded up here."""


@dataclass(frozen=True)
class Quadrature:
    """The nodes of each row's integral, all (thresholds, rows)."""

    thresholds: Tensor
    weights: Tensor
    below: Tensor

    def loss(self, probabilities: Tensor) -> Tensor:
        return (self.weights * (probabilities - self.below).square()).sum()


def _thresholds(law: Conditional, rows: Rows) -> Tensor:
    axis = law.equation.axis
    if axis.discrete and len(axis.atoms) <= THRESHOLDS + 1:
        return axis.upper[:-1, None].expand(-1, len(rows))
    strata = torch.arange(THRESHOLDS, device=rows.phase.device)[:, None]
    # Normal scores of staggered ranks, widened a little. erfinv takes half the time of ndtri.
    noise = (
        1.3 * math.sqrt(2) * ((strata + 0.01 + 0.98 * rows.phase) * (2 / THRESHOLDS) - 1).erfinv()[..., None]
    )
    latent = law.latent(law.from_noise(noise))
    if rows.mass.shape[1] > 1:
        medians = law.latent(law.from_noise(0 * noise[0]))
        centre = (medians * rows.mass).sum(-1, keepdim=True)
        variance = ((medians - centre).square() * rows.mass).sum(-1, keepdim=True)
        offsets = (latent * rows.mass).sum(-1, keepdim=True) - centre
        latent = centre + noise.sign() * (offsets.square() + variance * noise.square()).sqrt()
    return axis.snap(law.equation.link.inverse(latent[..., 0]))


def distribution(equation: Equation, rows: Rows, thresholds: Tensor) -> Tensor:
    """F at each row's thresholds, (thresholds, rows)."""
    return (ndtr(equation.given(rows.activations()).noise(thresholds[..., None])) * rows.mass).sum(-1)


def loss(equation: Equation, rows: Rows, nodes: Quadrature) -> Tensor:
    return nodes.loss(distribution(equation, rows, nodes.thresholds))


class Linearisation:
    """The score of a chunk of rows as a least-squares problem in small changes of the weights."""

    def __init__(self, equation: Equation, rows: Rows, nodes: Quadrature | None = None) -> None:
        self.equation, self.activations = equation, rows.activations()
        law = self.law = equation.given(self.activations)
        thresholds = _thresholds(law, rows) if nodes is None else nodes.thresholds
        self._positions = thresholds[..., None]
        self._standardised = law.standardise(self._positions)
        self._residual = law.bend(self._standardised)
        noise = law.to_noise(self._residual)
        probabilities = (ndtr(noise) * rows.mass).sum(-1)
        self.nodes = nodes or _quadrature(thresholds, probabilities, rows, equation.axis)
        self.gaps = probabilities - self.nodes.below
        self.loss = self.nodes.loss(probabilities)
        root = (2 * self.nodes.weights).sqrt()
        self.errors = root * self.gaps
        self._by_noise = (
            torch.exp(-0.5 * noise.square()) * rows.mass * root[..., None] / math.sqrt(2 * math.pi)
        )
        self._by_residual = self._by_noise * equation.shape.slope(self._residual)
        self._by_standardised = self._by_residual * law.bend_slope(self._standardised)

    def plain_score(self) -> Tensor:
        """Roughly the untransformed score, summed over rows. Unlike `loss`, it compares across steps."""
        thresholds = self.nodes.thresholds
        widths = torch.gradient(thresholds, dim=0)[0] if len(thresholds) > 1 else 1.0
        return (widths * self.gaps.square()).sum()

    def row_gradients(self) -> Tensor:
        """(weights, rows): each row's part of the gradient."""
        blocks = list(self.blocks(self.equation.terms))
        return torch.cat([block.along(self.errors) for block in blocks])[
            term_order(blocks, self.equation.terms)
        ]

    def slopes(self, head: Head) -> Tensor:
        """Weighted dF / d(head), (thresholds, rows, imputations)."""
        if head == "location":
            return -self._by_standardised / self.law.scale
        if head == "rank_shift":
            return -self._by_noise
        if head == "scale":
            return -self._by_standardised * self._standardised
        most = self.equation.most_skew
        saturation = most if self.law.skew is None else most - self.law.skew.square() / most
        return self._by_residual * ((1 + self._standardised.square()).sqrt() - 1) * saturation

    def blocks(self, terms: Sequence[Term]) -> Iterator[Block]:
        """Terms grouped by head and by whether they vary over imputations, which most do not."""
        groups: dict[tuple[Head, int], list[int]] = {}
        for index, term in enumerate(terms):
            if term.spline:
                slopes = self.slopes(term.head)
                for run, (factor, features) in enumerate(self.activations.factored(term.spline)):
                    yield Factored([] if run else [index], (slopes * factor).sum(-1), features)
                continue
            sources = term.sources if term.head in ROW_HEADS else ()
            imputations = max((self.activations.inputs[name].shape[1] for name in sources), default=1)
            groups.setdefault((term.head, imputations), []).append(index)
        for (head, imputations), group in groups.items():
            ends = accumulate(terms[index].size for index in group)
            for _, batch in groupby(zip(group, ends, strict=True), lambda pair: pair[1] // BLOCK_WEIGHTS):
                yield self._block(head, imputations, [index for index, _ in batch], terms)

    def _block(self, head: Head, imputations: int, group: list[int], terms: Sequence[Term]) -> Block:
        activations = self.activations if head in ROW_HEADS else self.equation.segments(head)
        features = torch.cat([activations.features(terms[index]) for index in group])
        if head == "link":
            at, weights = self._positions, -self.slopes("location").sum(-1, keepdim=True)
            return Dense(group, self.equation.link.sensitivity(features[:, 0].T, *_by_row(at, weights)))
        if head == "noise":
            at, weights = self._residual.expand_as(self._by_noise), self._by_noise
            return Dense(group, self.equation.shape.sensitivity(features[:, 0].T, *_by_row(at, weights)))
        if imputations == 1:
            return Factored(group, self.slopes(head).sum(-1), features[..., 0])
        return Dense(group, self.slopes(head).transpose(0, 1) @ features.permute(1, 2, 0))


def _by_row(*tensors: Tensor) -> list[Tensor]:
    return [tensor.transpose(0, 1).contiguous() for tensor in tensors]


def _quadrature(thresholds: Tensor, probabilities: Tensor, rows: Rows, axis: Axis) -> Quadrature:
    ends = torch.ones_like(probabilities[:1])
    padded = torch.cat([0 * ends, probabilities, ends])
    spans = (padded[2:] - padded[:-2]).clamp(min=0) / 2
    # This bounds the pull of an outlier. The events of a rare column are none.
    least_variance = min(2e-3, axis.unusual / 100)
    weights = rows.weights * spans / (probabilities * (1 - probabilities)).clamp(min=least_variance)
    return Quadrature(thresholds, weights, (rows.upper <= thresholds).to(thresholds.dtype))
