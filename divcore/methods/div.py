"""`divcore.DIV`: the Distributional Instrumental Variable method, with one set of defaults for all data."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import effective_clusters
from divcore.data.sample import Sample
from divcore.data.shape import Shape
from divcore.diagnostics.clustering import design_effect
from divcore.div.pilot import PILOT_ROWS
from divcore.div.preparation.prepared import Adjustments, prepare
from divcore.div.progress import occasional_progress
from divcore.errors import InputError
from divcore.methods.base import Method, State
from divcore.methods.families.generator import GeneratorMethod
from divcore.numerics.threads import one_thread
from divcore.seeds import derive_seed

if TYPE_CHECKING:
    from divcore.div.model.generator import Generator, Replicate
    from divcore.div.model.moment_parts import MomentPart
    from divcore.div.training.chain import Chain

MOST_REPLICATES = 10_000
FEWEST_TESTED = 4
# Each stored name, and the attribute that it holds.
STORED = {
    "generator": "generator",
    "splits": "_splits",
    "training_rows": "_training_rows",
    "design_effects": "_design_effects",
    "covariate_design_effect": "_covariate_design_effect",
    "moment_parts": "_moment_parts",
    "refit_form": "_refit_form",
    "refits": "_refits",
}


def _pilot_seconds(shape: Shape) -> float:
    """Each column has an equation, which reads the noises before it. Levels take several values a row."""
    equations = shape.treatment_width + len(shape.outcomes)
    values = 1 if set(shape.treatments) == {"continuous"} else 3
    return 2.5 * shape.workload(min(shape.rows, PILOT_ROWS)) * equations * (1 + (equations - 2) / 5) * values


class DIV(GeneratorMethod):
    """The distribution of Y had everyone been given treatment x, despite hidden confounding.

    Holovchak, Saengkyongam, Meinshausen and Shen, arXiv:2502.07641. The fit is deterministic; `seed` sets
    the draws and the bootstrap.

    Settings: `replicates`, the number of bootstrap refits behind `standard_error` and `interval`, and
    `linear`, which makes the outcome linear in the treatments and the noises.
    """

    @dataclass(frozen=True)
    class Settings:
        replicates: int = 0
        linear: bool = False

        def __post_init__(self) -> None:
            if not 0 <= self.replicates <= MOST_REPLICATES:
                raise InputError(f"replicates must be from 0 to {MOST_REPLICATES:,}, not {self.replicates}.")

    name = "div"
    accepts_weights = accepts_fixed_effects = accepts_two_way = accepts_terms = has_intervals = True

    _design_effects: tuple[float, ...]
    _moment_parts: tuple[tuple[MomentPart, ...], ...]
    _refit_form: Generator  # the terms that all bootstrap refits share
    _refits: tuple[Replicate, ...]

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if shape.treatment_terms and settings.linear:
            return "with `linear` it cannot use a formula that transforms or interacts a treatment"
        return super().refusal(shape, settings)

    @classmethod
    def fit_seconds(cls, shape: Shape) -> float:
        """Structures are chosen on a pilot, and further rows cost a twentieth as much."""
        return _pilot_seconds(shape) * (1 + shape.rows / (20 * PILOT_ROWS))

    @classmethod
    def bootstrap_seconds(cls, shape: Shape, replicates: int) -> float:
        """A large sample's replicates run on a sketch, which takes a few passes to pick."""
        return bool(replicates) * cls.fit_seconds(shape) / 4 + replicates * _pilot_seconds(shape) / 30

    @property
    def structures(self) -> pd.DataFrame:
        """Each outcome's members: their `structure`, the `assumptions` they rest on, and their `weight`."""
        self._require_generation("structures")
        rows = [
            (self.outcomes[column], m.structure, "classical" if m.equation.offset else "monotone", m.weight)
            for column in range(len(self.outcomes))
            for m in self.generator.outcomes[self.generator.order.index(column)].members
        ]
        return pd.DataFrame(rows, columns=["outcome", "structure", "assumptions", "weight"])

    def on_prepared_rows(self, sample: Sample) -> tuple[Self, Sample]:
        """For checks: a copy that simulates the rows that the generator saw of `sample`, and those rows."""
        model, (sample, _) = copy.copy(self), prepare(sample)
        model.instruments, model._adjustments = Columns.of(sample.z), Adjustments()
        return model, sample

    @classmethod
    def shared_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return settings | {"replicates": 0}

    def fit_sample(self, sample: Sample, test_instrument: bool = True) -> Self:
        with occasional_progress():
            return super().fit_sample(sample, test_instrument)

    def fit_from(self, shared: Self, sample: Sample) -> Self:
        own = {name: getattr(self, name) for name in ("seed", "device", "settings")}
        vars(self).update(vars(shared) | own)
        if not self.identified:
            return self
        self._refit_form, self._refits = self.generator, ()
        if self.settings.replicates:
            from divcore.div.training.chain import Chain
            from divcore.div.training.encoding import encode

            with one_thread(self.uses_torch), occasional_progress():
                self._bootstrap(
                    Chain.of(encode(prepare(sample)[0], self.device).observed, self.settings.linear)
                )
        return self

    def _fit(self, sample: Sample) -> None:
        from divcore.div.selection.fitting import fit_generator
        from divcore.div.training.chain import Chain
        from divcore.div.training.encoding import encode

        self.instruments, z = Columns.of(sample.z), sample.z
        sample, self._adjustments = prepare(sample)
        self.covariates, self.population = Columns.of(sample.w), self.population.with_rows(sample)
        if sample.clusters is not None and not self.clusters:  # the levels of thin fixed effects
            self.clusters = int(sample.clusters.max()) + 1
            self.margins = replace(self.margins, effective_clusters=effective_clusters(sample))
        encoded = encode(sample, self.device)
        observed, self._scalers, self._splits = encoded.observed, encoded.scalers, encoded.splits
        chain = Chain.of(observed, self.settings.linear)
        fit, self.history = fit_generator(chain, encoded.outcome_order)
        self.generator, self._design_effects = fit.generator, fit.design_effects
        self._moment_parts = fit.moment_parts
        self._refit_form, self._refits = fit.generator, ()
        self._training_rows, self._covariate_design_effect = len(sample), 1.0
        if self.covariates.width:
            effects = self.generator.covariate_effects(observed.inputs)
            self._covariate_design_effect = observed.design_effect_of_mean(effects)
            # Even ranks then give an even spread of the covariates' effect, and so precise averages.
            members = encoded.order[effects.argsort(stable=True)].cpu().numpy()
            self.population = replace(self.population, members=members)
        inflation = max(self._covariate_design_effect, *design_effect(sample.matrix("z")[:, :8], sample))
        self.population = self.population.with_instruments(z, sample.weights, inflation)
        if self.settings.replicates:
            self._bootstrap(chain)

    def _bootstrap(self, chain: Chain) -> None:
        from divcore.div.inference.bootstrap import Bootstrap
        from divcore.div.selection.fitting import Fit

        rng = np.random.default_rng(derive_seed("bootstrap", self.seed))
        bootstrap = Bootstrap(chain, Fit(self.generator, self._design_effects, self._moment_parts), rng)
        self._refit_form, self._refits = bootstrap.form, tuple(bootstrap.replicates(self.settings.replicates))

    def _require_intervals(self) -> None:
        self._require_fit()
        if self.identified and self.settings.replicates < 2:
            raise InputError("Intervals need bootstrap refits. Fit with DIV(replicates=100).")

    def _widening(self, contrast: bool) -> float:
        return self._adjustments.widening[not contrast]

    def _error_factor(self) -> float:
        # Random weights on G clusters give a mean (G - 1) / (G + 1) of its unbiased variance.
        return math.sqrt((self.clusters + 1) / (self.clusters - 1)) if self.clusters else 1.0

    def _for_tests(self) -> Self:
        """Without the classical members, where there is one binary treatment.

        They assume a constant effect, and lay any change of spread to the instrument itself, so they would
        count toward the hypothesis whatever the data show. And unless there are defiers, a binary treatment
        is monotone in some noise (Vytlacil 2002), so the other members assume no more than a test must.
        Where there are none, the compliers can still refute an effect that is the same for every unit.
        """
        axes = [treatment.equation.axis for treatment in self.generator.treatments]
        if not self._reads_instruments() or len(axes) > 1 or not axes[0].binary:
            return self
        forms = self._refit_form.outcomes
        refits = tuple(
            refit
            for refit in self._refits
            if not any(o.members[pick].equation.offset for o, pick in zip(forms, refit.members, strict=True))
        )
        if len(refits) < FEWEST_TESTED:
            return self._moved_units()
        memory: dict[Any, Any] = self._remembered(("tests",), dict)
        return self._with(generator=self.generator.monotone(), _refits=refits, _memory=memory)

    def _replicate_count(self) -> int:
        return len(self._refits)

    def _replicates(self) -> Iterator[Method]:
        for number, refit in enumerate(self._refits):
            replicate = copy.copy(self)
            replicate.generator, replicate._replicate = self._refit_form.replicate(refit), number
            yield replicate

    def _state(self) -> State:
        from divcore.div.model.storage import Packer

        pack = Packer()
        parts = {name: pack(getattr(self, attribute), name) for name, attribute in STORED.items()}
        scalers = {name: pack(scaler, f"scalers.{name}") for name, scaler in self._scalers.items()}
        return pack.arrays, parts | {
            "scalers": scalers,
            "instruments": self.instruments.to_json(),
            **self._adjustments.to_json(),
        }

    def _restore(self, arrays: dict[str, np.ndarray], values: dict[str, Any]) -> None:
        from divcore.div.model.storage import unpack

        for name, attribute in STORED.items():
            setattr(self, attribute, unpack(values[name], arrays, self.device))
        self._scalers = {name: unpack(part, arrays, self.device) for name, part in values["scalers"].items()}
        self.instruments = Columns.from_json(values["instruments"])
        self._adjustments = Adjustments(**values.get("adjustments", {}))
