"""The terms on offer for a warp, a driving column and a noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from divcore.div.model.equation import Equation
from divcore.div.model.layers import Head, Layer, Term
from divcore.div.model.warp import Grid
from divcore.div.selection.units import Column, erf_units, segments

COST = 3.0
"""Log evidence that any new term must bring. One of many like it also pays the log of their number."""


def offer(head: Head, *layers: Layer, rivals: float = 1, pool: bool = False) -> Term:
    return Term(head, layers, tuned=True, cost=COST + math.log(rivals), pool=pool)


def smooth_warp(head: Head, width: float) -> Term:
    return replace(offer(head, erf_units("segments", Grid.SCORE, -2.7, 2.7, width), rivals=2), penalty=1.0)


def warp_terms(equation: Equation) -> Iterator[Term]:
    axis, grid = equation.axis, equation.link_grid
    yield offer("link", Layer("segments", (Grid.TAILS,)), rivals=3)
    if axis.floor == 0:
        yield offer("link", Layer("segments", (Grid.POWER,)))
    if axis.discrete:
        yield offer("link", segments(range(len(grid.shares))))
    for width in (1.2, 0.5):
        yield smooth_warp("link", width)
    yield offer("noise", Layer("segments", (Grid.TAILS,)))
    for width in (0.9, 0.3):
        yield smooth_warp("noise", width)


def driver_terms(driver: Column, noises: Sequence[Column], rivals: int) -> Iterator[Term]:
    yield offer("location", driver.square, rivals=rivals)
    yield offer("location", driver.logs(), rivals=3 * rivals, pool=True)
    yield offer("location", driver.cuts("step", 200), rivals=30 * rivals, pool=True)
    yield offer("location", driver.cuts("absolute", 50), rivals=10 * rivals, pool=True)
    if len(driver.levels) <= 60:
        yield offer("location", driver.each_level(), rivals=rivals)
    for width in (1.2, 0.5, 0.22, 0.1):
        yield offer("location", driver.smooth(width), rivals=rivals)
    yield offer("scale", driver.cuts("absolute", 25), rivals=10 * rivals, pool=True)
    head: Head
    for head in ("scale", "skew"):
        yield offer(head, driver.cuts("step", 50), rivals=20 * rivals, pool=True)
        for width in (1.2, 0.5, 0.22) if head == "scale" else (0.5,):
            yield offer(head, driver.smooth(width), rivals=rivals)
    yield offer("rank_shift", driver.smooth(0.5), rivals=rivals)
    if driver.source == "z":
        yield offer("scale", driver.smooth(0.1), rivals=rivals)
    for noise in noises:
        crowd = rivals * len(noises)
        yield offer("location", driver.cuts("step", 50), noise.linear, rivals=20 * crowd, pool=True)
        for width in (1.2, 0.5, 0.22):
            yield offer("location", driver.smooth(width), noise.linear, rivals=crowd)
        yield offer("location", driver.smooth(0.5), noise.square, rivals=crowd)
        yield offer("rank_shift", driver.cuts("step", 50), noise.linear, rivals=20 * crowd, pool=True)
        yield offer("rank_shift", driver.smooth(0.5), noise.linear, rivals=crowd)
        for head in ("location", "scale"):
            yield offer(head, driver.smooth(1.0), noise.smooth(1.2), rivals=crowd)


def noise_terms(noise: Column, drivers: Layer | None, rivals: int) -> Iterator[Term]:
    head: Head
    for head in ("location", "scale"):
        yield offer(head, noise.square, rivals=rivals)
        yield offer(head, noise.smooth(1.0), rivals=rivals)
        if drivers:
            yield offer(head, drivers, noise.linear, rivals=rivals)
    yield offer("location", noise.smooth(0.4), rivals=rivals)
    yield offer("rank_shift", noise.smooth(1.0), rivals=rivals)
    if drivers:
        yield offer("location", drivers, noise.smooth(1.0), rivals=rivals)
    for head in ("scale", "skew"):
        yield offer(head, noise.linear, rivals=rivals)


def moved_units(equation: Equation) -> Iterator[Term]:
    """Each step or kink of the location at nearby centres, so that it can settle between grid points."""
    offsets = np.r_[-np.geomspace(0.15, 0.002, 16), np.geomspace(0.002, 0.15, 16)]
    for term in equation.terms:
        if term.head == "location" and term.cost > 0 and term.layers[0].activation in ("step", "absolute"):
            moved = replace(term.layers[0], centres=tuple((term.layers[0].centres[0] + offsets).tolist()))
            yield replace(term, layers=(moved, *term.layers[1:]), pool=True)
