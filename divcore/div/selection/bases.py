"""The functions of single columns from which the smoother builds its products."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri
from torch import Tensor

from divcore.div.model.splines import Basis
from divcore.div.pilot import PILOT_ROWS
from divcore.div.selection.units import REACH
from divcore.div.training.rows import Rows

KNOTS = 64
MOST_DEGREE = 24
MOST_IMPUTED_DEGREE = 3  # of a noise that the rows only bound
# For each observed input: how many columns get a curve, and how many of those may interact.
MOST_COLUMNS = {"x": (6, 4), "z": (6, 4), "w": (40, 10)}
MOST_NOISES = 3
LEAST_INDEXED = 3


def demmler_reinsch(source: str, columns: tuple[int, ...], loadings: Tensor, values: np.ndarray) -> Basis:
    """Orthonormal over the knots, and in the order of their integrated squared second derivative."""
    knots = np.unique(values)
    knots = knots[np.r_[True, np.diff(knots) > 1e-6]]
    if len(knots) > KNOTS // 2:
        low, high = np.clip(np.quantile(knots, [0.0005, 0.9995]), -REACH, REACH)
        # Halfway between even ranks and even steps.
        knots = (
            np.quantile(knots.clip(low, high), np.linspace(0, 1, KNOTS)) + np.linspace(low, high, KNOTS)
        ) / 2
    widths = np.diff(knots)
    bends = np.diff(np.diff(np.eye(len(knots)), axis=0) / widths[:, None], axis=0)
    bends /= np.sqrt(widths[1:] + widths[:-1])[:, None]
    straight = np.linalg.qr(np.vander(knots, 2, increasing=True))[0].T
    curved = np.linalg.svd(bends, full_matrices=False)[2][::-1]
    functions = np.r_[straight, curved][: MOST_DEGREE + 1] * np.sqrt(len(knots))
    functions *= np.where(functions[:, -1:] < 0, -1, 1)
    return Basis(source, columns, loadings, loadings.new_tensor(knots), loadings.new_tensor(functions))


@dataclass
class Bases:
    every: list[Basis] = field(default_factory=list)
    interacting: list[int] = field(default_factory=list)  # numbers among `every`

    @classmethod
    def of(cls, rows: Rows, slopes: dict[str, Tensor | None], noises: tuple[str, ...] = ()) -> "Bases":
        """For each input's columns with the largest `slopes` in a linear fit, or else for its first."""
        bases, rows, one = cls(), rows.thinned(PILOT_ROWS), rows.weights.new_ones(1)
        for source, own in slopes.items():
            values, (curved, interacting) = rows.inputs[source][:, 0], MOST_COLUMNS[source]
            ranked = (
                list(range(values.shape[1])) if own is None else (-own.abs()).argsort(stable=True).tolist()
            )
            for column in sorted(ranked[:curved]):
                if np.ptp(observed := values[:, column].cpu().numpy()) > 1e-3:
                    bases.add(
                        demmler_reinsch(source, (column,), one, observed), column in ranked[:interacting]
                    )
            for index in _indices(values, own) if source == "w" and own is not None else ():
                bases.add(index, True)
        for name in noises[:MOST_NOISES]:
            basis = demmler_reinsch(name, (0,), one, ndtri((np.arange(4000) + 0.5) / 4000))
            imputed = rows.inputs[name].shape[1] > 1
            bases.add(
                replace(basis, values=basis.values[: MOST_IMPUTED_DEGREE + 1]) if imputed else basis, True
            )
        return bases

    def add(self, basis: Basis, interacts: bool) -> None:
        self.interacting += [len(self.every)] * interacts
        self.every.append(basis)


def _indices(values: Tensor, slopes: Tensor) -> Iterator[Basis]:
    """The linear effect of all two-valued covariates, and of all others: often they act as one."""
    two_valued = ((values == values.amin(0)) | (values == values.amax(0))).all(0)
    for kind in (two_valued, ~two_valued):
        index = values[:, kind] @ slopes[kind]
        if kind.sum() >= LEAST_INDEXED and index.std() > 0:
            columns, standard = tuple(kind.nonzero()[:, 0].tolist()), (index / index.std()).cpu().numpy()
            yield demmler_reinsch("w", columns, slopes[kind] / index.std(), standard)
