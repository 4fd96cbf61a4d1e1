"""The instruments that go with given covariates.

Who is treated at covariates w depends on the law of the instruments there. It is taken from the rows whose
covariates predict the same instruments, as in matching on a propensity score.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.numerics.design import least_squares, with_intercept
from divcore.queries.populations import Population

_MOST_ROWS = 20_000
_MOST_INSTRUMENTS = 8
_FEWEST_MATCHES = 200
_MATCHED_SHARE = 0.1


def with_covariates(population: Population, instruments: Columns, w: pd.DataFrame) -> Population:
    """A population whose rows all have the covariates of this one row, and keep their fixed effects."""
    columns = Columns.of(population.rows)
    given = {name: column for name, column in w.items() if column.notna().all()}
    members = population.members[:: -(len(population) // -_MOST_ROWS)]
    # With fixed effects, a row's instruments go with its own level.
    if population.instruments is not None and not columns.latent and columns.width:
        if "predictor" not in population.matches:
            z = instruments.matrix(population.instruments.take(members))[:, :_MOST_INSTRUMENTS]
            population.matches["predictor"] = _predictor(columns.matrix(population.rows.take(members)), z)
        predicted, predict = population.matches["predictor"]
        if predicted.std(axis=0).max() > 1e-9:
            distances = np.square(predicted - predict(columns.matrix(w))).sum(axis=1)
            count = min(len(members), max(_FEWEST_MATCHES, int(_MATCHED_SHARE * len(members))))
            # Rows in the very same cell of the covariates are the best matches, however few.
            same = distances < 1e-18
            members = members[same if same.sum() >= 30 else distances <= np.sort(distances)[count - 1]]
    some = replace(population, members=members).alone()
    rows = some.rows.assign(**{str(name): part.array.repeat(len(some.rows)) for name, part in given.items()})
    return replace(some, rows=rows)


def _predictor(w: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Each row's expected instruments, and their function: a polynomial of the degree that the BIC picks."""
    centre, scale = w.mean(axis=0), np.where(w.std(axis=0) > 0, w.std(axis=0), 1)
    z = (z - z.mean(axis=0)) / np.where(z.std(axis=0) > 0, z.std(axis=0), 1)
    curved = [len(np.unique(column[:2000])) > 2 for column in w.T]

    def terms(rows: np.ndarray, degree: int) -> np.ndarray:
        scaled = ((rows - centre) / scale).clip(-4, 4)
        powers = [scaled if power == 1 else scaled[:, curved] ** power for power in range(1, degree + 1)]
        return with_intercept(scaled[:, :0], *powers)

    def information(degree: int) -> float:
        regressors = terms(w, degree)
        errors = np.square(z - regressors @ least_squares(regressors, z)).mean(axis=0)
        return float((len(z) * np.log(errors + 1e-12) + regressors.shape[1] * np.log(len(z))).sum())

    degree = min(range(4), key=information)
    slopes = least_squares(terms(w, degree), z)
    return terms(w, degree) @ slopes, lambda rows: terms(rows, degree) @ slopes
