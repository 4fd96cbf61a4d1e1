"""A generated column's type: where its values lie on a continuous line.

A value that holds probability mass (a level, a count, the zeros of a spending column) is an *atom* and
owns an interval of the line. Any other value is a point. The networks generate positions on that line,
so draws of a 0/1 column are 0 or 1, and zeros are exact zeros.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

MAX_LEVELS = 200
ATOM_SHARE = 0.02


def centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation, after pulling in the few values that lie far outside the rest."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest")
    if high > low:
        values = np.clip(values, 2 * low - high, 2 * high - low)
    return float(values.mean()), float(values.std()) or 1.0


@dataclass(frozen=True)
class Axis:
    centre: float
    scale: float
    atoms: Tensor  # sorted values, in the data's units
    lower: Tensor  # each atom's interval; infinite at a boundary
    upper: Tensor
    gaps: Tensor  # room that the atoms below a point take up, (atoms + 1,)
    discrete: bool  # nothing but atoms
    whole: bool
    floor: float

    @classmethod
    def of(
        cls, values: np.ndarray, device: str, continuous: bool = False, open_ended: bool = False
    ) -> "Axis":
        centre, scale = centre_and_scale(values)
        levels, counts = np.unique(values, return_counts=True)
        whole = not continuous and bool((levels == np.round(levels)).all())
        floor = 0.0 if levels[0] >= 0 and not continuous else -np.inf
        repeated = len(levels) <= max(2, min(MAX_LEVELS, len(values) // 5))
        discrete = repeated and not continuous
        if discrete:
            atoms = _with_unseen_levels(levels, counts, floor) if open_ended else levels
            edges = ((atoms[1:] - centre) + (atoms[:-1] - centre)) / 2 / scale
            lower, upper = np.r_[-np.inf, edges], np.r_[edges, np.inf]
            gaps = np.zeros(len(atoms) + 1)
        else:
            heavy = (counts >= max(8, ATOM_SHARE * len(values))) & (not continuous)
            atoms = levels[heavy]
            below = (np.cumsum(counts)[heavy] - counts[heavy]) / len(values)
            above = below + counts[heavy] / len(values)
            widths = ndtri(above.clip(1e-3, 1 - 1e-3)) - ndtri(below.clip(1e-3, 1 - 1e-3))
            gaps = np.r_[0, np.cumsum(np.where((atoms == levels[0]) | (atoms == levels[-1]), 1e-6, widths))]
            lower = np.where(atoms == levels[0], -np.inf, (atoms - centre) / scale + gaps[:-1])
            upper = np.where(atoms == levels[-1], np.inf, (atoms - centre) / scale + gaps[1:])
        atom_values, starts, ends, room = (
            torch.tensor(a, device=device) for a in (atoms, lower, upper, gaps)
        )
        return cls(centre, scale, atom_values, starts, ends, room, discrete, whole, floor)

    @property
    def binary(self) -> bool:
        return self.discrete and len(self.atoms) == 2

    def interval(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Where observed values lie. Both ends are equal for a value that is no atom."""
        point = (values - self.centre) / self.scale
        if not len(self.atoms):
            return point, point
        below = torch.searchsorted(self.atoms, values.contiguous())
        nearest = below.clamp(max=len(self.atoms) - 1)
        hit, point = self.atoms[nearest] == values, point + self.gaps[below]
        return torch.where(hit, self.lower[nearest], point), torch.where(hit, self.upper[nearest], point)

    def value(self, positions: Tensor) -> Tensor:
        """The value, in the data's units, at each position."""
        if len(self.atoms):
            below, nearest, inside = self._locate(positions)
            between = self.centre + self.scale * (positions - self.gaps[below])
            values = torch.where(inside, self.atoms[nearest], between)
        else:
            values = self.centre + self.scale * positions
        return (values.round() if self.whole else values).clamp(min=self.floor)

    def snap(self, positions: Tensor) -> Tensor:
        """Move positions out of atoms to the nearer edge, where the data say which side a row is on."""
        if not len(self.atoms):
            return positions
        _, nearest, inside = self._locate(positions)
        lower, upper = self.lower[nearest], self.upper[nearest]
        return torch.where(
            inside, torch.where(positions - lower < upper - positions, lower, upper), positions
        )

    def _locate(self, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        below = torch.searchsorted(self.upper, positions.contiguous())
        nearest = below.clamp(max=len(self.atoms) - 1)
        return below, nearest, (self.lower[nearest] <= positions) & (positions <= self.upper[nearest])


def _with_unseen_levels(levels: np.ndarray, counts: np.ndarray, floor: float) -> np.ndarray:
    """An end that few rows reach is no bound: an intervention may push counts or rounded values past it."""
    if len(levels) <= 3:
        return levels
    step, rare = np.quantile(np.diff(levels), 0.25, method="lower"), max(3, 0.002 * counts.sum())
    beyond = step * np.unique(np.round(np.geomspace(1, 2 * np.ptp(levels) / step, 24)))
    below = levels[0] - beyond[::-1] if counts[0] <= rare else levels[:0]
    above = levels[-1] + beyond if counts[-1] <= rare else levels[:0]
    return np.r_[below[below >= floor], levels, above]
