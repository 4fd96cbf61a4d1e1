"""The classical moment conditions: Y = f(X) + g(W) + U, where U has mean zero given Z and W.

f is a line, as in 2SLS, or a ridge-penalised spline, as in nonparametric IV (Newey and Powell, 2003). What U
then still shows of Z tests the fit. Every moment is divided by its cluster-robust standard error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from divcore.div.model.chunks import spread
from divcore.div.model.layers import Activations, Inputs, Term
from divcore.div.selection.priors import leading_products
from divcore.div.selection.units import whole
from divcore.div.training.rows import Rows

MOST_CONTROLS = 60
ROWS_A_CONTROL = 40
CURVES = 3  # of the instruments, and of a single treatment
MOST_MODIFIERS = 6
RANKING_ROWS = 3_000
LEAST_FIRST_STAGE = 2.0
CURVATURES = (0.03, 0.1, 0.3)  # prior spreads of the first curve, in standard deviations of the outcome


def features(terms: Sequence[Term], inputs: Inputs) -> Tensor:
    """(features, rows), of terms that read no noise."""
    activations = Activations(inputs)
    return torch.cat([activations.features(term)[..., 0] for term in terms])


class Partialler:
    """Takes out of columns what a flexible regression on the covariates explains."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.terms = rows, [Term("location")]
        if "w" in rows.inputs:
            count = min(MOST_CONTROLS, int(rows.weights.sum()) // ROWS_A_CONTROL)
            self.terms += [Term("location", (whole(rows, "w"),)), *leading_products(rows, "w", count)]

    def __call__(self, columns: Tensor) -> Tensor:
        """(columns, rows)."""
        chunks = list(self.rows.chunks())
        parts = columns.split([len(chunk) for chunk in chunks], 1)
        products = columns.new_zeros(())
        for chunk, part in zip(chunks, parts, strict=True):
            controls = features(self.terms, chunk.inputs)
            products = products + (controls * chunk.weights) @ torch.cat([controls, part]).T
        gram, crossed = products.split([len(products), len(columns)], 1)
        slopes = torch.linalg.solve(gram + 1e-6 * torch.eye(len(gram), device=gram.device), crossed).T
        return columns - torch.cat([slopes @ features(self.terms, chunk.inputs) for chunk in chunks], 1)


@dataclass(frozen=True)
class Solution:
    """f, as weights on `terms` in the outcome's units, and the moments that it leaves, as z-scores."""

    terms: tuple[Term, ...]
    mean: Tensor
    covariance: Tensor
    influence: Tensor  # (weights, rows): the mean is this times the outcome
    complexity: float  # what the prior on its curves costs in log likelihood
    means: np.ndarray  # of U
    spreads: np.ndarray  # of U's spread
    shapes: np.ndarray  # of the rest of U's law, given its spread
    variance: float  # of U

    @property
    def curved(self) -> bool:
        return len(self.terms) > 1


class Moments:
    def __init__(self, rows: Rows, values: Tensor) -> None:
        self.rows, self.weights = rows, rows.weights
        sizes = (values - values.median()).abs()
        sizes = sizes[sizes > 0]
        self.reach = sizes.kthvalue(math.ceil(0.9 * len(sizes))).values * max(5, math.sqrt(len(sizes)) / 5)
        self.slopes = Term("location", (whole(rows, "x"),))
        self.curves = leading_products(rows, "x", CURVES) if self.slopes.size == 1 else []
        instruments = [Term("location", (whole(rows, "z"),)), *leading_products(rows, "z", CURVES)]
        parts = [
            features(instruments, rows.inputs),
            features([self.slopes, *self.curves], rows.inputs),
            self.bounded(values)[None],
        ]
        z, self.x, y = Partialler(rows)(torch.cat(parts)).split([len(part) for part in parts])
        self.y, self.straight, self.instruments = y[0], instruments[0].size, self._orthonormal(z)
        self.pushes = (self.x * self.weights) @ self.instruments.T
        noise = (self.x.square() @ self.weights - self.pushes.square().sum(1)).clamp(
            min=1e-12
        ) / self.weights.sum()
        scores = self.pushes / noise.sqrt()[:, None]
        # A curve of the instruments counts only as far as it clearly moves the treatment, lest it add bias.
        kept = (1 - 6 / scores.square()).clamp(min=0)
        kept[: self.slopes.size, : self.straight] = 1
        self.used = kept * self.pushes
        scores = (kept * scores)[: self.slopes.size]
        self.concentration = float(torch.linalg.eigvalsh(scores @ scores.T)[0])

    def bounded(self, values: Tensor) -> Tensor:
        """Centred, with stray values pulled in, the more the further out they are.

        The bound grows as the root of the rows, so it leaves no lasting bias (Catoni, 2012).
        """
        centred = values - values.median()
        return centred * (self.reach / centred.abs()).clamp(max=1).square()

    @property
    def identified(self) -> bool:
        return self.first_stage > LEAST_FIRST_STAGE

    @cached_property
    def line(self) -> Solution:
        return self._solve(0.0, 1.0)

    @property
    def first_stage(self) -> float:
        """The F statistic of the worst identified direction."""
        return self.concentration / self.straight

    def first_stage_laws(self) -> tuple[np.ndarray, np.ndarray]:
        """z-scores of how the instrument moves the spread and the shape of the first treatment."""
        return self._laws(self.x[0] - self.pushes[0] @ self.instruments, self.x[:0])

    def solutions(self) -> list[Solution]:
        """The line, and where the instruments can tell, curves under several priors."""
        curved = self.curves and bool(self.used[1].any()) and len(self.instruments) > 1
        return [self.line, *(self._solve(spread, self.line.variance) for spread in CURVATURES if curved)]

    def _solve(self, curvature: float, variance: float) -> Solution:
        line = self.slopes.size
        size = len(self.x) if curvature else line
        x, used, ridge = self.x[:size], self.used[:size], self.y.new_zeros(size)
        degrees = torch.arange(2, size - line + 2, device=x.device)
        ridge[line:] = (degrees / 2) ** 4 / (curvature * self.y.std()) ** 2
        # With many instruments a row's own treatment is taken out of its prediction, as in jackknife IV.
        own = (
            self.instruments[: self.straight].square().sum(0)
            * self.weights
            * max(1 - (line + 1) / self.straight, 0)
        )
        predicted = (used @ self.instruments - own * x) * self.weights / variance
        precision = predicted @ x.T + ridge.diag()
        influence = torch.linalg.solve(precision, predicted)
        mean = influence @ self.y
        residual = self.y - mean @ x
        totals, inverse = self.rows.by_unit(influence * residual), torch.linalg.inv(precision)
        covariance = totals @ totals.T + inverse @ ridge.diag() @ inverse.T
        volume = precision.slogdet()[1] - precision[:line, :line].slogdet()[1] - ridge[line:].log().sum()
        terms = (self.slopes, *(self.curves if curvature else ()))
        complexity = float(ridge @ mean.square() + volume.clamp(min=0)) / 2
        steps = torch.linalg.cholesky(covariance).T @ x
        variance = float(residual.square() @ self.weights / self.weights.sum())
        return Solution(
            terms,
            mean,
            covariance,
            influence,
            complexity,
            self._means(residual),
            *self._laws(residual, steps),
            variance,
        )

    def _means(self, residual: Tensor) -> np.ndarray:
        """Along the instruments that the line has not used up, and along their push times each covariate."""
        unused = torch.linalg.svd(self.pushes[: self.slopes.size]).Vh[self.slopes.size :]
        tests = [unused @ self.instruments]
        if "w" in self.rows.inputs:
            push = self.used[0] @ self.instruments
            modified = push * self.rows.inputs["w"][:, 0, :MOST_MODIFIERS].T
            tests.append(self._orthonormal(torch.cat([push[None], modified]))[1:])
        return self._scores(torch.cat(tests) * residual)

    def _laws(self, residual: Tensor, steps: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Smooth tests (Neyman, 1937) of independence, allowing for what `steps`, f's errors, do to them."""
        some = spread(len(residual), RANKING_ROWS, residual.device)
        push = self.used[0] @ self.instruments
        tests = self._orthonormal(torch.cat([push[None], self.instruments[self.straight :][:1]]))

        def scores(residual: Tensor) -> np.ndarray:
            sizes = residual.abs() * self.weights
            scale = ((tests @ sizes) @ tests * self.weights.sum() / sizes.sum()).clamp(-3, 3).exp()
            laws = torch.cat([_legendre(residual, some)[1:2], _legendre(residual / scale, some)[[0, 2, 3]]])
            return self._scores((laws[:, None] * tests).flatten(0, 1))

        found = scores(residual)
        found = found / np.sqrt(1 + sum((scores(residual - step) - found) ** 2 for step in steps[:4]))
        return found[: len(tests)], found[len(tests) :]

    def _scores(self, contributions: Tensor) -> np.ndarray:
        weighted = contributions * self.weights
        variances = torch.maximum(self.rows.by_unit(weighted).square().sum(1), weighted.square().sum(1))
        return (weighted.sum(1) / variances.sqrt().clamp(min=1e-300)).cpu().numpy()

    def _orthonormal(self, columns: Tensor) -> Tensor:
        """In order, as by Gram and Schmidt. One that the earlier ones span becomes nearly zero."""
        gram = (columns * self.weights) @ columns.T
        root = torch.linalg.cholesky(
            gram + 1e-8 * gram.diagonal().max() * torch.eye(len(gram), device=gram.device)
        )
        return torch.linalg.solve_triangular(root, columns, upper=False)


def _legendre(values: Tensor, some: Tensor) -> Tensor:
    """The polynomials of degrees 1 to 4 in the values' ranks among `some` of them."""
    t = 2 * torch.searchsorted(values[some].sort().values, values).to(values.dtype) / len(some) - 1
    return torch.stack([t, 3 * t**2 - 1, 5 * t**3 - 3 * t, 35 * t**4 - 30 * t**2 + 3])
