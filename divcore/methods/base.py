"""The interface that every estimator shares: settings, fitting and saving.

A subclass declares its `Settings` and capabilities, and fills in the hooks here and in `divcore.queries`:
`answers` has those for means and draws, `uncertainty` for replicates and `generation` for populations.
"""

from __future__ import annotations

import copy
import dataclasses
import importlib
import math
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from divcore import model_file
from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.sample import Sample, make_sample
from divcore.data.shape import Shape
from divcore.data.terms import formula_sample
from divcore.diagnostics.relevance import Relevance, instrument_relevance
from divcore.diagnostics.support import with_support
from divcore.errors import FitError, InputError
from divcore.numerics.threads import one_thread
from divcore.queries import arguments
from divcore.queries.populations import Population
from divcore.queries.selection import Selection
from divcore.queries.uncertainty import UncertainAnswers

State = tuple[dict[str, np.ndarray], dict[str, Any]]
# Imported by name, so that the report stays out of a fit's code digest and editing it refits nothing.
PRESENTATION = "divcore.report.model"


class Method(UncertainAnswers):
    """An estimator of the law of Y under do(X = x). Its queries are those of `divcore.queries`."""

    @dataclasses.dataclass(frozen=True)
    class Settings:
        pass

    name: ClassVar[str] = ""
    seeded: ClassVar[bool] = False
    uses_instrument: ClassVar[bool] = True
    accepts_weights: ClassVar[bool] = False
    accepts_fixed_effects: ClassVar[bool] = False
    accepts_two_way: ClassVar[bool] = False
    accepts_terms: ClassVar[bool] = False  # a formula's transformations and interactions of a treatment
    has_intervals: ClassVar[bool] = False
    fits_unidentified: ClassVar[bool] = False
    # What a cluster's jobs reserve: one core's seconds for 10,000 rows, and memory beyond that of the data.
    seconds: ClassVar[float | None] = None
    bytes_a_row: ClassVar[int] = 0

    settings: Any

    def __init__(self, seed: int = 0, device: str = "cpu", **settings: Any) -> None:
        self.seed = arguments.seed(seed)
        self.device = arguments.device(device)
        self.settings = arguments.settings(self.Settings, settings, type(self).__name__)
        self.history: list[float] = []
        self._fitted = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as scikit-learn's `clone` asks for them."""
        return {"seed": self.seed, "device": self.device, **vars(self.settings)}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments. Any fit is dropped, since other ones made it."""
        if params:
            self.__dict__ = vars(type(self)(**self.get_params() | params))
        return self

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        """Why this method cannot handle data of this shape, or None. Overrides call this one too."""
        if shape.weighted and not cls.accepts_weights:
            return "it cannot use sampling weights"
        if shape.fixed_effects and not cls.accepts_fixed_effects:
            return "it cannot absorb fixed effects"
        if shape.two_way and cls.has_intervals and not cls.accepts_two_way:
            return "its intervals cannot allow for two-way clusters"
        if shape.treatment_terms and not cls.accepts_terms:
            return "it cannot use a formula that transforms or interacts a treatment"
        return None

    @classmethod
    def fit_seconds(cls, shape: Shape) -> float:
        """Roughly, without replicates."""
        seconds = cls.seconds or (4.0 if cls.seeded else 0.2)
        return seconds * max(1.0, shape.workload()) * (1 + (shape.treatment_width - 1) / 5)

    @classmethod
    def bootstrap_seconds(cls, shape: Shape, replicates: int) -> float:
        return replicates * cls.fit_seconds(shape) / 50

    def fit(
        self,
        y: Any,
        x: Any,
        z: Any,
        w: Any = None,
        weights: Any = None,
        clusters: Any = None,
        fixed_effects: Any = None,
        frequencies: Any = None,
    ) -> Self:
        """Fit to outcomes `y`, treatments `x`, instruments `z` and covariates `w`."""
        return self.fit_sample(make_sample(y, x, z, w, weights, clusters, fixed_effects, frequencies))

    def fit_formula(
        self,
        formula: str,
        data: Any,
        *,
        weights: Any = None,
        clusters: Any = None,
        fixed_effects: Any = None,
        frequencies: Any = None,
    ) -> Self:
        """Fit "y ~ covariates | fixed effects | x ~ z". The other arguments name columns of `data`."""
        extras = {"weights": weights, "clusters": clusters, "fixed_effects": fixed_effects}
        return self.fit_sample(formula_sample(formula, data, **extras, frequencies=frequencies))

    def fit_sample(self, sample: Sample, test_instrument: bool = True) -> Self:
        """Fit to data that have already been checked.

        `test_instrument=False` is for studies of prediction alone: effects may then be meaningless.
        """
        if reason := self.refusal(sample.shape, self.settings):
            raise InputError(f"{type(self).__name__} cannot be fitted: {reason}. Choose another method.")
        arguments.require_device(self.device if self.uses_torch else "cpu")
        self._fitted, self.history, self.selection, self._memory = False, [], Selection(), None
        self.treatments, self.covariates = Columns.of(sample.x), Columns.of(sample.w)
        self.outcomes = list(sample.y.columns)
        self.margins = Margins.of(sample)
        self.clusters = 0 if sample.clusters is None else int(sample.clusters.max()) + 1
        self.population = Population.of(sample)
        with one_thread(self.uses_torch):
            tested = test_instrument and self.uses_instrument
            self.identified = not tested or self._is_identified(instrument_relevance(sample))
            if self.identified and tested:
                self.margins = with_support(self.margins, sample)
            if self.identified or self.fits_unidentified:
                self._fit(sample)
            if not self.identified:
                self._warn_not_identified()
        if not all(map(math.isfinite, self.history)):
            raise FitError(f"The loss of {type(self).__name__} is not finite. Try a lower learning rate.")
        self._fitted = True
        return self

    @classmethod
    def shared_settings(cls, settings: dict[str, Any]) -> dict[str, Any] | None:
        """The settings of a fit that every seed can start from with `fit_from`, if there is such a fit."""
        return None

    def fit_from(self, shared: Self, sample: Sample) -> Self:
        """What `fit_sample` gives, where `shared` is a fit of this sample with the `shared_settings`."""
        return self.fit_sample(sample)

    def summary(self, **questions: Any) -> pd.DataFrame:
        """Effects with their intervals, as a table."""
        self._require_fit()
        return importlib.import_module(PRESENTATION).summarise(self, **questions)

    def plot(self, kind: str = "effects", **questions: Any) -> Any:
        """A matplotlib figure of the "effects", "curves" or "distributions"."""
        self._require_fit()
        return importlib.import_module(PRESENTATION).plot(self, kind, **questions)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. It holds the covariates, and for DIV the instruments, of its rows."""
        self._require_fit()
        saved = copy.copy(self)
        saved.population = self.population.alone()
        model_file.write(Path(path), saved, self._state() if self.answers else ({}, {}))

    @classmethod
    def load(cls, path: str | Path, device: str = "cpu") -> Self:
        """Read a file that `save` wrote."""
        with model_file.refusing_damage(Path(path)):
            model, state = model_file.read(Path(path), cls, device)
            model.covariates.describe(model.population.rows)
            if model.identified or any(state):
                model._restore(*state)
        model._fitted = True
        return model

    def _is_identified(self, relevance: Relevance) -> bool:
        return bool(relevance.identified)

    def _fit(self, sample: Sample) -> None:
        raise NotImplementedError

    def _state(self) -> State:
        """Arrays and JSON values from which `_restore` rebuilds what `_fit` learned."""
        raise NotImplementedError

    def _restore(self, arrays: dict[str, np.ndarray], values: dict[str, Any]) -> None:
        raise NotImplementedError
