"""Tells a column that others determine from one that they only dwarf, as a year and its square do its cube.

The first is dropped. The second is encoded as its remainder, what the others leave of it. That spans the
same space as before, and no method then meets a matrix that is singular to working precision.
"""

import numpy as np
import pandas as pd

from divcore.data.collinearity import NEAR, Span
from divcore.data.columns import Columns, Term
from divcore.data.values import is_categorical, kind_of
from divcore.errors import InputError

# What double precision leaves of terms that cancel: of their spread, and of their size, offset included.
_SPREAD_ERROR = 1e-12
_SIZE_ERROR = 1e-14
_SINGLE_DIGITS = 9
_INSPECTED_ROWS = 1000


def separate(
    frame: pd.DataFrame, factor: np.ndarray, means: np.ndarray
) -> tuple[list[str], dict[str, list[Term]]]:
    """The columns that earlier ones determine, and the terms to subtract from those that they nearly do.

    `factor` and `means` describe the encoded frame. Those terms are subtracted in `factor` too.
    """
    slices, original, span = Columns.of(frame).slices, factor.copy(), Span(factor)
    owners = [(name, offset) for name, at in slices.items() for offset in range(at.stop - at.start)]
    lengths = np.where(span.lengths > 0, span.lengths, 1)
    noise = _SPREAD_ERROR + _SIZE_ERROR * np.abs(means) * np.sqrt(len(frame)) / lengths
    remainders: dict[str, list[Term]] = {}
    for place, (name, _) in enumerate(owners):
        if (left := span.unexplained(place)) < NEAR:
            if left <= _SPREAD_ERROR:
                continue
            slopes, members = span.slopes(place), np.array(span.members)
            sources = [owners[member][0] for member in members[np.abs(slopes) > 1e-4]]
            exact = left <= noise[place] + np.abs(slopes) @ noise[members]
            if span.contains(place) and _are_rounded(frame[list(dict.fromkeys([name, *sources]))], exact):
                if remainders.keys() & sources:
                    raise InputError(
                        f"column {name!r} is stored with too few digits to be told from "
                        f"{', '.join(map(repr, sources[:5]))}. Centre a variable before taking its powers, "
                        "as in (year - 2000)^3, or leave the column out."
                    )
                continue
            if exact:
                continue
            if not is_categorical(frame[name]) and kind_of(frame[name]) != "binary":
                large = np.abs(slopes) > left / 20
                members, slopes = members[large], slopes[large] * lengths[place] / lengths[members[large]]
                factor[:, place] -= original[:, members] @ slopes
                terms = zip((place, *members), (1.0, *-slopes), strict=True)
                remainders[name] = [(owners[j][0], owners[j][1], float(means[j]), float(b)) for j, b in terms]
        span.include(place)
    kept = {owners[member][0] for member in span.members}
    return [name for name in slices if name not in kept], remainders


def _are_rounded(frame: pd.DataFrame, exact: bool) -> bool:
    """Whether rounding could hide a relation among these columns, or make up one that looks `exact`."""
    values = frame.select_dtypes("float").iloc[:: max(len(frame) // _INSPECTED_ROWS, 1)].to_numpy()
    if exact:
        return bool((np.abs(values) > 2**53).any())
    with np.errstate(over="ignore"):
        single = (values == values.astype(np.float32)).all(axis=0)
    whole = (values == np.round(values)).all(axis=0)
    short = np.array([all(float(f"{v:.{_SINGLE_DIGITS}g}") == v for v in column) for column in values.T])
    rounded = np.where(whole, single & (np.abs(values).max(axis=0) > 2**24), single | short)
    return bool(rounded.any() and (single | short).all())
