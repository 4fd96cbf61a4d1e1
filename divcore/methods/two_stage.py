"""Two-stage least squares."""

from typing import Any

from divcore.data.shape import Shape
from divcore.diagnostics.relevance import Relevance
from divcore.methods.baseline import moves_every_mean, too_few_instruments
from divcore.methods.linear import LinearRegression


class TwoStageLeastSquares(LinearRegression):
    """Regresses Y on W and on the part of X that Z and W predict linearly."""

    name = "2sls"

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        return too_few_instruments(shape) or super().refusal(shape, settings)

    def _is_identified(self, relevance: Relevance) -> bool:
        return moves_every_mean(relevance)
