"""The terms that an equation starts with, and those it may grow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import torch

from divcore.div.equation import Equation
from divcore.div.layers import Head, Layer, Term, squash
from divcore.div.rows import Rows
from divcore.div.warp import Grid

COST = 3.0
"""Log evidence that any new term must bring. One of many like it also pays the log of their number."""

SHAPE_COST_PER_ROW = 5e-4
"""In a large sample, changes of shape too slight to matter are still detectable. This leaves them out."""

LINK_COST = 6.0
"""What a first link pays on top. It can mimic heavy-tailed noise in the data, yet not under intervention."""

MOST_CURVED = 40
MOST_PAIRED = 24


@dataclass(frozen=True)
class Roles:
    """What an equation reads. Covariates are the input "w", if there is one."""

    driver: str | None  # the instruments for a treatment, the treatments for an outcome
    noises: tuple[str, ...] = ()
    anchors: tuple[str, ...] = ()
    linear: bool = False  # only the noise's shape may grow
    mean_only: bool = False
    link: bool = True

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.driver or "w", "w", *self.noises, *self.anchors)

    def allows(self, head: Head, binary: bool) -> bool:
        if self.mean_only or binary:
            return head == "location" and not self.linear
        return head == "noise" or (not self.linear and (self.link or head != "link"))


def _sigmoids(source: str, column: int, low: float, high: float, width: float) -> Layer:
    count = math.ceil((high - low) / (1.25 * width)) + 1
    return Layer(source, (column,), "sigmoid", tuple(np.linspace(low, high, max(count, 3)).tolist()), width)


class _Column:
    """The layers that can read one input column."""

    def __init__(self, rows: Rows, source: str, column: int) -> None:
        self.source, self.column = source, column
        values = rows.inputs[source][..., column].flatten().sort().values.cpu()
        self.values, self.levels = values.numpy(), values.unique_consecutive().numpy()
        self.low, self.high = np.quantile(squash(values).numpy(), [0.0005, 0.9995])
        self.linear = Layer(source, (column,))
        self.square = Layer(source, (column,), "square")
        self.curved = len(self.levels) > 2

    def smooth(self, width: float) -> Layer:
        return _sigmoids(self.source, self.column, self.low - width / 2, self.high + width / 2, width)

    def cuts(self, activation: str, count: int) -> Layer:
        """Units midway between neighbouring observed values, at evenly spaced quantiles."""
        quantiles = np.quantile(self.values, np.linspace(0.01, 0.99, count), method="nearest")
        index = np.unique(np.searchsorted(self.levels, quantiles).clip(max=len(self.levels) - 2))
        centres = (self.levels[index] + self.levels[index + 1]) / 2
        if activation == "hinge":
            return Layer(self.source, (self.column,), "hinge", tuple(self.levels[index].tolist()))
        return Layer(self.source, (self.column,), "step", tuple(centres.tolist()))

    def logs(self) -> Layer:
        gaps = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)
        return Layer(self.source, (self.column,), "log", tuple(float(self.levels[0] - g) for g in gaps), 1e-3)

    def each_level(self) -> Layer:
        reach = float(np.diff(self.levels).min()) / 2
        return Layer(self.source, (self.column,), "level", tuple(self.levels.tolist()), reach)


def _offer(head: Head, *layers: Layer, rivals: float = 1, pool: bool = False) -> Term:
    return Term(head, layers, tuned=True, cost=COST + math.log(rivals), pool=pool)


def _whole(rows: Rows, source: str) -> Layer:
    return Layer(source, tuple(range(rows.inputs[source].shape[-1])))


def starting_terms(equation: Equation, rows: Rows, roles: Roles) -> tuple[Term, ...]:
    terms = [Term("location")]
    for source in (roles.driver, "w", *roles.noises):
        if source in rows.inputs:
            # Many instruments, fitted freely, would learn the confounder by heart.
            shrunk = source == "z" and rows.inputs[source].shape[-1] > 3
            terms.append(Term("location", (_whole(rows, source),), tuned=shrunk))
    terms += [Term("location", (_whole(rows, source),), penalty=0.1) for source in roles.anchors]
    axis = equation.axis
    if not axis.binary:
        terms.append(Term("scale"))
    inner = axis.lower[axis.lower.isfinite() & axis.upper.isfinite()]
    if len(inner) and not axis.discrete:
        segments = torch.searchsorted(equation.link_grid.knots, inner - 1e-9).unique().tolist()
        terms.append(Term("link", (_segments(segments),), penalty=0.1))
    return tuple(terms)


def _segments(indices: Sequence[int]) -> Layer:
    return Layer("segments", (Grid.INDEX,), "level", tuple(map(float, indices)), 0.5)


def smooth_warp(head: Head, width: float) -> Term:
    return replace(_offer(head, _sigmoids("segments", Grid.SCORE, -2.7, 2.7, width), rivals=2), penalty=1.0)


def _warp_terms(equation: Equation) -> Iterator[Term]:
    axis, grid = equation.axis, equation.link_grid
    yield _offer("link", Layer("segments", (Grid.TAILS,)), rivals=3)
    if axis.floor == 0:
        yield _offer("link", Layer("segments", (Grid.POWER,)))
    if axis.discrete:
        yield _offer("link", _segments(range(len(grid.shares))))
    for width in (1.2, 0.5):
        yield smooth_warp("link", width)
    yield _offer("noise", Layer("segments", (Grid.TAILS,)))
    for width in (0.9, 0.3):
        yield smooth_warp("noise", width)


def _driver_terms(driver: _Column, noises: Sequence[_Column], rivals: int) -> Iterator[Term]:
    yield _offer("location", driver.square, rivals=rivals)
    yield _offer("location", driver.logs(), rivals=3 * rivals, pool=True)
    yield _offer("location", driver.cuts("step", 200), rivals=30 * rivals, pool=True)
    yield _offer("location", driver.cuts("hinge", 50), rivals=10 * rivals, pool=True)
    if len(driver.levels) <= 60:
        yield _offer("location", driver.each_level(), rivals=rivals)
    for width in (1.2, 0.5, 0.22, 0.1):
        yield _offer("location", driver.smooth(width), rivals=rivals)
    yield _offer("scale", driver.cuts("hinge", 25), rivals=10 * rivals, pool=True)
    head: Head
    for head in ("scale", "skew"):
        yield _offer(head, driver.cuts("step", 50), rivals=20 * rivals, pool=True)
        for width in (1.2, 0.5, 0.22) if head == "scale" else (0.5,):
            yield _offer(head, driver.smooth(width), rivals=rivals)
    yield _offer("tilt", driver.smooth(0.5), rivals=rivals)
    if driver.source == "z":
        yield _offer("scale", driver.smooth(0.1), rivals=rivals)
    for noise in noises:
        crowd = rivals * len(noises)
        yield _offer("location", driver.cuts("step", 50), noise.linear, rivals=20 * crowd, pool=True)
        for width in (1.2, 0.5, 0.22):
            yield _offer("location", driver.smooth(width), noise.linear, rivals=crowd)
        yield _offer("location", driver.smooth(0.5), noise.square, rivals=crowd)
        yield _offer("tilt", driver.cuts("step", 50), noise.linear, rivals=20 * crowd, pool=True)
        yield _offer("tilt", driver.smooth(0.5), noise.linear, rivals=crowd)
        for head in ("location", "scale"):
            yield _offer(head, driver.smooth(1.0), noise.smooth(1.2), rivals=crowd)


def _noise_terms(noise: _Column, drivers: Layer | None, rivals: int) -> Iterator[Term]:
    head: Head
    for head in ("location", "scale"):
        yield _offer(head, noise.square, rivals=rivals)
        yield _offer(head, noise.smooth(1.0), rivals=rivals)
        if drivers:
            yield _offer(head, drivers, noise.linear, rivals=rivals)
    yield _offer("location", noise.smooth(0.4), rivals=rivals)
    yield _offer("tilt", noise.smooth(1.0), rivals=rivals)
    if drivers:
        yield _offer("location", drivers, noise.smooth(1.0), rivals=rivals)
    for head in ("scale", "skew"):
        yield _offer(head, noise.linear, rivals=rivals)


def _moved_units(equation: Equation) -> Iterator[Term]:
    """Each step or hinge of the location at nearby centres, so that it can settle between grid points."""
    offsets = np.r_[-np.geomspace(0.15, 0.002, 16), np.geomspace(0.002, 0.15, 16)]
    for term in equation.terms:
        if term.head == "location" and term.cost > 0 and term.layers[0].activation in ("step", "hinge"):
            moved = replace(term.layers[0], centres=tuple((term.layers[0].centres[0] + offsets).tolist()))
            yield replace(term, layers=(moved, *term.layers[1:]), pool=True)


class Catalogue:
    """Everything that one equation may grow. What it holds for covariates follows what has been chosen."""

    def __init__(self, equation: Equation, rows: Rows, roles: Roles) -> None:
        self.roles, self.surcharge, rows = roles, len(rows) * SHAPE_COST_PER_ROW, rows.thinned(20_000)
        self.noises = [_Column(rows, name, 0) for name in roles.noises]
        self.drivers = _whole(rows, roles.driver) if roles.driver else None
        self.driver_columns = self._columns(rows, roles.driver)
        self.covariates = self._columns(rows, "w")
        curved = [column for column in self.driver_columns if column.curved][:MOST_CURVED]
        self.standing = [*_warp_terms(equation), _offer("skew")]
        for column in curved:
            self.standing += _driver_terms(column, self.noises if len(curved) < 4 else [], len(curved))
        for a, b in combinations(curved[:4], 2):
            self.standing.append(_offer("location", a.smooth(1.0), b.smooth(1.0), rivals=len(curved)))
        for noise in self.noises:
            self.standing += _noise_terms(noise, self.drivers, len(self.noises))
        if self.drivers:
            self.standing += [
                _offer("scale", self.drivers),
                _offer("skew", self.drivers),
                _offer("tilt", self.drivers),
            ]
            if 1 < self.drivers.size <= MOST_PAIRED:
                pairs = self.drivers.size**2
                self.standing.append(_offer("location", self.drivers, self.drivers, rivals=pairs, pool=True))

    @staticmethod
    def _columns(rows: Rows, source: str | None) -> list[_Column]:
        if source is None or source not in rows.inputs:
            return []
        return [_Column(rows, source, column) for column in range(rows.inputs[source].shape[-1])]

    def offers(self, equation: Equation) -> list[Term]:
        terms = self.standing + (list(self._covariate_terms(equation)) if self.covariates else [])
        known = {term.key for term in equation.terms}
        first_link = equation.link.identity and not equation.axis.discrete
        surcharges = {"location": 0, "link": self.surcharge + 2 * LINK_COST * first_link}
        offers = [
            replace(term, cost=term.cost + surcharges.get(term.head, self.surcharge))
            for term in terms
            if self.roles.allows(term.head, equation.axis.binary)
            and (equation.tilted or term.head != "tilt")
            and term.key not in known
        ]
        return offers + list(_moved_units(equation))

    def doubts(self, equation: Equation) -> list[Term]:
        """The main ways to depart from the fit that the data may have been too few to show."""
        terms = [
            _offer("location", column.smooth(0.5)) for column in self.driver_columns[:3] if column.curved
        ]
        terms += [_offer("location", noise.smooth(1.0)) for noise in self.noises]
        terms += [_offer("scale", noise.linear) for noise in self.noises]
        if self.drivers:
            terms += [
                _offer("scale", self.drivers),
                *(_offer("location", self.drivers, n.linear) for n in self.noises),
            ]
        known = {term.key for term in equation.terms}
        return [t for t in terms if self.roles.allows(t.head, equation.axis.binary) and t.key not in known]

    def _covariate_terms(self, equation: Equation) -> Iterator[Term]:
        count = len(self.covariates)
        every = Layer("w", tuple(range(count)))
        ranked, engaged = self._by_importance(equation, every)
        leading = replace(every, columns=tuple(sorted(column.column for column in ranked[:MOST_PAIRED])))
        partners = [noise.linear for noise in self.noises]
        partners += [self.drivers] if self.drivers and self.drivers.size <= 10 else []
        for partner in partners:
            yield _offer("location", partner, every, rivals=count * partner.size, pool=True)
            yield _offer("location", partner, leading)
            yield _offer("scale", partner, leading, rivals=count * partner.size, pool=True)
        for head in ("scale", "skew", "tilt"):
            yield _offer(head, every, rivals=count, pool=True)
            yield _offer(head, leading)
        yield _offer("location", leading, leading, rivals=leading.size**2 / 2 + 1, pool=True)
        curved = [column for column in ranked if column.curved][:MOST_CURVED]
        for column in curved:
            yield _offer("location", column.square, rivals=len(curved))
            yield _offer("location", column.smooth(0.5), rivals=len(curved))
            yield _offer("scale", column.smooth(1.2), rivals=len(curved))
            if self.drivers and self.drivers.size <= 3:
                yield _offer("location", self.drivers, column.smooth(1.0), rivals=len(curved))
        close = [column for column in curved if column.column in engaged or len(curved) <= 3][:5]
        for column in close:
            yield _offer("location", column.cuts("step", 50), rivals=20 * len(close), pool=True)
            for width in (1.2, 0.22):
                yield _offer("location", column.smooth(width), rivals=len(close))
            for driver in [driver for driver in self.driver_columns if driver.curved][:2]:
                yield _offer("location", driver.smooth(0.8), column.smooth(1.2), rivals=len(close))
        for a, b in combinations(close, 2):
            yield _offer("location", a.smooth(1.0), b.smooth(1.0), rivals=len(close) ** 2)
        for driver in [driver for driver in self.driver_columns if driver.curved][:2]:
            yield _offer("location", driver.square, leading, rivals=count, pool=True)
            for column in [column for column in ranked if column.column in engaged][:3]:
                yield _offer("location", driver.smooth(0.5), column.linear, rivals=count)

    def _by_importance(self, equation: Equation, every: Layer) -> tuple[list[_Column], set[int]]:
        """Covariates that a grown term reads come first, then the others by their linear weight."""
        pairs = zip(equation.terms, equation.term_weights, strict=True)
        weights = next(weights for term, weights in pairs if term.layers == (every,)).abs().tolist()
        layers = [layer for term in equation.terms if term.tuned for layer in term.layers]
        engaged = {layer.columns[0] for layer in layers if layer.source == "w" and len(layer.columns) == 1}
        ranked = sorted(self.covariates, key=lambda c: (c.column not in engaged, -weights[c.column]))
        return ranked, engaged
