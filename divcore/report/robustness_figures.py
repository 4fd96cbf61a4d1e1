"""Figures of the bounds, and of the effect as the instrument's direct effect varies."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from divcore.report import style
from divcore.report.effect_figures import split
from divcore.robustness import names
from divcore.tables import text

CONTRAST = ["outcome", "treatment", "x0", "x1"]
MAX_CONTRASTS = 4
MAX_LEVELS = 5


def ladder(bounds: pd.DataFrame) -> Figure:
    """One panel a contrast, with a block of rungs for the mean and for each quantile."""
    parts = [_some_levels(part) for part in split(bounds, CONTRAST, MAX_CONTRASTS)]
    height = max(0.9 + 0.13 * len(part) + 0.1 * part["level"].nunique(dropna=False) for part in parts)
    figure, axes = style.panels(len(parts), min(2, len(parts)), max(height, 1.7))
    for ax, rows in zip(axes, parts, strict=True):
        ends = rows[["least", "most", "lower", "upper"]].to_numpy(dtype=float)
        finite = np.append(ends[np.isfinite(ends)], 0)
        pad = 0.08 * np.ptp(finite) or 1.0
        edges, place, ticks = (finite.min() - pad, finite.max() + pad), 0.0, {}
        for level, rungs in rows.groupby("level", sort=False, dropna=False):
            name = "Mean" if pd.isna(level) else f"{text.percent(float(str(level)))} quantile"
            ticks[place + (len(rungs) - 1) / 2] = name
            for _, rung in rungs.iterrows():
                _rung(ax, rung, place, edges)
                place += 1
            place += 0.9
        ax.axvline(0, color=style.GREY, linewidth=0.6, zorder=1)
        ax.set_yticks(list(ticks), list(ticks.values()))
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
        ax.set(xlim=edges, ylim=(place - 1.1, -0.8))
        ax.locator_params(axis="x", nbins=6)
        first = rows.iloc[0]
        style.label(
            ax, f"Effect on {first.outcome}", title=text.contrast(first.treatment, first.x0, first.x1)
        )
    style.shared_legend(figure)
    return figure


def _some_levels(rows: pd.DataFrame) -> pd.DataFrame:
    levels = rows["level"].dropna().unique()
    if len(levels) <= MAX_LEVELS:
        return rows
    shown = levels[np.linspace(0, len(levels) - 1, MAX_LEVELS).round().astype(int)]
    return rows[rows["level"].isna() | rows["level"].isin(shown)]


def _rung(ax: Axes, rung: Any, place: float, edges: tuple[float, float]) -> None:
    colours = {names.VALID: "#a6a6a6", names.MONOTONE: style.PALETTE[4], names.ONE_RANK: style.PALETTE[4]}
    colour, label = (
        colours.get(rung.assumptions, style.PALETTE[0]),
        rung.assumptions[0].upper() + rung.assumptions[1:],
    )
    ax.plot(np.clip([rung.lower, rung.upper], *edges), [place] * 2, color=colour, linewidth=1)
    if rung.assumptions not in colours:
        ax.plot(rung.least, place, "o", color=colour, markersize=4.5, label=label)
        return
    bar: dict[str, Any] = {"linewidth": 4, "solid_capstyle": "butt", "label": label}
    inner = np.array(edges) + np.array([0.01, -0.01]) * np.ptp(edges)
    ax.plot(np.clip([rung.least, rung.most], *inner), [place] * 2, color=colour, **bar)
    for end, edge, marker in zip((rung.lower, rung.upper), inner, "<>", strict=True):
        if math.isinf(end):
            ax.plot(edge, place, marker, color=colour, markersize=6.5, markeredgewidth=0, clip_on=False)


def direct_effect(rows: pd.DataFrame) -> Figure:
    parts = split(rows, CONTRAST, MAX_CONTRASTS)
    figure, axes = style.panels(len(parts), min(2, len(parts)), 2.8)
    for ax, part in zip(axes, parts, strict=True):
        for line in split(part, ["method"]):
            look = style.method_style(line["method"].iloc[0])
            ax.plot(line["value"], line["estimate"], **look)
            ax.fill_between(
                line["value"], line["lower"], line["upper"], color=look["color"], alpha=0.13, linewidth=0
            )
            faces = np.where(line["computed"] == names.FIT, look["color"], "white").tolist()
            ax.scatter(
                line["value"],
                line["estimate"],
                16,
                faces,
                edgecolors=look["color"],
                zorder=look["zorder"] + 0.5,
            )
        ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
        ax.axvline(0, color=style.GREY, linewidth=0.6, zorder=1)
        ax.locator_params(axis="x", nbins=6)
        first = part.iloc[0]
        style.label(
            ax,
            f"Direct effect on {first.outcome} of one unit of {first.instrument}",
            f"Effect on the mean of {first.outcome}",
            text.contrast(first.treatment, first.x0, first.x1),
        )
    style.shared_legend(figure)
    return figure
