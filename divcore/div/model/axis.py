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

from divcore.div.model.chunks import spread

MAX_LEVELS = 200
ATOM_SHARE = 0.02
LOPSIDED_BELOW = 0.2
FAR_OUT = 5.0  # standard deviations
RANKED_ROWS = 20_000


def centres_and_scales(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Means and standard deviations, after pulling in the few values that lie far outside the rest."""
    ordered = columns[spread(len(columns), RANKED_ROWS, columns.device)].sort(0).values
    low, high = (ordered[round(level * (len(ordered) - 1))] for level in (0.02, 0.98))
    reach = torch.where(high > low, high - low, torch.inf)
    scales, centres = torch.std_mean(columns.clamp(low - reach, high + reach), 0, correction=0)
    return centres, torch.where(scales > 0, scales, 1.0)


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
    unusual: float  # the share of rows outside the largest atom
    long_tailed: bool  # beside atoms, it has values too far out for normal noise to reach

    @classmethod
    def of(cls, values: Tensor, open_ended: bool = False) -> "Axis":
        """With `open_ended`, draws may pass an end that few rows reach."""
        plain, (levels, counts) = cls.continuous(values), values.unique(return_counts=True)
        first, last = levels[[0, -1]].tolist()
        floor = 0.0 if first >= 0 else -np.inf
        discrete = len(levels) <= max(2, min(MAX_LEVELS, len(values) // 5))
        heavy = counts >= (0 if discrete else max(8, ATOM_SHARE * len(values)))
        atoms, sizes, reached = (part[heavy].cpu().numpy() for part in (levels, counts, counts.cumsum(0)))
        # The normal scores of each atom's ends.
        scores = ndtri((np.stack([reached - sizes, reached]) / len(values)).clip(1e-9, 1 - 1e-9))
        unusual = float(1 - sizes.max(initial=0) / len(values))
        centre, scale, lopsided = plain.centre, plain.scale, unusual < LOPSIDED_BELOW
        if lopsided:
            usual, (start, end) = atoms[sizes.argmax()], scores[:, sizes.argmax()]
            scale = _tail_scale(values, usual, discrete)
        if discrete:
            atoms = _with_unseen_levels(atoms, sizes, floor) if open_ended else atoms
            edges = ((atoms[1:] - centre) + (atoms[:-1] - centre)) / 2 / scale
            if lopsided:
                below, above = np.split(edges, [atoms.searchsorted(usual)])
                edges = np.r_[below - below[-1:] + start, above - above[:1] + end]
            lower, upper, gaps = np.r_[-np.inf, edges], np.r_[edges, np.inf], np.zeros(len(atoms) + 1)
        else:
            gaps = np.r_[0, np.cumsum(np.where((atoms == first) | (atoms == last), 1e-6, np.ptp(scores, 0)))]
            if lopsided:
                centre = float(usual - scale * ((end if usual == first else start) - gaps[sizes.argmax()]))
            lower = np.where(atoms == first, -np.inf, (atoms - centre) / scale + gaps[:-1])
            upper = np.where(atoms == last, np.inf, (atoms - centre) / scale + gaps[1:])
        atom_values, starts, ends, room = map(values.new_tensor, (atoms, lower, upper, gaps))
        whole = bool((levels == levels.round()).all())
        far = lopsided or max(last - centre, centre - first) > FAR_OUT * scale
        long_tailed = far and len(levels) > 2 and len(atoms) > 0
        return cls(
            centre, scale, atom_values, starts, ends, room, discrete, whole, floor, unusual, long_tailed
        )

    @classmethod
    def continuous(cls, values: Tensor) -> "Axis":
        """The whole line, with no atoms."""
        (centre, scale), none = map(float, centres_and_scales(values)), values.new_zeros(0)
        return cls(centre, scale, none, none, none, values.new_zeros(1), False, False, -np.inf, 1.0, False)

    @property
    def lopsided(self) -> bool:
        """One atom holds nearly all rows, so that mean and variance say little.

        The line is then laid out such that standard normal positions give that atom its share, and the
        other values their average distance from it.
        """
        return self.unusual < LOPSIDED_BELOW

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


def _tail_scale(values: Tensor, usual: float, discrete: bool) -> float:
    """The spread of a normal law whose tails reach as far beyond the usual value as the other values do."""
    distances = (values[values != usual] - usual).abs()
    # A level's interval begins halfway to the next.
    reach = centres_and_scales(distances)[0] - discrete * distances.min() / 2
    share = max(int((values < usual).sum()), int((values > usual).sum())) / len(values)
    edge = -ndtri(share)
    return float(reach) / (np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi) / share - edge).item()


def _with_unseen_levels(levels: np.ndarray, counts: np.ndarray, floor: float) -> np.ndarray:
    """An end that few rows reach is no bound: an intervention may push counts or rounded values past it."""
    if len(levels) <= 3:
        return levels
    step, rare = np.quantile(np.diff(levels), 0.25, method="lower"), max(3, 0.002 * counts.sum())
    beyond = step * np.unique(np.round(np.geomspace(1, 2 * np.ptp(levels) / step, 24)))
    below = levels[0] - beyond[::-1] if counts[0] <= rare else levels[:0]
    above = levels[-1] + beyond if counts[-1] <= rare else levels[:0]
    return np.r_[below[below >= floor], levels, above]
