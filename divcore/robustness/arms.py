"""Rows reweighted to stand for as much of the population as they can.

If being a member is unrelated to the potential outcomes given C, and has chance e(C), then for h >= 0

    E[h] >= E[member h / max(e(C), floor)].

The weights add up to less than one where e(C) is under the floor. Bounds leave that share's outcomes free.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from divcore.data.margins import quantiles
from divcore.diagnostics.adjustment import standardised
from divcore.numerics.splines import truncated_powers
from divcore.robustness.design import Design, NotApplicable

_LEAST_UNITS = 2.5
_LEAST_SIDE_ROWS = 10
_MOST_LOGIT_COLUMNS = 60
_MOST_LOGIT_CELLS = 3_000_000
_NEARLY_ALL = 0.95
_RIDGE = 0.02


@dataclass(frozen=True)
class Arm:
    """`shares` is zero outside the members. `reach_scores` are the rows' errors in the sum of the shares."""

    shares: np.ndarray
    reach_scores: np.ndarray
    units: float

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Each row's error in `shares @ values`. Taking the weights as known overstates it."""
        mean = self.shares @ values / self.shares.sum()
        own = self.shares * (values - mean) * np.sqrt(self.units / (self.units - 1))
        return own + mean * self.reach_scores


def instrument_arms(design: Design) -> list[Arm]:
    """One for each group of the instrument."""
    members = design.groups[:, None] == np.arange(design.groups.max() + 1)
    curves = design.curves(design.w, 1.0 * members)
    arms = [arm for member in members.T for arm in _reweighted(design, [member], curves)]
    if len(arms) < 2:
        raise NotApplicable("Too few rows or clusters share a value of the instrument.")
    if min(arm.shares.sum() for arm in arms) < _NEARLY_ALL:
        # Groups that miss part of the population may show less than all rows do, without any instrument.
        arms.append(Arm(design.weights / len(members), np.zeros(len(members)), design.units(design.weights)))
    return arms


def window_arms(design: Design, points: list[float]) -> dict[float, list[Arm]]:
    """For each point the rows just below it and those just above, weighted to the ranks of the noise.

    Given that rank and the covariates, the treatment is unconfounded (Imbens and Newey 2009, Theorem 1).
    """
    if design.sample.fixed_effects:
        raise NotApplicable("They need the rank of each row's treatment noise, which fixed effects blur.")
    controls, x = _controls(design), design.x
    units = design.units(design.weights)
    share = min(0.25, 1.6 * np.sqrt(units * len(x)) ** (-1 / 3))
    half = 1.2 * share * np.ptp(quantiles(x, [0.25, 0.75], design.weights))
    splines = np.column_stack([_hinges(column, 9) for column in controls.T])
    arms: dict[float, list[Arm]] = {}
    for point in points:
        # A rank counts as reached only if it is seen on both sides.
        sides = [(point - half <= x) & (x < point), (point <= x) & (x <= point + half)]
        arms[point] = []
        if min(side.sum() for side in sides) >= _LEAST_SIDE_ROWS:
            curves = design.curves(np.column_stack([controls, design.w]), 1.0 * np.column_stack(sides))
            arms[point] = _reweighted(design, sides, np.column_stack([splines, curves]))
    return arms


def _controls(design: Design) -> np.ndarray:
    """The noise R of X = m(Z, W) + s(Z, W) R, and the X that R and W give at an average instrument."""
    inputs, x = np.column_stack([design.z, design.w]), standardised(design.x[:, None])
    left = design.projection(np.column_stack([inputs, design.curves(inputs, x)])).residuals(x)
    sizes = np.minimum(np.abs(left), np.quantile(np.abs(left), 0.99))
    spread = design.projection(np.column_stack([inputs, design.curves(inputs, sizes)]))
    scale = np.maximum(sizes - spread.residuals(sizes), sizes.mean() / 4)
    # Both must be functions of R and W alone, or they would give the treatment away.
    parts, noise = np.column_stack([x - left, scale]), (left / scale)[:, 0]
    centre, typical = (parts - design.given_covariates(parts).residuals(parts)).T
    return standardised(np.column_stack([noise, centre + typical * noise]))


def _reweighted(design: Design, parts: list[np.ndarray], terms: np.ndarray) -> list[Arm]:
    """An arm for each set of members, weighted to those whom all the sets reach. None if one is too small."""
    weights = design.weights / design.weights.sum()
    if min(design.units(weights * part) for part in parts) < _LEAST_UNITS:
        return []
    chances = np.maximum([_chance(design, part, terms) for part in parts], 1e-300)
    floors = np.array([[weights @ part / part.sum() ** (1 / 3)] for part in parts])
    reached = np.minimum(chances / floors, 1).min(axis=0)
    reach, arms = weights @ reached, []
    for shares in weights * np.array(parts) * (reached / chances):
        # The model may see members where there are none, and the members may count for more than there is.
        shares *= reach / max(shares.sum(), reach, 1e-300)
        arms.append(Arm(shares, weights * (reached - reach), design.units(shares)))
    return arms if all(arm.units >= _LEAST_UNITS for arm in arms) else []


def _chance(design: Design, member: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """A logit on the covariates, `terms`, and a spline in the linear index of them all."""
    target, everything = 1.0 * member[:, None], np.column_stack([design.w, terms])
    index = (target - design.projection(everything).residuals(target))[:, 0]
    if index.std() < 1e-9:
        return index
    own = everything if design.w.shape[1] <= _MOST_LOGIT_COLUMNS else terms
    columns = np.column_stack([np.ones(len(index)), standardised(np.column_stack([own, _hinges(index, 4)]))])
    rows = np.random.default_rng(0).permutation(len(index))[: _MOST_LOGIT_CELLS // columns.shape[1]]
    return expit(columns @ _logit_slopes(columns[rows], target[rows, 0], design.weights[rows]))


def _logit_slopes(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton's method with halved steps. The first column is the intercept."""
    ridge = np.r_[0, np.full(columns.shape[1] - 1, _RIDGE)]

    def loss(slopes: np.ndarray) -> float:
        odds = columns @ slopes
        return weights @ (np.logaddexp(0, odds) - target * odds) + ridge @ slopes**2 / 2

    slopes = np.zeros(columns.shape[1])
    slopes[0] = logit(np.clip(np.average(target, weights=weights), 1e-9, 1 - 1e-9))
    for _ in range(50):
        chance, before = expit(columns @ slopes), loss(slopes)
        curvature = columns.T @ (columns * (weights * chance * (1 - chance))[:, None]) + np.diag(ridge + 1e-9)
        step = np.linalg.solve(curvature, columns.T @ (weights * (target - chance)) - ridge * slopes)
        while (after := loss(slopes + step)) > before + 1e-9:
            step /= 2
        slopes += step
        if before - after < 1e-6:
            break
    return slopes


def _hinges(column: np.ndarray, knots: int) -> np.ndarray:
    """A linear spline."""
    places = np.quantile(column, np.linspace(0, 1, knots + 2)[1:-1])
    hinges = truncated_powers(column, places, 1)
    return np.column_stack([column, hinges[:, hinges.std(axis=0) > 1e-6 * column.std()]])
