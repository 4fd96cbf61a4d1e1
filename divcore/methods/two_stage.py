"""Two-stage least squares."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.data.shape import Shape
from divcore.diagnostics import linear_iv
from divcore.diagnostics.adjustment import Projection, row_weights
from divcore.diagnostics.relevance import Relevance
from divcore.errors import FitError
from divcore.methods.base import State
from divcore.methods.families.baseline import moves_every_mean, too_few_instruments
from divcore.methods.families.linear import LinearRegression
from divcore.numerics.design import Design


class TwoStageLeastSquares(LinearRegression):
    """Regresses Y on W and on the part of X that Z and W predict linearly.

    If the instrument does not clearly move the treatment's mean, `identified` is false and queries warn. They
    still answer, since readers expect the number, and `weak_instrument_sets` says how little it means.
    """

    name = "2sls"
    fits_unidentified = True
    _sets: list[Any] | None = None

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        return too_few_instruments(shape) or super().refusal(shape, settings)

    @property
    def answers(self) -> bool:
        return self.identified or self._sets is not None

    @property
    def weak_instrument_sets(self) -> pd.DataFrame:
        """The 95% Anderson-Rubin set for each slope, with one row for each of its pieces."""
        self._require_fit()
        return pd.DataFrame(self._sets, columns=linear_iv.SET_COLUMNS).astype(
            {"lower": float, "upper": float}
        )

    def _is_identified(self, relevance: Relevance) -> bool:
        return moves_every_mean(relevance)

    def _instrumented(self, design: Design, sample: Sample) -> list[np.ndarray]:
        first_stage = Projection(np.hstack([design.w, design.z]), row_weights(sample))
        return [design.x - first_stage.residuals(design.x)]

    def _fit(self, sample: Sample) -> None:
        self._sets = None
        # A first stage of exactly zero leaves no number to show.
        with contextlib.suppress(*([] if self.identified else [FitError])):
            super()._fit(sample)
            # As text, because JSON has no infinity.
            self._sets = [
                list(map(str, row)) for row in linear_iv.weak_instrument_sets(linear_iv.Partialled.of(sample))
            ]

    def _state(self) -> State:
        arrays, values = super()._state()
        return arrays, values | {"sets": self._sets}

    def _restore(self, arrays: dict[str, np.ndarray], values: dict[str, Any]) -> None:
        super()._restore(arrays, values)
        self._sets = values.get("sets")

    def _unidentified_message(self) -> str:
        if not self.answers:
            return super()._unidentified_message()
        return (
            f"The instrument does not clearly move the treatment's mean, so {self.name.upper()} and its "
            "interval cannot be trusted. Go by `weak_instrument_sets`."
        )
