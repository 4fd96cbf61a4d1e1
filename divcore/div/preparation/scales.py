"""Back from the scale on which a formula's treatment is fitted, such as log(x), to the treatment's own."""

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.div.preparation.prepared import on_fitted_scale
from divcore.errors import InputError

# Dense at both ends, where a logarithm or a root is steep.
_STEPS = np.geomspace(1e-12, 0.5, 20_000)
_GRID = np.unique(np.r_[0, _STEPS, np.linspace(0, 1, 20_001), 1 - _STEPS])


def on_own_scale(treatments: Columns, margins: Margins, values: np.ndarray) -> np.ndarray:
    """`values` is (units, treatments). A transformed one ends within its observed range."""
    if not treatments.terms:
        return values
    values = values.copy()
    for place, name in enumerate(treatments.names):
        if name in treatments.levels:
            continue
        low, high = margins.spans.get(name) or margins.levels[name]
        own = np.unique(low + (high - low) * _GRID) if name in margins.spans else np.array([low, high])
        frame = pd.DataFrame({other: margins.typical[other] for other in treatments.names} | {name: own})
        fitted = np.asarray(on_fitted_scale(treatments, frame)[name], dtype=float)
        if np.array_equal(fitted, own):
            continue
        own, fitted = (own, fitted) if fitted[-1] > fitted[0] else (own[::-1], fitted[::-1])
        if (np.diff(fitted) < 0).any() or (np.diff(fitted) == 0).mean() > 0.5:
            raise InputError(
                f"The formula's function of {name!r} does not tell a unit's own {name}. "
                "Fit the treatment as it is: DIV finds curves itself."
            )
        values[:, place] = np.interp(values[:, place], fitted, own)
    return values
