"""Where along a treatment the data say something about the curve.

The instrument's reach at x is the largest less the smallest P(X <= x | Z, W) over Z: the share of
people whom it can carry across x. Where that is small, or rows are few, the curve is an extrapolation.
"""

import sys
import traceback
import warnings
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.sample import Sample
from divcore.data.values import as_numbers
from divcore.diagnostics.adjustment import Projection, row_weights, standardised
from divcore.errors import ExtrapolationWarning

_PACKAGE = Path(__file__).parents[1]
TAIL = 0.01
# The curve counts as supported while the reach is at least this share of its peak.
REACH_SHARE = 0.2
_MAX_CELLS = 20_000_000
_MAX_ROWS = 100_000
_GRID_POINTS = 50
_MAX_GROUPS = 5
_ROWS_PER_GROUP = 100


@dataclass(frozen=True)
class Support:
    """`outside` is the share of rows beyond the two bounds, and `reach` the peak of the reach."""

    treatment: str
    lower: float
    upper: float
    reach: float
    outside: float


def treatment_support(sample: Sample, name: str) -> Support:
    """For one numeric or two-level treatment."""
    most_rows = _MAX_CELLS // (_GRID_POINTS + Columns.of(sample.w).width + Columns.of(sample.z).width)
    if len(sample) > (most_rows := min(most_rows, _MAX_ROWS)):
        sample = sample.some(most_rows)
    x, weights = as_numbers(sample.x[name]), row_weights(sample)
    covariates = Projection.of(sample)
    groups = _instrument_groups(sample, x, covariates)

    grid = np.unique(np.quantile(x, np.linspace(TAIL, 1 - TAIL, _GRID_POINTS), method="inverted_cdf"))
    grid = grid if len(grid) > 1 else np.array([x.min(), x.max()])
    dummies = (groups[:, None] == np.arange(1, groups.max() + 1)).astype(np.float64)
    dummies = covariates.residuals(sample.absorber.within(dummies) if sample.absorber else dummies)
    weighted = dummies * weights[:, None]
    shifts = np.linalg.lstsq(weighted.T @ dummies, weighted.T @ (x[:, None] <= grid[:-1]))[0]
    # Entry j is the reach across the step from grid[j] to grid[j + 1].
    reach = np.ptp(np.vstack([np.zeros(len(grid) - 1), shifts]), axis=0)
    reached = np.flatnonzero(reach >= REACH_SHARE * reach.max())
    lower, upper = float(grid[reached[0]]), float(grid[reached[-1] + 1])
    outside = np.average((x < lower) | (x > upper), weights=weights)
    return Support(name, lower, upper, min(float(reach.max()), 1.0), float(outside))


def with_support(margins: Margins, sample: Sample) -> Margins:
    found = [treatment_support(sample, name) for name in margins.spans]
    return replace(margins, support={each.treatment: [each.lower, each.upper] for each in found})


def warn_if_beyond(margins: Margins, x: pd.DataFrame) -> None:
    # The warning is laid at the user's own line, so that Python shows it once for each of those.
    frames = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe()))
    for name, outside in margins.beyond(x).items():
        if outside.any():
            low, high = margins.informed[str(name)]
            message = f"The data inform {name} from {low:.4g} to {high:.4g}. Beyond that is an extrapolation."
            depth = sum(1 for _ in takewhile(lambda file: file.is_relative_to(_PACKAGE), frames))
            warnings.warn(message, ExtrapolationWarning, stacklevel=depth + 1)
            return


def _instrument_groups(sample: Sample, x: np.ndarray, covariates: Projection) -> np.ndarray:
    """Rows in a few groups, from the instrument values that lower the treatment to those that raise it."""
    z = standardised(sample.adjusted("z"))
    index = z @ np.linalg.lstsq(covariates.residuals(z), x - x.mean())[0] if z.shape[1] > 1 else z[:, 0]
    count = int(np.clip(len(x) // _ROWS_PER_GROUP, 2, _MAX_GROUPS))
    ranks = pd.Series(np.round(index / (index.std() or 1), 9)).rank()
    slices = ranks if ranks.nunique() <= count else (ranks - 0.5) * count // len(x)
    return pd.factorize(slices, sort=True)[0]
