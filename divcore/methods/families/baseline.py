"""What the baselines share: they learn a dictionary of arrays from standardised data."""

from typing import Any

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.data.shape import Shape
from divcore.diagnostics.relevance import Relevance
from divcore.errors import FitError
from divcore.methods.base import Method, State
from divcore.numerics.design import Design, Scale, prefixed, under

ONE_OUTCOME = "it handles one outcome at a time"


def too_few_instruments(shape: Shape) -> str | None:
    """The order condition of linear IV."""
    if shape.instrument_width < (needed := shape.treatment_terms or shape.treatment_width):
        return (
            f"it needs as many instrument columns as treatment columns ({needed}), "
            f"and there are {shape.instrument_width}"
        )
    return None


def moves_every_mean(relevance: Relevance, ways: tuple[str, ...] = ("mean",)) -> bool:
    """A first-stage regression cannot use an instrument that moves only a treatment's spread or shape."""
    return bool(relevance.identified) and all(treatment.moves in ways for treatment in relevance.treatments)


class Baseline(Method):
    """A subclass writes `_learn`, and answers queries from `self.learned` and `self.scales`."""

    learned: dict[str, np.ndarray]
    scales: dict[str, Scale]

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        design, scales = Design.of(sample)
        self.scales = scales
        self.learned = self._learn(design)
        if not all(np.isfinite(array).all() for array in self.learned.values()):
            raise FitError(
                f"The fit of {self.name} is not finite. Check its settings, or try another method."
            )

    def _state(self) -> State:
        scales = {role: np.stack([scale.centre, scale.spread]) for role, scale in self.scales.items()}
        return prefixed("learned", self.learned) | prefixed("scale", scales), {}

    def _restore(self, arrays: dict[str, np.ndarray], values: dict[str, Any]) -> None:
        self.learned = under("learned", arrays)
        self.scales = {role: Scale(*rows) for role, rows in under("scale", arrays).items()}

    def _scaled_treatments(self, x: pd.DataFrame) -> np.ndarray:
        return self.scales["x"].apply(self.treatments.matrix(x))

    def _scaled_covariates(self, w: pd.DataFrame | None, points: int) -> np.ndarray:
        """(points, width): the given rows, or the population's mean, for models that are linear in W."""
        if w is not None:
            return self.scales["w"].apply(self.covariates.matrix(w))
        return np.tile(self.scales["w"].apply(self.population.mean), (points, 1))

    def _scaled_inputs(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        """(points, draws, width) treatments and covariates, with the population spread over the draws."""
        blocks = self._scaled_treatments(x)[:, None], self.scales["w"].apply(self._covariate_draws(w, draws))
        return np.concatenate([np.broadcast_to(b, (len(x), draws, b.shape[2])) for b in blocks], axis=2)
