"""Baselines whose answer is one network for the interventional mean."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from divcore.data.shape import Shape
from divcore.methods.families.baseline import ONE_OUTCOME, Baseline
from divcore.queries import functionals

AVERAGED_ROWS = 2000


class MeanNetwork(Baseline):
    """`_learn` returns the layers of a network that maps (X, W) to the mean, all standardised."""

    seeded = True
    uses_torch = True
    activation: ClassVar[str]

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        return ONE_OUTCOME if len(shape.outcomes) > 1 else super().refusal(shape, settings)

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        rows = min(len(self.population), AVERAGED_ROWS) if w is None else 1
        return functionals.over_draws(self._means_by_row, x, w, rows, functionals.mean)

    def _means_by_row(self, x: pd.DataFrame, w: pd.DataFrame | None, rows: int) -> np.ndarray:
        from divcore.numerics.networks import predict, tensor

        network = [tensor(self.learned[str(part)], self.device) for part in range(len(self.learned))]
        inputs = tensor(self._scaled_inputs(x, w, rows), self.device).flatten(end_dim=1)
        means = predict(network, inputs, self.activation).cpu().numpy()
        return self.scales["y"].undo(means.reshape(len(x), rows, 1))
