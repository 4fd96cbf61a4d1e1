"""Generalisability and stability on gene knock-downs (section 6.2; data of Replogle et al. 2022).

The treatments are nine genes, the outcome is a tenth, and the instrument is the environment: which gene was
knocked down. A causal fit should predict well in new environments, and move little when one is left out.
"""

from dataclasses import asdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from divcore.data.sample import Sample, make_sample
from divcore.errors import InputError
from divcore.methods.base import Method

CONTROL = "non-targeting"


def read_test_rows(rows_file: Path, environments_file: Path, sample: Sample) -> pd.DataFrame:
    """The rows of the listed environments, none of which may have been trained on."""
    rows, listed = pd.read_csv(rows_file), set(pd.read_csv(environments_file).iloc[:, 0])
    environment = sample.z.columns[0]
    if absent := [name for name in (*sample.x, *sample.y, environment) if name not in rows]:
        raise InputError(
            f"{rows_file.name} has no column {absent[0]!r}. Give it the training file's columns."
        )
    if seen := listed & set(sample.z[environment]):
        raise InputError(f"The test environment {min(seen)!r} is among the training rows. Narrow `rows`.")
    return rows[rows[environment].isin(listed)]


def environment_errors(method: Method, sample: Sample, test: pd.DataFrame) -> pd.DataFrame:
    """Mean squared prediction error in each test environment, beside that of two constants.

    The training mean is a predictor like any other. The test mean has seen the answers, so it flatters.
    """
    y = test[method.outcomes[0]]
    predictions = {
        "error": method.mean(test),
        "training_mean": sample.y.iloc[:, 0].mean(),
        "test_mean": y.mean(),
    }
    squares = pd.DataFrame({name: (y - prediction) ** 2 for name, prediction in predictions.items()})
    return squares.groupby(test[sample.z.columns[0]].rename("environment")).mean().reset_index()


def instability(method: Method, sample: Sample, test: pd.DataFrame) -> float:
    """Refit without each knock-down in turn, and measure how far the predictions disagree.

    NaN if the method cannot be fitted with one environment fewer.
    """
    environment = sample.z.iloc[:, 0].astype(str)
    predictions, settings = [], asdict(method.settings)
    settings = method.shared_settings(settings) or settings  # replicates change no prediction
    for left_out in sorted(set(environment) - {CONTROL}):
        kept = environment != left_out
        rest = make_sample(sample.y[kept], sample.x[kept], environment[kept])
        if method.refusal(rest.shape, method.settings):
            return np.nan
        refit = type(method)(method.seed, method.device, **settings)
        # The gene left out may be moved by no other knock-down, and that is part of what is measured.
        predictions.append(refit.fit_sample(rest, test_instrument=False).mean(test))
    return disagreement(predictions)


def disagreement(predictions: list[np.ndarray]) -> float:
    """Squared differences, summed over unordered pairs of predictions and averaged over test rows."""
    return float(sum(np.mean((first - second) ** 2) for first, second in combinations(predictions, 2)))
