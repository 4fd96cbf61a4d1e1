"""Values that lie far from the rest of their column."""

import numpy as np
import pandas as pd

# A stray value lies this many times further from the median than any ordinary one. More than a few such
# rows may be a real group, unless they lie as far out as only a code for missing does.
STRAY_DISTANCE = 10
FEW_ROWS = 3
CODE_DISTANCE = 1_000


def wild(matrix: np.ndarray) -> np.ndarray:
    """Which values lie further beyond their column's central 90% than twice the width of that."""
    some = matrix[:: 1 + len(matrix) // 20_000]
    low, high = np.quantile(some, [0.05, 0.95], axis=0, method="nearest")
    reach = np.where(high > low, 2 * (high - low), np.inf)
    return (matrix < low - reach) | (matrix > high + reach)


def tamed(matrix: np.ndarray) -> np.ndarray:
    """With each wild value replaced by the nearest of its column that is not."""
    usual = ~wild(matrix)
    if usual.all():
        return matrix
    return np.clip(
        matrix,
        matrix.min(axis=0, where=usual, initial=np.inf),
        matrix.max(axis=0, where=usual, initial=-np.inf),
    )


def cap_strays(z: pd.DataFrame, x: pd.DataFrame, rows: pd.Index) -> dict[str, str]:
    """Cap, in place, the values that swamp an instrument while no treatment follows them, and say which.

    Every estimate would rest on those rows alone. Any function of an instrument is as valid as it is.
    `rows` has the labels by which the user knows the rows.
    """
    notes = {}
    for name in z.select_dtypes("number"):
        values = z[name].to_numpy()
        if not (far := wild(values)).any():
            continue
        distance = np.abs(values - np.median(values))
        times = distance / distance[~far].max()
        stray = times > (STRAY_DISTANCE if (times > STRAY_DISTANCE).sum() <= FEW_ROWS else CODE_DISTANCE)
        stray &= ~wild(x.select_dtypes("number").to_numpy()).any(axis=1)
        if np.linalg.norm(distance[stray]) > np.linalg.norm(distance[~stray]):
            first, more = int(stray.argmax()), int(stray.sum()) - 1
            notes[str(name)] = (
                f"Instrument {name!r} is {values[first]:.12g} in row {rows[first]}"
                f"{f', and as extreme in {more:,} more' if more else ''}. That would swamp the others, so "
                "it was capped to their range. Check the value."
            )
            z[name] = values.clip(values[~stray].min(), values[~stray].max())
    return notes
