"""Random worlds with known interventional distributions: the judge of the estimator.

`MonotoneWorld` meets DIV's assumptions, and in general not the classical ones. `ClassicalWorld` meets only
those under which 2SLS is right. A world is set by its seed, its family of functions and its `Traits`.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.random_functions import noise_law, random_function
from divcore.data.sample import Sample, make_sample
from divcore.seeds import derive_seed

TRUTH_DRAWS = 2**15
TREATMENTS = ("continuous", "binary", "whole", "zeros")
OUTCOMES = ("continuous", "bounded", "two modes", "positive", "zeros", "counts", "binary")


@dataclass(frozen=True)
class Traits:
    """What the data look like. The default is 3,000 independent rows of continuous columns."""

    rows: int = 3000
    treatment: str = "continuous"
    outcome: str = "continuous"
    cluster_size: int = 1
    copies: int = 1  # how often each row is repeated

    @classmethod
    def drawn(cls, seed: int) -> "Traits":
        rng = np.random.default_rng(derive_seed("traits", seed))
        return cls(
            rows=int(np.exp(rng.uniform(np.log(200), np.log(8000)))),
            treatment=str(rng.choice(TREATMENTS, p=[0.55, 0.25, 0.1, 0.1])),
            outcome=str(rng.choice(OUTCOMES, p=[0.2, 0.3, 0.15, 0.1, 0.08, 0.09, 0.08])),
            cluster_size=int(rng.choice([1, 5, 20], p=[0.8, 0.1, 0.1])),
            copies=int(rng.choice([1, 3, 30], p=[0.85, 0.1, 0.05])),
        )


class World:
    """X = treatment(Z, W, V, A) and Y = outcome(X, Z, W, V, E), from standard normal V, A and E."""

    def __init__(self, seed: int, family: str, traits: Traits = Traits()) -> None:
        self.seed, self.family, self.traits = seed, family, traits
        self.rng = rng = np.random.default_rng(derive_seed(type(self).__name__, family, seed))
        self.covariates = int(rng.choice([0, 3, 6]))
        self.relevance = list(0.7 * rng.uniform(0, 1, self.covariates) ** 2)
        self.dummies = rng.random(self.covariates) < 0.25
        self.binary_instrument = rng.random() < 0.4
        self.instrument_law, self.confounder_law, self.noise_law = (noise_law(rng) for _ in range(3))
        self.dependence = rng.normal(0, 0.3, self.covariates) * (rng.random() < 0.4)  # of Z on W
        self.strength = rng.uniform(0.5, 1.3)

    def treatment(self, z: np.ndarray, w: np.ndarray, v: np.ndarray, a: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def outcome(
        self, x: np.ndarray, z: np.ndarray, w: np.ndarray, v: np.ndarray, e: np.ndarray
    ) -> np.ndarray:
        raise NotImplementedError

    def sample(self, draw: int = 0) -> Sample:
        traits, rng = self.traits, np.random.default_rng(derive_seed("rows", self.seed, draw))
        rows = max(traits.rows // traits.copies, 100)
        normal, clusters = rng.standard_normal((rows, 4 + self.covariates)), None
        if traits.cluster_size > 1:
            clusters = np.arange(rows) // min(traits.cluster_size, rows // 20)
            normal = 0.8 * normal + 0.6 * rng.standard_normal(normal.shape)[clusters]
        z, w, v, a, e = self._sources(normal)
        x = self._typed(self.treatment(z, w, v, a))
        table = pd.DataFrame(np.c_[self.outcome(x, z, w, v, e), x, z, w]).add_prefix("c")
        repeated = np.repeat(np.arange(rows), traits.copies)
        table = table.iloc[repeated].reset_index(drop=True)
        columns = table["c0"], table["c1"], table["c2"], table.iloc[:, 3:]
        return make_sample(*columns, clusters=None if clusters is None else clusters[repeated])

    def intervene(self, x: np.ndarray) -> np.ndarray:
        """(points, draws) of Y under do(X = x), by quasi-Monte Carlo."""
        normal = stats.qmc.MultivariateNormalQMC(np.zeros(4 + self.covariates), seed=0).random(TRUTH_DRAWS)
        z, w, v, _, e = self._sources(normal)
        return np.array([self.outcome(np.full(TRUTH_DRAWS, point), z, w, v, e) for point in x])

    def _function(self, *relevance: float):
        """Of some inputs, and then the covariates."""
        function = random_function(self.rng, self.family, [*relevance, *self.relevance])
        return lambda *inputs: function(np.column_stack(inputs))

    def _sources(self, normal: np.ndarray) -> tuple[np.ndarray, ...]:
        own, v, a, e = normal[:, :4].T
        w = np.where(self.dummies, np.sign(normal[:, 4:] - 0.3), normal[:, 4:])
        z = self.instrument_law(own) + np.tanh(w) @ self.dependence
        return np.sign(z) if self.binary_instrument else z, w, v, a, e

    def _typed(self, latent: np.ndarray) -> np.ndarray:
        match self.traits.treatment:
            case "binary":
                return 1.0 * (latent > 0)
            case "whole":
                return latent.round()
            case "zeros":
                return np.maximum(latent + 0.5, 0)
        return latent


class MonotoneWorld(World):
    """The treatment rises in one noise. The outcome is additive in nothing."""

    def __init__(self, seed: int, family: str, traits: Traits = Traits()) -> None:
        super().__init__(seed, family, traits)
        rng = self.rng
        self.location, self.log_scale = self._function(0.7), self._function(0.7)
        self.response, self.spread = self._function(1, 0.8, rng.uniform(0, 0.4)), self._function(0.5, 0.5)
        self.bend, self.stretch = rng.uniform(0.2, 0.7), rng.uniform(0, 0.35)
        self.confounding = rng.choice([-1, 1]) * rng.uniform(0, 0.7)
        self.noise, self.heteroskedasticity = rng.uniform(0.2, 0.7), rng.uniform(0, 0.3)

    def treatment(self, z, w, v, a):
        scale = np.exp(self.stretch * np.tanh(self.log_scale(z, w)))
        return self.strength * (z + self.bend * self.location(z, w)) + scale * self.confounder_law(v)

    def outcome(self, x, z, w, v, e):
        x = 2 * x - 1 if self.traits.treatment == "binary" else x / 1.4
        scale = self.noise * np.exp(self.heteroskedasticity * np.tanh(self.spread(x, v, w)))
        latent = self.response(x, v, e, w) + self.confounding * v + scale * self.noise_law(e)
        match self.traits.outcome:
            case "bounded":
                return np.tanh(latent) + 0.3 * np.sin(x)
            case "two modes":
                return 0.5 * np.tanh(latent) + np.sign(v + 0.3 * e) * (1.5 + 0.3 * np.tanh(x))
            case "positive":
                return np.exp(0.6 * latent)
            case "zeros":
                return np.maximum(latent, 0)
            case "counts":
                return np.floor(np.exp(1 + 0.5 * latent))
            case "binary":
                return 1.0 * (latent > 0)
        return latent


CLASSICAL_KINDS = ("some units", "varying pull", "scaled errors", "binary treatment", "curved")


class ClassicalWorld(World):
    """Y = f(X) + g(W) + noise with mean zero given Z and W. The first stage varies across units.

    f is linear, so that 2SLS is right, in all kinds but "curved".
    """

    def __init__(self, seed: int, family: str, kind: str, rows: int = 3000) -> None:
        treatment = "binary" if kind == "binary treatment" else "continuous"
        super().__init__(derive_seed(kind, seed), family, Traits(rows, treatment))
        rng, self.kind = self.rng, kind
        self.slopes = rng.normal(0, 0.4, (2, self.covariates))
        self.pull, self.curve = random_function(rng, family, [1, 0.5]), random_function(rng, family, [1])
        self.cut, self.mix = rng.uniform(-0.7, 0.7), rng.choice([-1, 1]) * rng.uniform(0.4, 1)
        self.confounding, self.noise = rng.choice([-1, 1]) * rng.uniform(0.6, 2), rng.uniform(0.4, 1)
        self.own_noise, self.scaling = (
            rng.uniform(0.2, 0.8),
            rng.uniform(0.15, 0.4) * (kind == "scaled errors"),
        )

    def treatment(self, z, w, v, a):
        if self.kind == "some units":
            pull = 2.0 * (self.mix * v + np.sqrt(1 - self.mix**2) * a > self.cut)
        elif self.kind == "scaled errors":
            pull = 0.6
        else:
            pull = 2 * special.expit(2 * self.pull(np.c_[v, a]))
        errors = np.exp(self.scaling * z) * (self.confounder_law(v) + self.own_noise * a)
        return self.strength * pull * z + w @ self.slopes[0] + errors

    def outcome(self, x, z, w, v, e):
        errors = self.confounding * self.confounder_law(v) + self.noise * self.noise_law(e)
        effect = x + (self.kind == "curved") * self.curve(x[:, None] / 1.5)
        return effect + w @ self.slopes[1] + np.exp(self.scaling * z) * errors
