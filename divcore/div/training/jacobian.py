"""Blocks of the weighted Jacobian of F, by threshold, row and weight, and the sums that training needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from divcore.div.model.layers import Term


@dataclass(frozen=True)
class Factored:
    """Terms that are the same for all of a row's imputations: the Jacobian is `slopes` times `features`."""

    terms: list[int]
    slopes: Tensor  # (thresholds, rows)
    features: Tensor  # (weights, rows)

    def along(self, values: Tensor) -> Tensor:
        """(weights, rows): the Jacobian times `values` (thresholds, rows), summed over thresholds."""
        return (self.slopes * values).sum(0) * self.features

    def gradient(self, errors: Tensor) -> Tensor:
        return self.features @ (self.slopes * errors).sum(0)

    def curvature(self, others: Sequence["Block"]) -> Tensor:
        return self.features @ torch.cat([other.along(self.slopes) for other in others]).T

    def diagonal(self) -> Tensor:
        return self.features.square() @ self.slopes.square().sum(0)

    def factors(self) -> tuple[Tensor, Tensor]:
        """Two matrices with a row for each weight, whose product is the block's curvature with itself."""
        return self.features, self.along(self.slopes)


@dataclass(frozen=True)
class Dense:
    """Warps, and terms that vary over imputations. The methods are those of `Factored`."""

    terms: list[int]
    jacobian: Tensor  # (rows, thresholds, weights)

    def along(self, values: Tensor) -> Tensor:
        # As a weighted sum of rows this makes no copy of the Jacobian, which is thrice as fast if it is wide.
        bags = torch.arange(values.numel(), device=values.device).view(values.T.shape)
        return embedding_bag(bags, self._flat().T, per_sample_weights=values.T.contiguous(), mode="sum").T

    def gradient(self, errors: Tensor) -> Tensor:
        return self._flat() @ errors.T.flatten()

    def curvature(self, others: Sequence["Block"]) -> Tensor:
        parts = [
            self._flat() @ other._flat().T if isinstance(other, Dense) else other.curvature([self]).T
            for other in others
        ]
        return torch.cat(parts, 1)

    def diagonal(self) -> Tensor:
        return self._flat().square().sum(1)

    def factors(self) -> tuple[Tensor, Tensor]:
        return self._flat(), self._flat()

    def _flat(self) -> Tensor:
        return self.jacobian.flatten(0, 1).T


Block = Factored | Dense


def own_curvatures(block: Block, terms: Sequence[Term]) -> list[Tensor]:
    """The curvature of each of the block's terms with itself; only the diagonal for a pool."""
    own = [terms[index] for index in block.terms]
    left, right = (factor.split([term.size for term in own]) for factor in block.factors())
    return [
        torch.linalg.vecdot(a, b) if term.pool else a @ b.T
        for term, a, b in zip(own, left, right, strict=True)
    ]


def term_order(blocks: Sequence[Block], terms: Sequence[Term]) -> list[int]:
    """Where each weight, taken term by term, stands among the blocks' weights."""
    starts, total = {}, 0
    for index in (index for block in blocks for index in block.terms):
        starts[index], total = total, total + terms[index].size
    return [starts[index] + offset for index, term in enumerate(terms) for offset in range(term.size)]
