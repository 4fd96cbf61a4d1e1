"""What the bounds and the checks share: adjustment for covariates, and groups of the instrument."""

from functools import cached_property

import numpy as np
import pandas as pd

from divcore.data.absorption import Absorber
from divcore.data.columns import Columns
from divcore.data.extremes import tamed
from divcore.data.margins import effective_count, quantiles
from divcore.data.sample import Sample
from divcore.data.values import as_numbers
from divcore.diagnostics.adjustment import Projection, cluster_sums, flexible_terms, row_weights, standardised
from divcore.diagnostics.wald import Wald

# An instrument with at most this many values keeps them. Any other is cut into groups.
FEW_VALUES = 12
_MOST_GROUPS = 6
_ROWS_A_GROUP = 200
_MOST_CURVES = 25
_LEAST_CHI_SQUARE = 7
_FOLDS = 10


class NotApplicable(Exception):
    """Why a check is left out, in a sentence for the report."""


class _Absorbing(Projection):
    """Takes the sample's fixed effects out of the terms and of every target."""

    def __init__(self, terms: np.ndarray, weights: np.ndarray, absorber: Absorber) -> None:
        super().__init__(absorber.within(terms), weights)
        self.rank += absorber.spent
        self._absorber = absorber

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        return super().residuals(self._absorber.within(targets))


class Design:
    """A sample as matrices. `x` is its first treatment, with levels as their positions."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.weights = sample, row_weights(sample)
        self.x = as_numbers(sample.x.iloc[:, 0]).astype(np.float64)
        self.z, self.w = (standardised(Columns.of(part).matrix(part)) for part in (sample.z, sample.w))

    def projection(self, terms: np.ndarray) -> Projection:
        """On the terms and any fixed effects."""
        absorber = self.sample.absorber
        return _Absorbing(terms, self.weights, absorber) if absorber else Projection(terms, self.weights)

    def wald(self, instruments: np.ndarray, given: Projection) -> Wald:
        first, second = self.sample.clusters, self.sample.second_clusters
        return Wald.of(standardised(instruments), given, first, second=second).shared_out()

    def sums(self, scores: np.ndarray) -> np.ndarray:
        """Scores added up over independent units, so that their cross product is a covariance.

        Two ways of clustering are stacked, which adds their covariances and so errs on the wide side.
        """
        ways = self.sample.clusterings
        return np.concatenate([cluster_sums(scores, way) for way in ways]) if ways else scores

    def units(self, shares: np.ndarray) -> float:
        """How many independent rows or clusters these shares amount to."""
        return effective_count(cluster_sums(shares, self.sample.clusters))

    def curves(self, columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The splines and products of `columns` that explain more of some target, chosen one at a time."""
        if not columns.size:
            return columns
        linear, root = self.projection(columns), np.sqrt(self.weights)[:, None]
        terms = standardised(flexible_terms(columns, targets, linear)[:, columns.shape[1] :])
        left = linear.residuals(np.column_stack([terms, standardised(targets)])) * root
        gram, count = left.T @ left / len(left), terms.shape[1]
        chosen: list[int] = []
        while count and len(chosen) < _MOST_CURVES:
            spread = np.where(gram.diagonal() > 1e-6, gram.diagonal(), np.inf)
            shares = (gram[:count, count:] ** 2 / spread[count:]).max(axis=1) / spread[:count]
            if shares.max() * (len(left) - linear.rank - len(chosen)) < _LEAST_CHI_SQUARE:
                break
            chosen.append(best := int(shares.argmax()))
            gram = gram - np.outer(gram[best], gram[best]) / gram[best, best]
        return terms[:, chosen]

    def given_covariates(self, targets: np.ndarray) -> Projection:
        """On the covariates, and on those curves of them that explain the targets."""
        return self.projection(np.column_stack([self.w, self.curves(self.w, targets)]))

    @cached_property
    def values(self) -> np.ndarray | None:
        """Which of the instrument's values each row has, if these are few."""
        codes = np.zeros(len(self.x), dtype=np.int64)
        for _, column in self.sample.z.items():
            own, distinct = pd.factorize(as_numbers(column), sort=True)
            codes = pd.factorize(codes * len(distinct) + own, sort=True)[0]
            if codes.max() >= FEW_VALUES:
                return None
        return codes

    @cached_property
    def groups(self) -> np.ndarray:
        """Rows numbered by instrument, from the group with the least treatment to that with the most."""
        if self.values is not None:
            dummies = 1.0 * (self.values[:, None] == np.arange(1, self.values.max() + 1))
            left = self.given_covariates(dummies).residuals(dummies)
            weighted = left * self.weights[:, None]
            pulls = np.linalg.lstsq(weighted.T @ left, weighted.T @ self.x)[0]
            return np.argsort(np.argsort([0, *pulls], kind="stable"))[self.values]
        count = int(np.clip(len(self.x) // _ROWS_A_GROUP, 2, _MOST_GROUPS))
        # Rounding keeps equal values tied, whatever noise the projection left in their last digits.
        pull = np.round(standardised(self._pull()), 9)
        cuts = quantiles(pull, np.arange(1, count) / count, self.weights)
        return pd.factorize(np.searchsorted(cuts, pull), sort=True)[0]

    def _pull(self) -> np.ndarray:
        """The instrument's part of the first stage."""
        given = self.given_covariates(self.z)
        x = given.residuals(tamed(self.x[:, None]))
        instruments = np.column_stack([self.z, self.curves(self.z, x)])
        root = np.sqrt(self.weights)[:, None]
        basis = self.wald(instruments, given).basis
        scores = basis * x * root
        if self.z.shape[1] == 1:
            return basis @ scores.sum(axis=0) / root[:, 0]
        # With many instruments a row's own treatment would choose its group, so slopes come from other folds.
        units = np.arange(len(x)) if self.sample.clusters is None else self.sample.clusters
        folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS
        others = scores.sum(axis=0) - cluster_sums(scores, folds)
        return np.einsum("ij,ij->i", basis, others[folds]) / root[:, 0]
