"""Lower bounds on a mean or a quantile of one potential outcome, and the sampling error of their sums.

An upper bound is a floor of the negated outcome, and a bound on an effect is the sum of two floors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from divcore.robustness.arms import Arm
from divcore.robustness.design import Design

# A share of 0 or 1 among n rows has no spread, yet may be wrong by 3 / n, or two of these errors.
_UNSEEN = 1.5
# Candidates within this many standard errors of each other may each be the true best.
_NEAR = 2
_ANGLES = np.linspace(0, 2 * np.pi, 360, endpoint=False)
_TIE = 1e-10


@dataclass(frozen=True)
class Floors:
    """Candidates, each of them a valid floor, which rest on the estimates `scores @ mix` describes.

    `value(j, short)` is candidate j if its estimate overstates the truth by `short`.
    """

    value: Callable[[int, np.ndarray], np.ndarray]
    scores: np.ndarray
    mix: np.ndarray
    units: np.ndarray

    @cached_property
    def errors(self) -> np.ndarray:
        variances = np.einsum("bj,bc,cj->j", self.mix, self.scores.T @ self.scores, self.mix)
        return np.hypot(np.sqrt(np.maximum(variances, 0)), _UNSEEN / np.maximum(self.units, 30))

    def at(self, errors: float) -> np.ndarray:
        return np.array([self.value(j, errors * error) for j, error in enumerate(self.errors)])

    @cached_property
    def near_best(self) -> np.ndarray:
        return np.flatnonzero(self.at(-_NEAR) >= self.at(_NEAR).max())


class Interval(NamedTuple):
    least: float
    most: float
    lower: float
    upper: float


class Potential:
    """What the arms show of the outcome `y` at one treatment, which the rows `seen` have."""

    def __init__(self, design: Design, arms: list[Arm], seen: np.ndarray, y: np.ndarray) -> None:
        self.design, self.arms, self.seen, self.y = design, arms, seen, y

    @property
    def reach(self) -> float:
        """The largest share of the population that one arm shows."""
        return max((float(arm.shares @ self.seen) for arm in self.arms), default=0.0)

    def mean(self, values: np.ndarray, others: np.ndarray | None = None) -> Floors:
        """Of `values` between 0 and 1: E[values, X = x | Z = z] for each z (Manski 1990).

        `others` holds a binary outcome, where the treatment is binary too. That adds, for all pairs z and z',
        P(values = 1, x | z) + P(Y = 1, not x | z) + P(values = 1, x | z') + P(Y = 0, not x | z') - 1,
        which makes the floor sharp (Balke and Pearl 1997; for any number of z, Richardson and Robins 2014).
        """
        if not self.arms:
            return self._unknown(0.0)
        count, own = len(self.arms), self.seen * values
        parts = [own] if others is None else [own, own + ~self.seen * others, own + ~self.seen * (1 - others)]
        pairs = [(arm, part) for part in parts for arm in self.arms]
        unit = np.eye(len(pairs))
        joined = [] if others is None else list(permutations(range(count), 2))
        mix = np.column_stack([*unit[:count], *(unit[count + a] + unit[2 * count + b] for a, b in joined)])
        estimates = np.array([arm.shares @ part for arm, part in pairs]) @ mix - (mix.sum(axis=0) - 1)
        units = np.where(mix > 0, np.array([[arm.units] for arm, _ in pairs]), np.inf).min(axis=0)
        return Floors(lambda j, short: np.maximum(estimates[j] - short, 0), self._scores(pairs), mix, units)

    def quantile(self, level: float, sign: int, limit: float) -> Floors:
        """Of `sign` times the quantile, which is at least `limit`. The unseen share is put at that limit."""
        if not self.arms:
            return self._unknown(limit)
        order = self._order[::-sign]
        values = np.append(sign * self.y[order], limit)
        reached = [arm.shares[order].cumsum() for arm in self.arms]
        needed = 1 - level + _TIE if sign > 0 else level - _TIE

        def value(j: int, short: np.ndarray | float) -> np.ndarray:
            return values[reached[j].searchsorted(needed + short)]

        pairs = [(arm, self.seen & (sign * self.y >= value(j, 0))) for j, arm in enumerate(self.arms)]
        return Floors(value, self._scores(pairs), np.eye(len(pairs)), np.array([a.units for a in self.arms]))

    @cached_property
    def _order(self) -> np.ndarray:
        rows = np.flatnonzero(self.seen)
        return rows[np.argsort(self.y[rows], kind="stable")]

    def _scores(self, pairs: list[tuple[Arm, np.ndarray]]) -> np.ndarray:
        return np.array([self.design.sums(arm.scores(1.0 * values)) for arm, values in pairs]).T

    def _unknown(self, limit: float) -> Floors:
        scores = self.design.sums(np.zeros((len(self.y), 1)))
        return Floors(lambda _, short: np.full(np.shape(short), limit), scores, np.eye(1), np.array([np.inf]))


def effect_interval(
    below: tuple[Floors, Floors], above: tuple[Floors, Floors], confidence: float, offset: float = 0
) -> Interval:
    """The bounds sum(below) - offset and offset - sum(above), widened so as to cover the effect.

    The critical value c solves Phi(c + width / error) - Phi(-c) = confidence (Imbens and Manski 2004).
    """
    low, high = _Sum(*below, offset), _Sum(*above, offset)
    least, most, tail = low.best, -high.best, 1 - confidence
    if np.isfinite(most - least):
        error = max(least - low.limit(special.ndtr(-1)), -most - high.limit(special.ndtr(-1)), 1e-300)
        apart = min(max(most - least, 0), 10 * error) / error
        tail = special.ndtr(
            -optimize.brentq(lambda c: special.ndtr(c + apart) - special.ndtr(-c) - confidence, -1, 10)
        )
    lower, upper = low.limit(tail), -high.limit(tail)
    if least > most:  # sampling error can cross bounds that are close
        least = most = (least + most) / 2
    return Interval(least, most, min(lower, least), max(upper, most))


def excess_p_value(first: Floors, second: Floors) -> float:
    """For floors of two chances that add up to one, the evidence that some pair of them exceeds one."""
    errors = np.sqrt(first.errors[:, None] ** 2 + second.errors**2 + 2 * _covariances(first, second))
    excess = (first.at(0)[:, None] + second.at(0) - 1) / errors
    tails = special.stdtr(np.minimum.outer(first.units, second.units) - 1, -excess)
    return min(1.0, float(tails.min()) * max(int((excess > -2 * _NEAR).sum()), 1))


def _covariances(first: Floors, second: Floors) -> np.ndarray:
    return first.mix.T @ (first.scores.T @ second.scores) @ second.mix


class _Sum:
    def __init__(self, first: Floors, second: Floors, offset: float) -> None:
        self.first, self.second, self.offset = first, second, offset
        self.best = float(first.at(0).max() + second.at(0).max()) - offset
        scales = np.maximum(np.outer(first.errors, second.errors), 1e-300)
        self.correlations = np.clip(_covariances(first, second) / scales, -1, 1)

    def limit(self, tail: float) -> float:
        """A lower confidence limit: the least sum on the ellipse of two candidates' errors.

        For means that is the estimate less t standard errors. The best of several pairs is biased upward, so
        those that could be the best share the `tail`.
        """
        first, second = self.first, self.second
        rows, columns = first.near_best, second.near_best
        rho = self.correlations[np.ix_(rows, columns)][..., None]
        units = np.minimum.outer(first.units[rows], second.units[columns])[..., None]
        radius = -special.stdtrit(units - 1, tail / rho.size)
        one, other = radius * np.cos(_ANGLES), radius * np.cos(_ANGLES - np.arccos(rho))
        sums = np.stack([first.value(j, one[at] * first.errors[j]) for at, j in enumerate(rows)])
        sums += np.stack(
            [second.value(k, other[:, at] * second.errors[k]) for at, k in enumerate(columns)], 1
        )
        return float(sums.min(axis=2).max()) - self.offset
