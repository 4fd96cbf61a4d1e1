"""The error of a mean curve on the authors' test files (sections 3.3, 5.1 and 5.4 of their repository)."""

from pathlib import Path

import numpy as np
import pandas as pd

from divcore.methods.base import Method

TRIMMED_SHARE = 0.05
CURVE_POINTS = 150


def error_on_test_file(method: Method, test_file: Path) -> float:
    """Mean squared error at the file's treatments.

    The file's target is a Monte Carlo mean without 5% of each tail. As in the authors' scripts, a method
    that has draws is trimmed likewise, and one that has only a mean is compared as it is.
    """
    test = pd.read_csv(test_file)
    x = test["Xint"].to_numpy()
    target = test["mean_int" if "mean_int" in test else "ate_int"].to_numpy()
    if not method.distributional:
        return float(np.mean((method.mean(x) - target) ** 2))
    # Sampling at each of 10,000 treatments would cost more than a fit, so the curve is interpolated
    # between points that are dense both where the treatments are and in their tails.
    even = np.linspace(x.min(), x.max(), CURVE_POINTS)
    grid = np.union1d(even, np.quantile(x, np.linspace(0, 1, CURVE_POINTS)))
    return float(np.mean((np.interp(x, grid, method.trimmed_mean(grid, TRIMMED_SHARE)) - target) ** 2))
