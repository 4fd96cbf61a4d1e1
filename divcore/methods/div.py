"""`divcore.DIV`: the Distributional Instrumental Variable method, with one set of defaults for all data."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import effective_clusters
from divcore.data.sample import Sample
from divcore.data.shape import Shape
from divcore.div.preparation.prepared import Adjustments, on_fitted_scale, prepare, with_latent_draws
from divcore.div.progress import occasional_progress
from divcore.errors import InputError
from divcore.methods.base import Method, State
from divcore.numerics.threads import one_thread
from divcore.queries import arguments, functionals
from divcore.queries.populations import resampled
from divcore.seeds import derive_seed

if TYPE_CHECKING:
    from torch import Tensor

    from divcore.div.model.generator import Generator, Replicate
    from divcore.div.model.moment_parts import MomentPart
    from divcore.div.model.scaler import Scaler
    from divcore.div.model.splits import Splits
    from divcore.div.training.chain import Chain

MOST_REPLICATES = 10_000
# Quasi-random draws tell more than rows do, though hardly more about a rare event.
ROWS_A_DRAW = 11
MOST_DRAWS = 2**20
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


class DIV(Method):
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
    distributional = seeded = uses_torch = accepts_weights = has_intervals = True
    accepts_fixed_effects = accepts_two_way = accepts_terms = True

    generator: Generator
    instruments: Columns
    _scalers: dict[str, Scaler]
    _splits: Splits
    _training_rows: int
    _design_effects: tuple[float, ...]
    _moment_parts: tuple[tuple[MomentPart, ...], ...]
    _covariate_design_effect: float
    _refit_form: Generator  # the terms that all bootstrap refits share
    _refits: tuple[Replicate, ...]
    _adjustments: Adjustments = Adjustments()
    _replicate: int | None = None  # its number, in a copy that stands for one

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if shape.treatment_terms and settings.linear:
            return "with `linear` it cannot use a formula that transforms or interacts a treatment"
        return super().refusal(shape, settings)

    @property
    def structures(self) -> pd.DataFrame:
        """Each outcome's members: their `structure`, the `assumptions` they rest on, and their `weight`."""
        self._require_generator()
        rows = [
            (self.outcomes[column], m.structure, "classical" if m.equation.offset else "monotone", m.weight)
            for column in range(len(self.outcomes))
            for m in self.generator.outcomes[self.generator.order.index(column)].members
        ]
        return pd.DataFrame(rows, columns=["outcome", "structure", "assumptions", "weight"])

    def generate(self, z: Any, w: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """One observational (X, Y) for each row of `z` and `w`, with a last axis only for several columns.

        Equal rows get independent draws. A categorical treatment is given as its level's name.
        """
        x, y = (part[:, 0] for part in self._observational(z, w, 1, by_position=True))
        if self.treatments.levels:
            positions, x = x.astype(int), x.astype(object)
            for place, name in enumerate(self.treatments.names):
                if name in self.treatments.levels:
                    x[:, place] = np.array(self.treatments.levels[name], dtype=object)[positions[:, place]]
        return x[:, 0] if x.shape[1] == 1 else x, y[:, 0] if y.shape[1] == 1 else y

    def simulate(self, z: Any, w: Any = None, draws: int = 1000) -> tuple[np.ndarray, np.ndarray]:
        """Draws of (X, Y) as they would be observed at each row of `z` and `w`, each (rows, draws, columns).

        A categorical treatment is given as the position of its level.
        """
        return self._observational(z, w, draws, by_position=False)

    def _require_generator(self) -> None:
        self._require_fit()
        if not self.identified:
            raise InputError("The instrument shows no effect on the treatment, so no generator was fitted.")

    def _observational(self, z: Any, w: Any, draws: int, by_position: bool) -> tuple[np.ndarray, np.ndarray]:
        """A row's noise is set by its values, or else by its position."""
        self._require_generator()
        (z,), w = arguments.points(self.instruments, self.covariates, [z], w)
        z = z.reset_index(drop=True)

        def draw(z: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
            keys = z.index.to_numpy(np.float64)[:, None] if by_position else None
            inputs, ranks = self._inputs(
                "z", self._adjustments.instruments(self.instruments.matrix(z)), w, draws, keys=keys
            )
            x, values = self._splits.settle(self.generator.draw_treatments(inputs, ranks))
            y = self.generator.draw_outcomes(inputs | {"x": self._scalers["x"](x)}, ranks)
            return np.concatenate([values.cpu().numpy(), y.cpu().numpy()], -1)

        with one_thread(self.uses_torch):
            both = self._independently(draw, z, w, arguments.draws(draws, len(z)))
        return both[..., : -len(self.outcomes)], both[..., -len(self.outcomes) :]

    @property
    def observable(self) -> bool:
        """Whether `generate` and `simulate` can make rows from instruments and covariates alone."""
        return self._adjustments.observable

    def on_prepared_rows(self, sample: Sample) -> tuple[Self, Sample]:
        """For checks: a copy that simulates the rows that the generator saw of `sample`, and those rows."""
        model, (sample, _) = copy.copy(self), prepare(sample)
        model.instruments, model._adjustments = Columns.of(sample.z), Adjustments()
        return model, sample

    def bootstrap(self, query: str, *args: Any, **kwargs: Any) -> np.ndarray:
        return self._adjustments.widened(query, super().bootstrap(query, *args, **kwargs))

    def standard_error(self, query: str, *args: Any, **kwargs: Any) -> np.ndarray:
        error = super().standard_error(query, *args, **kwargs)
        # Random weights on G clusters give a mean (G - 1) / (G + 1) of its unbiased variance.
        return error * math.sqrt((self.clusters + 1) / (self.clusters - 1)) if self.clusters else error

    def interval(
        self, query: str, *args: Any, level: float = 0.95, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        self._require_fit()
        if self.identified and self.settings.replicates < 2:
            raise InputError("Intervals need bootstrap refits. Fit with DIV(replicates=100).")
        return super().interval(query, *args, level=level, **kwargs)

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

        self.instruments = Columns.of(sample.z)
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
        if self.settings.replicates:
            self._bootstrap(chain)

    def _bootstrap(self, chain: Chain) -> None:
        from divcore.div.inference.bootstrap import Bootstrap
        from divcore.div.selection.fitting import Fit

        rng = np.random.default_rng(derive_seed("bootstrap", self.seed))
        bootstrap = Bootstrap(chain, Fit(self.generator, self._design_effects, self._moment_parts), rng)
        self._refit_form, self._refits = bootstrap.form, tuple(bootstrap.replicates(self.settings.replicates))

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        return self._independently(self._outcomes, x, w, draws)

    def _independently(
        self, draw: functionals.Draw, points: pd.DataFrame, w: pd.DataFrame | None, draws: int
    ) -> np.ndarray:
        """Without `w` each draw takes its own row of covariates, so that fewer points fit in memory."""
        width = self.covariates.width if w is None or self.covariates.latent else 1
        return functionals.over_draws(draw, points, w, draws, values_a_draw=max(1, width // 4))

    def _over_draws(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        draw, draws = partial(self._outcomes, shared=True), self._draw_count(w is None)
        if w is not None:
            width = self.covariates.width // 4 * bool(self.covariates.latent)
            return functionals.over_draws(draw, x, w, draws, reduce, values_a_draw=max(1, width))
        _, first, inverse = np.unique(
            self.treatments.matrix(x), return_index=True, return_inverse=True, axis=0
        )
        return functionals.over_draws(draw, x.iloc[first], None, draws, reduce)[inverse.ravel()]

    def _draw_count(self, averaged: bool) -> int:
        """Enough to keep their error below the sampling error. Replicates share theirs, and need fewer."""
        averaged = averaged and self.covariates.width > 0
        boost = (
            8 if any(outcome.members[0].equation.axis.lopsided for outcome in self.generator.outcomes) else 1
        )
        for_rows = 2 ** round(math.log2(min(boost * self._training_rows / ROWS_A_DRAW, MOST_DRAWS)))
        draws = max(2**14 if averaged else 2**12, for_rows)
        if self._replicate is not None:
            return min(draws // 4, boost * 2**12)
        # A treatment with few levels can afford many more.
        few = set(self.treatments.names) <= {*self.treatments.levels, *self.treatments.pairs}
        return max(draws, 2**17) if averaged and few and self.covariates.width <= 100 else draws

    def _outcomes(
        self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int, shared: bool = False
    ) -> np.ndarray:
        from divcore.div.model.splits import treatment_matrix

        inputs, ranks = self._inputs(
            "x", treatment_matrix(self.treatments, on_fitted_scale(self.treatments, x)), w, draws, shared
        )
        return self.generator.draw_outcomes(inputs, ranks).cpu().numpy()

    def _inputs(
        self,
        name: str,
        points: np.ndarray,
        w: pd.DataFrame | None,
        draws: int,
        shared: bool = False,
        keys: np.ndarray | None = None,
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The generator's inputs and the ranks of its noises. One more rank picks a row of covariates."""
        from divcore.div.model import noise

        given = None if w is None else self.covariates.matrix(w)
        dimensions = self.generator.noises + (
            self.covariates.width > 0 and (given is None or np.isnan(given).any())
        )
        if shared:
            ranks = noise.shared_ranks(dimensions, draws, self.seed)
        else:
            if keys is None:
                keys = points if given is None else np.hstack([points, np.nan_to_num(given)])
            ranks = noise.own_ranks(dimensions, draws, self.seed, keys)
        inputs = {name: self._scalers[name](points[:, None])}
        if dimensions > self.generator.noises:
            drawn = self.population.encoded(self._covariate_ranks(ranks[..., -1].numpy()))
            inputs["w"] = self._scalers["w"](with_latent_draws(given, drawn))
        elif given is not None and self.covariates.width:
            inputs["w"] = self._scalers["w"](given[:, None])
        return inputs, ranks[..., : self.generator.noises].to(self.device)

    def _covariate_ranks(self, ranks: np.ndarray) -> np.ndarray:
        """The covariate rows are a sample too, so each replicate averages over another resample of them."""
        if self._replicate is None:
            return ranks
        rng = np.random.default_rng(derive_seed("covariates", self.seed, self._replicate))
        return resampled(ranks, len(self.population) / self._covariate_design_effect, rng)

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
