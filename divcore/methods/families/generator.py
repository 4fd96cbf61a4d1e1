"""Draws from a fitted generator: under an intervention, as rows are observed, and for given units."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from divcore.div.preparation.prepared import Adjustments, on_fitted_scale, with_latent_draws
from divcore.div.preparation.scales import on_own_scale
from divcore.errors import InputError
from divcore.methods.base import Method
from divcore.numerics.threads import one_thread
from divcore.queries import arguments, functionals
from divcore.queries.populations import resampled
from divcore.queries.units import Units
from divcore.seeds import derive_seed

if TYPE_CHECKING:
    from torch import Tensor

    from divcore.div.model.generator import Generator
    from divcore.div.model.scaler import Scaler
    from divcore.div.model.splits import Splits

# Quasi-random draws tell more than rows do, though hardly more about a rare event.
ROWS_A_DRAW = 11
MOST_DRAWS = 2**20


class GeneratorMethod(Method):
    """A subclass fits the attributes below."""

    distributional = generates = seeded = uses_torch = True

    generator: Generator
    _scalers: dict[str, Scaler]
    _splits: Splits
    _training_rows: int
    _covariate_design_effect: float
    _adjustments: Adjustments = Adjustments()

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

    def _observational(self, z: Any, w: Any, draws: int, by_position: bool) -> tuple[np.ndarray, np.ndarray]:
        """A row's noise is set by its values, or else by its position."""
        self._require_generation("generate")
        if self.selection:
            raise InputError(
                "`generate` and `simulate` make rows for everyone. Call them on the whole model."
            )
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

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        return self._independently(self._outcomes, x, w, draws)

    def _independently(
        self, draw: functionals.Draw, points: pd.DataFrame, w: pd.DataFrame | None, draws: int
    ) -> np.ndarray:
        """Without `w` each draw takes its own row of covariates, so that fewer points fit in memory."""
        width = self.covariates.width if w is None or self.covariates.latent else 1
        return functionals.over_draws(draw, points, w, draws, values_a_draw=max(1, width // 4))

    def _over_draws(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        draw, draws = (
            partial(self._outcomes, shared=True),
            self._draw_count(w is None and self.covariates.width > 0),
        )
        if w is not None:
            width = self.covariates.width // 4 * bool(self.covariates.latent)
            return functionals.over_draws(draw, x, w, draws, reduce, values_a_draw=max(1, width))
        _, first, inverse = np.unique(
            self.treatments.matrix(x), return_index=True, return_inverse=True, axis=0
        )
        # The points share their draws, and the generator bounds its own memory, so many go at once.
        return functionals.over_draws(draw, x.iloc[first], None, draws, reduce, 1 / 8)[inverse.ravel()]

    def _draw_count(self, averaged: bool) -> int:
        """Enough to keep their error below the sampling error. Replicates share theirs, and need fewer."""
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

    def _unit_count(self) -> int:
        count = self._draw_count(averaged=True)
        return min(count, max(2**15, self._draw_count(averaged=False)))

    def _even_ranks(self, count: int) -> np.ndarray:
        from divcore.div.model import noise

        return noise.shared_ranks(self.generator.noises + 1, count, self.seed)[0].numpy()

    def _treatment_noises(self) -> int:
        return len(self.generator.treatments)

    def _noise_of(self, treatment: str) -> int:
        place = self.treatments.names.index(treatment)
        index = sum(max(len(order) - 1, 1) for order in self._splits.orders[:place])
        ends = np.zeros((2, len(self.treatments.names)))
        ends[:, place] = -np.inf, np.inf
        low, high = on_own_scale(self.treatments, self.margins, ends)[:, place]
        if self.generator.treatments[index].flip or low > high:
            raise InputError(
                f"In this fit {treatment!r} does not rise with its noise at every instrument value, so no "
                "rank takes more of it. Use `treated` or `compliers`."
            )
        return index

    def _reads_instruments(self) -> bool:
        return any(
            member.equation.offset for outcome in self.generator.outcomes for member in outcome.members
        )

    def _treatments_of(self, units: Units, z: pd.DataFrame) -> np.ndarray:
        _, values = self._splits.settle(self.generator.draw_treatments(*self._unit_inputs(units, z)))
        return on_own_scale(self.treatments, self.margins, values[0].cpu().numpy())

    def _outcomes_of(self, units: Units, x: np.ndarray) -> np.ndarray:
        from divcore.div.model.splits import treatment_matrix

        columns, flat = self.treatments, x.reshape(-1, x.shape[-1])
        frame = pd.DataFrame(flat, columns=list(columns.names))
        for name, levels in columns.levels.items():
            frame[name] = pd.Categorical.from_codes(frame[name].to_numpy(int), pd.Index(levels))
        try:
            matrix = treatment_matrix(columns, on_fitted_scale(columns, frame))
        except InputError as error:
            raise InputError("The shift takes some units to where the formula is not defined.") from error
        # A classical member's noise varies with the instrument, and a unit keeps its own.
        inputs, ranks = self._unit_inputs(units, units.instruments(self.instruments))
        inputs["x"] = self._scalers["x"](matrix.reshape(*x.shape[:2], -1))
        return self.generator.draw_outcomes(inputs, ranks).expand(len(x), -1, -1).cpu().numpy()

    def _unit_inputs(self, units: Units, z: pd.DataFrame | None) -> tuple[dict[str, Tensor], Tensor]:
        import torch

        inputs = {}
        if self.covariates.width:
            inputs["w"] = self._scalers["w"](self.covariates.matrix(units.covariates)[None])
        if z is not None:
            inputs["z"] = self._scalers["z"](self._adjustments.indexed(self.instruments.matrix(z))[None])
        return inputs, torch.as_tensor(units.ranks[None], device=self.device)
