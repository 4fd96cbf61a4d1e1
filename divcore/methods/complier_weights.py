"""The compliers' two distributions, with no model of the outcome."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.data.shape import Shape
from divcore.diagnostics.adjustment import Projection, flexible_terms, row_weights, standardised
from divcore.diagnostics.relevance import Relevance
from divcore.errors import InputError
from divcore.methods.base import Method, State
from divcore.methods.families.baseline import moves_every_mean
from divcore.numerics.design import with_intercept
from divcore.queries import functionals
from divcore.seeds import derive_seed

DRAWS = 4096
# Rows whose instrument is all but certain are left out (Crump, Hotz, Imbens and Mitnik 2009).
TRIMMED = 0.01
MOST_TRIMMED = 0.1
_MOST_VALUES = 20_000
_MOST_CURVES = 25
_LEAST_CHI_SQUARE = 7


class ComplierWeights(Method):
    """F_x(y) = E[k 1{X = x, Y <= y}] / E[k 1{X = x}], with k = Z / p(W) - (1 - Z) / (1 - p(W)).

    Every answer is about the compliers. Without covariates these are the distributions of Imbens and Rubin
    (1997), and the mean effect is Wald's. With them the weights are those of Abadie (2003) and of Frölich and
    Melly (2013), and p(W) = P(Z = 1 | W) is a series logit. Each F is made increasing by sorting its values.
    A replicate reweights the rows or clusters, and moves p by one Newton step.
    """

    @dataclass(frozen=True)
    class Settings:
        replicates: int = 100

        def __post_init__(self) -> None:
            if not 0 <= self.replicates <= 1000:
                raise InputError(f"replicates must be from 0 to 1,000, not {self.replicates}.")

    name = "model_free"
    distributional = seeded = accepts_weights = has_intervals = True
    query_draws = DRAWS

    # By replicate, after the fit itself: (arms, draws, outcomes), (arms, outcomes) and the compliers' share.
    _quantiles: np.ndarray
    _means: np.ndarray
    _shares: np.ndarray

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if (tuple(shape.treatments), tuple(shape.instruments)) != (("binary",), ("binary",)):
            return "it needs one binary treatment and one binary instrument"
        return super().refusal(shape, settings)

    def compliers(self, z1: Any, z0: Any) -> Self:
        """This model, which answers for nobody else."""
        self._require_fit()
        if self.identified and self.instruments.frame(z1).equals(self.instruments.frame(z0)):
            raise InputError("z1 equals z0, which moves nobody. Give the instrument's two values.")
        return self

    def share(self) -> np.ndarray:
        self._require_fit()
        return np.asarray(self._shares[self._replicate or 0] if self.identified else np.nan)

    def among(self, conditions: Any) -> Self:
        raise InputError("This estimate has no model of the covariates. Fit it to the group's rows.")

    def at(self, values: Any) -> Self:
        return self.among(values)

    def _frames(self, xs: list[Any], w: Any) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
        if w is not None:
            self.among(w)
        return super()._frames(xs, w)

    def _is_identified(self, relevance: Relevance) -> bool:
        return moves_every_mean(relevance)

    def _fit(self, sample: Sample) -> None:
        self.instruments = Columns.of(sample.z)
        x, z = (1.0 * (column > column.min()) for column in (sample.matrix(role)[:, 0] for role in "xz"))
        weights, terms = row_weights(sample), _terms(sample, z)
        odds, inverse = _logit(terms, z, weights)
        kept = np.abs(expit(odds) - 0.5) <= 0.5 - TRIMMED
        if (lost := np.average(~kept, weights=weights)) > MOST_TRIMMED:
            raise InputError(
                f"The covariates all but fix the instrument in {lost:.0%} of the rows, so the compliers' "
                "distributions need a model."
            )
        outcomes = [_coded(sample.y[name].to_numpy(dtype=float)) for name in sample.y]
        y, arms, gaps = sample.y.to_numpy(dtype=float), np.array([x - 1, x]), z - expit(odds)
        units = np.arange(len(x)) if sample.clusters is None else sample.clusters
        rng, found = np.random.default_rng(derive_seed(self.name, self.seed)), []
        for number in range(1 + self.settings.replicates):
            own = weights * rng.exponential(size=units.max() + 1)[units] if number else weights
            chance = expit(odds + terms @ (inverse @ ((own * gaps) @ terms))).clip(1e-3, 1 - 1e-3)
            sides = own * kept / np.where(z, chance, chance - 1)
            # Each side of the instrument stands for everyone, so its weights are scaled to add up to one.
            signed = arms * sides / np.where(z, sides @ z, -sides @ (1 - z))
            shares = signed.sum(axis=1, keepdims=True)
            signed /= shares
            quantiles = [[_quantiles(*coded, arm) for coded in outcomes] for arm in signed]
            found.append((np.transpose(quantiles, (0, 2, 1)), signed @ y, abs(shares[1, 0])))
        self._quantiles, self._means, self._shares = map(np.array, zip(*found, strict=True))

    def _arms(self, x: pd.DataFrame) -> np.ndarray:
        (name,) = self.treatments.names
        return (x[name] == self.margins.levels[name][1]).to_numpy(int)

    def _mean(self, x: pd.DataFrame, w: pd.DataFrame | None) -> np.ndarray:
        return self._means[self._replicate or 0, self._arms(x)]

    def _over_draws(self, x: pd.DataFrame, w: pd.DataFrame | None, reduce: functionals.Reduce) -> np.ndarray:
        return reduce(self._quantiles[self._replicate or 0])[self._arms(x)]

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        places = [(functionals.even_levels(draws, 2 * self.seed + arm) * DRAWS).astype(int) for arm in (0, 1)]
        return np.array([self._quantiles[0, arm, places[arm]] for arm in self._arms(x)])

    def _replicates(self) -> Iterator[Method]:
        return (self._with(_replicate=number) for number in range(1, len(self._means)))

    def _error_factor(self) -> float:
        return ((self.clusters + 1) / (self.clusters - 1)) ** 0.5 if self.clusters else 1.0

    def _state(self) -> State:
        arrays = {"quantiles": self._quantiles, "means": self._means, "shares": self._shares}
        return arrays, {"instruments": self.instruments.to_json()}

    def _restore(self, arrays: dict[str, np.ndarray], values: dict[str, Any]) -> None:
        self._quantiles, self._means, self._shares = (arrays[key] for key in ("quantiles", "means", "shares"))
        self.instruments = Columns.from_json(values["instruments"])


def _terms(sample: Sample, z: np.ndarray) -> np.ndarray:
    """The covariates, and those curves and products of them that clearly explain more of the instrument."""
    w = standardised(sample.matrix("w"))
    if not w.size:
        return with_intercept(w)
    linear, target = Projection.of(sample), z[:, None]
    curves = standardised(flexible_terms(w, target, linear)[:, w.shape[1] :])
    left = linear.residuals(np.hstack([curves, target])) * np.sqrt(linear.weights)[:, None]
    gram, chosen = left.T @ left / len(left), list[int]()
    while curves.size and len(chosen) < _MOST_CURVES:
        spread = np.where(gram.diagonal() > 1e-6, gram.diagonal(), np.inf)
        explained = gram[:-1, -1] ** 2 / spread[:-1] / spread[-1]
        if explained.max() * len(left) < _LEAST_CHI_SQUARE:
            break
        chosen.append(best := int(explained.argmax()))
        gram = gram - np.outer(gram[best], gram[best]) / gram[best, best]
    return with_intercept(w, curves[:, chosen])


def _logit(terms: np.ndarray, z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log odds and the inverse curvature, by Newton's method with halved steps."""

    def loss(odds: np.ndarray) -> float:
        return weights @ (np.logaddexp(0, odds) - z * odds)

    odds = np.zeros(len(z))
    for _ in range(50):
        chance, before = expit(odds), loss(odds)
        inverse = np.linalg.pinv(terms.T * (weights * chance * (1 - chance)) @ terms, 1e-10, hermitian=True)
        step = terms @ (inverse @ ((weights * (z - chance)) @ terms))
        while loss(odds + step) > before + 1e-9:
            step /= 2
        odds += step
        if before - loss(odds) < 1e-8:
            break
    return odds, inverse


def _coded(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted values and each row's place among them. Very many are thinned, and rows rounded up to those."""
    values = np.unique(y)
    values = values[::-1][:: math.ceil(len(values) / _MOST_VALUES)][::-1]
    return values, values.searchsorted(y)


def _quantiles(values: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    cdf = np.sort(np.bincount(codes, weights, len(values)).cumsum())
    return values[cdf.searchsorted((np.arange(DRAWS) + 0.5) / DRAWS).clip(max=len(values) - 1)]
