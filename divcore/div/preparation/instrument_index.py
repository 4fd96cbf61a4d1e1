"""Many instruments as one index for each treatment column, to which no row contributes its own noise.

A first stage with many slopes fits part of each row's noise, and so carries the confounder into the
instrument. The index is the jackknife's cure (Angrist, Imbens and Krueger 1999; Ackerberg and Devereux 2009).
"""

import numpy as np

from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import Projection, orthonormal, standardised
from divcore.diagnostics.relevance import instrument_relevance
from divcore.numerics.design import least_squares

FEWEST_A_TREATMENT = 5
# The share of the way to OLS, about 1 / F, from which the index is worth what it loses of the instruments.
LEANING = 0.02
_ALONE = 0.99
# In standard errors of the index. A judge's rows then give away about two nats, however many they are.
_BLUR = 0.5


class FirstStage:
    """The treatments' linear regression on the instruments, given covariates and fixed effects."""

    def __init__(self, sample: Sample) -> None:
        self.sample, covariates = sample, Projection.of(sample)
        self.root = np.sqrt(covariates.weights)[:, None]
        self.x = covariates.residuals(sample.adjusted("x")) * self.root
        self.z = covariates.residuals(sample.adjusted("z")) * self.root
        self.basis = orthonormal(
            covariates.residuals(standardised(sample.adjusted("z"))) * self.root / len(sample) ** 0.5, 1e-5
        )
        self.fitted = self.basis @ (self.basis.T @ self.x)
        self.freedom = len(sample) - covariates.rank - self.basis.shape[1]

    def slopes(self) -> np.ndarray:
        scale = np.where(self.z.any(axis=0), self.z.std(axis=0), 1)
        return least_squares(self.z / scale, self.fitted) / scale[:, None]

    def leans_toward_ols(self) -> bool:
        """An instrument that moves only a treatment's spread would be lost in an index of its mean."""
        noise = ((self.x - self.fitted) ** 2).sum(axis=0) / max(self.freedom, 1)
        leaning = (self.basis.shape[1] - 2) * noise / (self.fitted**2).sum(axis=0)
        return bool(leaning.max() > LEANING) and all(
            treatment.moves == "mean" for treatment in instrument_relevance(self.sample).treatments
        )

    def own_parts(self, clusters: np.ndarray | None) -> np.ndarray:
        """What each row's fitted value loses when its cluster is left out.

        Where most instruments lie within one cluster, as when the clusters are the judges, the row alone is.
        """
        left = self.x - self.fitted
        if clusters is not None:
            own, private = np.empty_like(left), 0
            order = np.argsort(clusters, kind="stable")
            for rows in np.split(order, np.bincount(clusters).cumsum()[:-1]):
                directions, lengths, _ = np.linalg.svd(self.basis[rows], full_matrices=False)
                own[rows] = directions @ _own_part(
                    lengths**2, directions.T @ left[rows], directions.T @ self.fitted[rows]
                )
                private += int((lengths**2 > 0.5).sum())
            if private <= self.basis.shape[1] / 2:
                return own / self.root
        return _own_part(np.einsum("ij,ij->i", self.basis, self.basis), left, self.fitted) / self.root

    def left_out(self, index: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
        """The index without each row's own part.

        Among the rows of one judge it is then lower just where the row's own treatment is higher, and a
        flexible first stage would read the treatment off it. So where rows share values, noise hides that.
        """
        rest = index - self.own_parts(clusters)
        if len(np.unique(index[:, 0])) > len(index) / 2:
            return rest
        leverages = np.einsum("ij,ij->i", self.basis, self.basis)[:, None]
        errors = np.sqrt(leverages * ((self.x - self.fitted) ** 2).mean(axis=0)) / self.root
        # Dealt out in an order that neither the order of rows and columns nor their units affect.
        parts = (self.sample.matrix("w"), self.sample.matrix("y"), rest)
        order = np.lexsort([np.square(standardised(part)).sum(axis=1).round(6) for part in parts])
        noise = np.empty_like(rest)
        noise[order] = np.random.default_rng(0).standard_normal(rest.shape)
        return rest + _BLUR * errors * noise


def _own_part(leverages: np.ndarray, left: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The others say nothing of an instrument that they lack, so all of that fitted value goes."""
    leverages = leverages[:, None]
    return np.where(leverages < _ALONE, left * leverages / np.maximum(1 - leverages, 1 - _ALONE), fitted)
