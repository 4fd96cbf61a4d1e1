"""Two-stage residual inclusion, which the linear and the spline control function share."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.shape import Shape
from divcore.diagnostics.relevance import Relevance
from divcore.errors import NotIdentifiedWarning
from divcore.methods.base import State
from divcore.methods.families.baseline import Baseline, moves_every_mean, too_few_instruments
from divcore.numerics.design import Design, least_squares, with_intercept
from divcore.numerics.splines import spline_basis, spline_knots


class ControlFunction(Baseline):
    """Regresses X on s(Z) and W, then Y on s(X), W and the first stage's residual V.

    It assumes additive errors in both stages. Predictions average the residual's term over the training rows.

    If the instrument leaves the treatment's mean alone, `first_stage_identified` is false and queries warn.
    They still answer, so that a study can score how badly the method then fails.
    """

    first_stage_identified = True

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        return too_few_instruments(shape) or super().refusal(shape, settings)

    def _degrees(self) -> tuple[int, int]:
        """Degrees of freedom of the splines in Z and X, and of those in V. One is a straight line."""
        raise NotImplementedError

    def _is_identified(self, relevance: Relevance) -> bool:
        ways = ("mean",) if self._degrees()[0] == 1 else ("mean", "location")
        self.first_stage_identified = moves_every_mean(relevance, ways)
        return super()._is_identified(relevance)

    def _state(self) -> State:
        return super()._state()[0], {"first_stage_identified": self.first_stage_identified}

    def _restore(self, arrays: dict[str, np.ndarray], values: dict[str, Any]) -> None:
        super()._restore(arrays, values)
        self.first_stage_identified = values["first_stage_identified"]

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        degrees, residual_degrees = self._degrees()
        first = with_intercept(spline_basis(design.z, spline_knots(design.z, degrees)), design.w)
        residuals = design.x - first @ least_squares(first, design.x, design.weights)
        controls = spline_basis(residuals, spline_knots(residuals, residual_degrees))
        controls -= np.average(controls, axis=0, weights=design.weights)
        knots = spline_knots(design.x, degrees)
        second = with_intercept(spline_basis(design.x, knots), design.w)
        coefficients = least_squares(np.hstack([second, controls]), design.y, design.weights)
        return {"knots": knots, "coefficients": coefficients[: second.shape[1]]}

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        if not self.first_stage_identified:
            message = "The instrument does not move the treatment's mean, so this method is not identified."
            warnings.warn(message, NotIdentifiedWarning, stacklevel=2)
        basis = spline_basis(self._scaled_treatments(x), self.learned["knots"])
        regressors = with_intercept(basis, self._scaled_covariates(w, len(x)))
        return self.scales["y"].undo(regressors @ self.learned["coefficients"])
