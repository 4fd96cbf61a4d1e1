"""The rungs of the ladder that need no fitted model."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.margins import quantiles
from divcore.data.values import as_numbers, is_categorical
from divcore.diagnostics.finding import Finding, not_computed
from divcore.diagnostics.relevance import LEVEL
from divcore.estimate.layout import Layout
from divcore.robustness import names
from divcore.robustness.arms import Arm, instrument_arms, window_arms
from divcore.robustness.design import FEW_VALUES, Design, NotApplicable
from divcore.robustness.floors import Interval, Potential, effect_interval, excess_p_value
from divcore.robustness.programme import MOST_TYPES, sharp_bounds
from divcore.study.questions import Questions

# A treatment counts as discrete if one value has this share of the rows.
_ATOM = 0.05

Row = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """`low` and `high` are the least and the greatest value that it could take under any treatment."""

    name: str
    y: np.ndarray
    low: float
    high: float
    binary: bool

    @classmethod
    def of(cls, design: Design, name: str) -> "Outcome":
        y = design.sample.y[name].to_numpy()
        low, high = float(y.min()), float(y.max())
        binary = bool(((y == low) | (y == high)).all())
        if binary or name in design.sample.outcome_levels:
            return cls(name, y, low, high, binary)
        return cls(name, y, 0.0 if low == 0 and (y == 0).sum() > 1 else -math.inf, math.inf, False)

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.high)


class Ladder:
    """Bounds on the effects of one treatment. `rows` and `findings` grow with each outcome that is added."""

    def __init__(self, design: Design, layout: Layout, questions: Questions) -> None:
        if design.sample.x.shape[1] > 1:
            raise NotApplicable("Bounds are computed for one treatment at a time.")
        self.design, self.questions, self.labels = design, questions, layout.end.labels.to_dict("records")
        self.column = design.sample.x.iloc[:, 0]
        self.starts, self.ends = (
            as_numbers(side.x.iloc[:, 0]).tolist() for side in (layout.start, layout.end)
        )
        self.points = sorted({*self.starts, *self.ends})
        self.taken, counts = np.unique(design.x, return_counts=True)
        self.discrete = is_categorical(self.column) or counts.max() > max(_ATOM * len(design.x), 2)
        self.rows: list[Row] = []
        self.findings: list[Finding] = []
        self.arms = instrument_arms(design) if self.discrete else []
        self.windows: dict[float, list[Arm]] = {point: [] for point in self.points}
        if not self.discrete and self._instrument_is_continuous():
            self.windows = window_arms(design, self.points)

    def add(self, name: str, monotone_refuted: bool) -> None:
        design, outcome = self.design, Outcome.of(self.design, name)
        valid = {x: [Potential(design, self.arms, design.x == x, outcome.y)] for x in self.points}
        if self.discrete:
            self.findings.append(self._inequality(outcome))
            if self.findings[-1].status == "warning":
                reason = "The data contradict a valid instrument, so no bounds that assume one are given."
                self.findings.append(not_computed(names.BOUNDS, name, reason))
                return
        rungs, shown = {names.VALID: list(self._rung(outcome, valid))}, valid
        unordered = is_categorical(self.column) and not self.column.cat.ordered and len(self.taken) > 2
        if not self.discrete:
            everyone = np.ones(len(design.x), dtype=bool)
            sides = {x: [[arm] for arm in arms] or [[]] for x, arms in self.windows.items()}
            shown = {x: [Potential(design, arms, everyone, outcome.y) for arms in sides[x]] for x in sides}
            rungs[names.ONE_RANK] = list(self._rung(outcome, shown))
        elif not (unordered or monotone_refuted):
            # Where the data allow it, it narrows nothing (Balke and Pearl 1997).
            rungs[names.MONOTONE] = rungs[names.VALID]
        self.rows += [row | {"assumptions": rung} for rung, rows in rungs.items() for row in rows]
        reaches = (min(side.reach for side in shown[x]) for x in (self.starts[0], self.ends[0]))
        sentences = [self._reach(*reaches), *_range(outcome)]
        if names.MONOTONE in rungs:
            sentences.append("Monotone take-up narrows nothing, since it shows no one else's outcome.")
        elif monotone_refuted:
            sentences.append("The rung for monotone take-up is left out, since Kitagawa's test rejects it.")
        self.findings.append(not_computed(names.BOUNDS, name, " ".join(sentences)))

    def _instrument_is_continuous(self) -> bool:
        z = self.design.sample.z
        return any(not is_categorical(z[name]) and z[name].nunique() > FEW_VALUES for name in z)

    def _rung(self, outcome: Outcome, potentials: dict[float, list[Potential]]) -> Iterator[Row]:
        """The outcome at a continuous x lies between those on its two sides, so the bounds span both."""
        for labels, x0, x1 in zip(self.labels, self.starts, self.ends, strict=True):
            row: Row = {"outcome": outcome.name, **{key: labels[key] for key in ("treatment", "x0", "x1")}}
            pairs = list(product(potentials[x0], potentials[x1]))
            mean = _spanning(self._mean(outcome, *pair) for pair in pairs)
            if outcome.bounded and self.discrete and {x0, x1} <= set(self.taken):
                mean = self._sharpened(mean, outcome, x0, x1)
            yield row | {"estimand": "ate", "level": math.nan} | mean._asdict()
            for level in () if outcome.binary else self.questions.levels:
                found = _spanning(self._quantile(outcome, level, *pair) for pair in pairs)
                yield row | {"estimand": "qte", "level": level} | found._asdict()

    def _quantile(self, outcome: Outcome, level: float, start: Potential, end: Potential) -> Interval:
        below = end.quantile(level, 1, outcome.low), start.quantile(level, -1, -outcome.high)
        above = end.quantile(level, -1, -outcome.high), start.quantile(level, 1, outcome.low)
        return effect_interval(below, above, self.questions.confidence)

    def _mean(self, outcome: Outcome, start: Potential, end: Potential) -> Interval:
        if not outcome.bounded:
            return Interval(-math.inf, math.inf, -math.inf, math.inf)
        span = outcome.high - outcome.low
        up = (outcome.y - outcome.low) / span
        others = up if outcome.binary and len(self.taken) == 2 else None
        below = end.mean(up, others), start.mean(1 - up, others)
        above = end.mean(1 - up, others), start.mean(up, others)
        # A floor of 1 - Y is one more than that of -Y.
        found = effect_interval(below, above, self.questions.confidence, offset=1)
        return Interval(*(span * value for value in found))

    def _sharpened(self, mean: Interval, outcome: Outcome, x0: float, x1: float) -> Interval:
        """Where no closed form is sharp. The sampling limits stay those of the wider bounds."""
        values, codes = np.unique(outcome.y, return_inverse=True)
        shape = len(self.taken), len(values)
        if shape == (2, 2) or shape[0] * math.log2(shape[1]) > math.log2(MOST_TYPES):
            return mean
        places = self.taken.searchsorted(self.design.x) * len(values) + codes
        cells = np.array(
            [np.bincount(places, arm.shares, math.prod(shape)).reshape(shape) for arm in self.arms]
        )
        sharp = sharp_bounds(cells, values, *self.taken.searchsorted([x0, x1]))
        return mean._replace(least=sharp[0], most=sharp[1]) if sharp else mean

    def _inequality(self, outcome: Outcome) -> Finding:
        """P(Y <= y, X = x | z) + P(Y > y, X = x | z') <= 1 for a valid instrument (Pearl 1995)."""
        design, y = self.design, outcome.y
        cuts = [outcome.low] if outcome.binary else quantiles(y, np.arange(1, 8) / 8, design.weights)
        others = 1.0 * (y > outcome.low) if outcome.binary and len(self.taken) == 2 else None
        p_values = []
        shares = np.max([np.bincount(self.taken.searchsorted(design.x), a.shares) for a in self.arms], axis=0)
        # The two chances can pass one only at a treatment that half of some arm takes.
        for x, cut in product(self.taken[shares > 0.5], np.unique(cuts)):
            potential = Potential(design, self.arms, design.x == x, y)
            sides = (potential.mean(1.0 * side, others) for side in (y <= cut, y > cut))
            p_values.append(excess_p_value(*sides))
        p_value = min(1.0, min(p_values, default=1.0) * max(len(p_values), 1))
        if p_value >= LEVEL:
            meaning = "The data are possible under a valid instrument. That cannot show that it is valid."
            return Finding(names.INEQUALITY, outcome.name, math.nan, p_value, "ok", meaning)
        meaning = (
            f"The instrumental inequality fails: the data contradict a valid instrument. Among rows with the "
            f"same {self.column.name}, it goes with larger differences in {outcome.name} than "
            "selection allows."
        )
        return Finding(names.INEQUALITY, outcome.name, math.nan, p_value, "warning", meaning)

    def _reach(self, start: float, end: float) -> str:
        name = self.column.name
        if not (self.discrete or self._instrument_is_continuous()):
            return (
                "An instrument with few values brings almost no one to a given value of a continuous "
                f"{name}, so the data alone bound nothing, and the answer rests on the form of the model."
            )
        if not self.discrete and min(start, end) == 0:
            return f"Too few rows lie on both sides of the contrast's values of {name} to bound its effect."
        which = "first contrast" if len(self.labels) > 1 else "contrast"
        return (
            f"The data show the outcome of {start:.0%} of people at the start of the {which} in {name}, and "
            f"of {end:.0%} at its end. The bounds leave the others' outcomes free, and a point estimate "
            "fills them in by its model."
        )


def _spanning(intervals: Iterable[Interval]) -> Interval:
    least, most, lower, upper = zip(*intervals, strict=True)
    return Interval(min(least), max(most), min(lower), max(upper))


def _range(outcome: Outcome) -> Iterator[str]:
    if not outcome.bounded:
        floor = " It is taken never to be negative." if outcome.low == 0 else ""
        yield f"The outcome has no known limit, so its mean is unbounded. Only quantiles have bounds.{floor}"


def bounds_table(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=names.BOUND_COLUMNS)
