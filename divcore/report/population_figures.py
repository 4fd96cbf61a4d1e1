"""Figures of the compliers, of other populations and of the marginal treatment effect."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from divcore.estimate.record import MODEL_FREE
from divcore.report import style
from divcore.report.effect_figures import MAX_PANELS, limit_to_body, method_lines, split
from divcore.tables import display, population_text, text
from divcore.tables.files import select
from divcore.tables.population_text import QUESTION


def compliers(effects: pd.DataFrame, distributions: pd.DataFrame) -> Figure:
    """For each outcome, the quantile effects and both CDFs, beside the model-free ones."""
    parts = split(select(effects, estimand="qte"), QUESTION, MAX_PANELS // 2)
    figure, axes = style.panels(2 * len(parts), columns=2, height=2.9)
    for left, right, rows in zip(axes[::2], axes[1::2], parts, strict=True):
        first = rows.iloc[0]
        _quantile_effects(left, rows)
        left.set_title(style.wrapped(f"Compliers of {first.condition}", 42))
        arms = {"x": [first.x0, first.x1], **first[["outcome", "condition", "treatment", "held"]]}
        _cdfs(right, select(distributions, **arms))
    style.shared_legend(figure)
    return figure


def quantile_effects(effects: pd.DataFrame) -> Figure:
    parts = split(select(effects, estimand="qte"), QUESTION)
    figure, axes = style.panels(len(parts), min(len(parts), 2))
    for ax, rows in zip(axes, parts, strict=True):
        _quantile_effects(ax, rows, population_text.question(rows.iloc[0]))
    style.shared_legend(figure)
    return figure


def marginal_effects(effects: pd.DataFrame) -> Figure:
    """Against the rank of the treatment's noise: the effect on the mean, and on a few quantiles."""
    parts = split(effects.sort_values("rank", kind="stable"), display.CONTRAST, MAX_PANELS // 2)
    figure, axes = style.panels(2 * len(parts), columns=2, sharey="row")
    for left, right, rows in zip(axes[::2], axes[1::2], parts, strict=True):
        first, lines = rows.iloc[0], split(select(rows, estimand="qte"), ["level"], len(rows))
        method_lines(left, select(rows, estimand="ate"), "rank")
        for number, place in enumerate(np.unique(np.linspace(0, len(lines) - 1, 3).round().astype(int))):
            for line in lines[place : place + 1]:
                name = f"{text.percent(line['level'].iloc[0])} quantile"
                look = {"color": style.PALETTE[1 + number], "linestyle": style.DASHES[1 + number]}
                right.plot(line["rank"], line["estimate"], label=name, **look)
        for ax in (left, right):
            ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
            ax.set(xlim=(0, 1), xticks=np.linspace(0, 1, 5))
        axis = f"Rank of the noise of {first.treatment}"
        style.label(left, axis, f"Effect on {first.outcome}", f"Mean: {display.question(first)}")
        style.label(right, axis, title="Quantiles")
        right.set_visible(bool(lines))
    style.shared_legend(figure)
    return figure


def _quantile_effects(ax: Axes, rows: pd.DataFrame, title: str = "") -> None:
    outcome = rows["outcome"].iloc[0]
    method_lines(ax, rows, "level")
    ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
    ax.set(xlim=(0, 1), xticks=np.linspace(0, 1, 5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.label(ax, f"Quantile of {outcome}", f"Effect on {outcome}", title[:1].upper() + title[1:])


def _cdfs(ax: Axes, rows: pd.DataFrame) -> None:
    first, arms = rows.iloc[0], split(rows, ["x"], 2)
    steps, names = "steps-post" if first.discrete else "default", []
    for arm, value, height in zip(arms, text.settings(arm["x"].iloc[0] for arm in arms), (0, 1), strict=True):
        for line in split(arm, ["method"]):
            look = style.method_style(method := line["method"].iloc[0])
            look["linewidth"] = 1.0 + 1.0 * height
            ax.plot(line["y"], line["estimate"], drawstyle=steps, **look)
            if method == MODEL_FREE and "band_lower" in line:
                name = f"Model-free, {text.percent(first.confidence)} band"
                shade = {"color": look["color"], "alpha": 0.18, "linewidth": 0, "label": name}
                shade["step"] = "post" if first.discrete else None
                ax.fill_between(line["y"], line["band_lower"], line["band_upper"], **shade)
        names.append(style.wrapped(f"{('Thin', 'Thick')[height]}: {first.treatment} = {value}", 26))
    ax.text(0.98, 0.03, "\n".join(names), transform=ax.transAxes, ha="right", fontsize=7)
    ax.set_ylim(0, 1.02)
    if not first.discrete:
        limit_to_body(ax, select(rows, method=first.method).rename(columns={"estimate": "cdf"}))
        ax.locator_params(axis="x", nbins=4)
    style.label(ax, first.outcome, "Cumulative probability", "Their two distributions")
