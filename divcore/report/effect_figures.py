"""Figures of what was estimated, drawn from pooled tables. The truth is added wherever a table has it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from divcore.estimate.record import EVERYONE, NOT_IDENTIFIED, WEAK
from divcore.report import style
from divcore.tables import display, text
from divcore.tables.files import select

MAX_PANELS = 12
MAX_ARMS = 8
CURVE = ["dataset", "outcome", "group", "treatment", "held"]


def split(rows: pd.DataFrame, keys: list[str], limit: int = MAX_PANELS) -> list[pd.DataFrame]:
    """The rows of each panel, up to as many as a figure can hold."""
    return [part for _, part in rows.groupby(keys, sort=False)][:limit]


def quantile_effects(profile: pd.DataFrame, effects: pd.DataFrame, titled: bool = False) -> Figure:
    """Quantile effects against their level, with the first method's average effect for comparison."""
    parts = split(profile, display.CONTRAST)
    figure, axes = style.panels(len(parts))
    for ax, rows in zip(axes, parts, strict=True):
        first = rows.iloc[0]
        method_lines(ax, rows, "level")
        if rows["truth"].isna().all() and first.status != NOT_IDENTIFIED:
            average = select(effects, estimand="ate", method=first.method, **first[display.CONTRAST])
            name = f"{text.method_title(first.method)}, effect on the mean"
            ax.axhline(
                average["estimate"].iloc[0], color=style.INK, linewidth=0.9, linestyle=(0, (5, 2)), label=name
            )
            ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
        ax.set(xlim=(0, 1), xticks=np.linspace(0, 1, 5))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        title = first.dataset if titled else display.question(first)
        style.label(ax, f"Quantile of {first.outcome}", f"Effect on {first.outcome}", title)
    style.shared_legend(figure)
    return figure


def average_effects(effects: pd.DataFrame) -> Figure:
    """Each method's average effect with its interval."""
    parts = split(select(effects, estimand="ate"), display.CONTRAST)
    height = 0.75 + 0.28 * effects["method"].nunique()
    figure, axes = style.panels(len(parts), min(2, len(parts)), height)
    for ax, rows in zip(axes, parts, strict=True):
        for place, (_, row) in enumerate(rows.iterrows()):
            look = style.method_style(row.method, marker=True)
            if row.status in (NOT_IDENTIFIED, WEAK):  # in words, since such a number can dwarf the rest
                note = ": ".join(filter(None, [row.status, display.estimate_parts(row)[0]]))
                ax.text(0.03, place, note, transform=ax.get_yaxis_transform(), va="center")
            else:
                ax.plot([row.lower, row.upper], [place, place], color=look["color"], linewidth=1.5)
                ax.plot(row.estimate, place, **look)
        ax.axvline(0, color=style.GREY, linewidth=0.6)
        ax.set_yticks(range(len(rows)), [style.wrapped(text.method_title(m), 24) for m in rows["method"]])
        ax.set_ylim(len(rows) - 0.4, -0.6)
        first = rows.iloc[0]
        style.label(ax, f"Effect on the mean of {first.outcome}", title=display.question(first))
    return figure


def distributions(rows: pd.DataFrame) -> Figure:
    """One method's density and CDF under each treatment value."""
    parts = split(rows, CURVE, MAX_PANELS // 2)
    figure, axes = style.panels(2 * len(parts), columns=2)
    for left, right, part in zip(axes[::2], axes[1::2], parts, strict=True):
        first, arms = part.iloc[0], split(part, ["x"], MAX_ARMS)
        for place, arm in enumerate(arms):
            look: dict[str, Any] = {"color": style.PALETTE[place], "linestyle": style.DASHES[place % 5]}
            y = arm["y"].to_numpy()
            if first.discrete:
                width = 0.7 * np.diff(y).min() / len(arms)
                left.bar(
                    y + (place - (len(arms) - 1) / 2) * width, arm["density"], width, color=look["color"]
                )
            else:
                left.plot(y, arm["density"], **look)
                left.fill_between(y, arm["density"], color=look["color"], alpha=0.1, linewidth=0)
            right.plot(
                y,
                arm["cdf"],
                drawstyle="steps-post" if first.discrete else "default",
                marker="o" if first.discrete else "",
                markersize=3,
                **look,
            )
        values = text.settings(arm["x"].iloc[0] for arm in arms)
        names = [style.wrapped(f"{first.treatment} = {value}", 28) for value in values]
        if len(parts) == 1:
            figure.legend(list(right.lines), names, loc="outside lower center", ncols=min(3, len(names)))
        else:
            right.legend(list(right.lines), names, loc="best", fontsize=7)
        for ax in (left, right):
            ax.set_ylim(bottom=0)
            if not first.discrete:
                limit_to_body(ax, part)
                # Few ticks, so that amounts such as -50000 do not run into each other.
                ax.locator_params(axis="x", nbins=4)
            elif part["y"].nunique() <= 12:
                ax.set_xticks(part["y"].unique())
        right.set_ylim(0, 1.02)
        style.label(left, first.outcome, "Probability" if first.discrete else "Density", context(first))
        style.label(right, first.outcome, "Cumulative probability")
    return figure


def curves(rows: pd.DataFrame, support: pd.DataFrame) -> Figure:
    """For each treatment: every method's mean curve, and the first method's quantile curves if it has any."""
    quantiles = select(rows, statistic="quantile", method=rows["method"].iloc[0]).dropna(subset="estimate")
    drawers = [_mean_panel, _quantile_panel] if len(quantiles) else [_mean_panel]
    parts = split(pd.concat([select(rows, statistic="mean"), quantiles]), CURVE, MAX_PANELS // 2)
    figure, axes = style.panels(len(parts) * len(drawers), len(drawers), height=2.9, sharey="row")
    for place, ax in enumerate(axes):
        part = parts[place // len(drawers)]
        drawers[place % len(drawers)](ax, along_treatment(part))
        shade_extrapolation(ax, part, support)
    style.shared_legend(figure)
    return figure


def curves_against_truth(parts: list[pd.DataFrame], support: pd.DataFrame) -> Figure:
    """Mean curves, one panel a part, scaled to the truth so that one wild method cannot flatten the rest."""
    figure, axes = style.panels(len(parts))
    for ax, rows in zip(axes, parts, strict=True):
        first = rows.iloc[0]
        method_lines(ax, along_treatment(rows), "x", bands=False)
        shade_extrapolation(ax, rows, support)
        low, high = rows["truth"].min(), rows["truth"].max()
        if high > low:
            ax.set_ylim(low - 0.25 * (high - low), high + 0.25 * (high - low))
        style.label(ax, first.treatment, f"Mean of {first.outcome}", first.dataset)
    style.shared_legend(figure)
    return figure


def along_treatment(rows: pd.DataFrame) -> pd.DataFrame:
    """With `x` ready to plot: numbers for a continuous treatment, level names for any other."""
    return rows.assign(x=rows["x"].astype(float) if rows["continuous"].all() else text.settings(rows["x"]))


def shade_extrapolation(ax: Axes, rows: pd.DataFrame, support: pd.DataFrame) -> None:
    if not rows["continuous"].all():
        return
    first, x = rows.iloc[0], rows["x"].astype(float)
    ax.set_xlim(x.min(), x.max())
    for _, reach in select(support, dataset=first.dataset, treatment=first.treatment).head(1).iterrows():
        for start, stop in ((x.min(), reach.lower), (reach.upper, x.max())):
            if start < stop:
                ax.axvspan(start, stop, color=style.SHADE, linewidth=0, zorder=0, label="Extrapolation")


def limit_to_body(ax: Axes, rows: pd.DataFrame) -> None:
    """Show the outcomes between the lowest 0.2% and the highest 99.8% point of these distributions."""
    y = np.unique(rows["y"])
    first = y.searchsorted(rows.loc[rows["cdf"] >= 0.002, "y"].min()) - 1
    last = y.searchsorted(rows.loc[rows["cdf"] <= 0.998, "y"].max()) + 1
    if len(body := y[max(first, 0) : last + 1]) > 1:
        ax.set_xlim(body[0], body[-1])


def context(row: Any) -> str:
    group = "" if row.group == EVERYONE else f"Group {row.group}"
    return ", ".join(filter(None, [group, row.held and f"With {row.held}"]))


def _mean_panel(ax: Axes, rows: pd.DataFrame) -> None:
    first = rows.iloc[0]
    method_lines(ax, select(rows, statistic="mean"), "x")
    style.label(ax, first.treatment, first.outcome, ". ".join(filter(None, ["Mean", context(first)])))


def _quantile_panel(ax: Axes, rows: pd.DataFrame) -> None:
    first, quantiles = rows.iloc[0], select(rows, statistic="quantile")
    if quantiles.empty:
        ax.set_visible(False)
        return
    lines = split(quantiles, ["level"], len(rows))
    color, labelled = style.method_style(first.method)["color"], -np.inf
    for place in np.unique(np.linspace(0, len(lines) - 1, 5).round().astype(int)):
        line = lines[place]
        end = line.iloc[-1]
        ax.plot(line["x"], line["estimate"], color=color, linewidth=1.8 - 2.2 * abs(end.level - 0.5))
        if _has(line, "band_lower"):
            ax.fill_between(line["x"], line["band_lower"], line["band_upper"], color=color, alpha=0.1, lw=0)
        if end.estimate - labelled > 0.04 * np.ptp(ax.get_ylim()):  # labels must not overlap
            style.label_line(ax, text.percent(end.level), labelled := end.estimate)
    style.label(ax, first.treatment, title=f"Quantiles, {text.method_title(first.method)}")


def method_lines(ax: Axes, rows: pd.DataFrame, x: str, bands: bool = True) -> None:
    """A line for each method, the first one's band, the truth, and a note naming those not identified."""
    parts, refused = split(rows, ["method"], len(rows)), []
    for place, part in enumerate(parts):
        method = part["method"].iloc[0]
        if part["status"].iloc[0] in (NOT_IDENTIFIED, WEAK):
            refused.append(text.method_title(method))
            continue
        look = style.method_style(method)
        ax.plot(part[x], part["estimate"], **look)
        if bands and place == 0:
            _shade(ax, part, x, look)
    if _has(parts[0], "truth"):
        ax.plot(parts[0][x], parts[0]["truth"], **style.TRUTH)
    if refused:
        note = style.wrapped(f"Not identified: {'; '.join(refused)}", 32)
        ax.text(0.03, 0.98, note, transform=ax.transAxes, va="top", fontsize=7, zorder=6)


def _shade(ax: Axes, rows: pd.DataFrame, x: str, look: dict[str, Any]) -> None:
    for prefix, alpha, name in (("", 0.2, "interval"), ("band_", 0.1, "band")):
        if _has(rows, f"{prefix}lower"):
            label = f"{look['label']}, {text.percent(rows['confidence'].iloc[0])} {name}"
            ends = rows[f"{prefix}lower"], rows[f"{prefix}upper"]
            ax.fill_between(rows[x], *ends, color=look["color"], alpha=alpha, lw=0, label=label, zorder=2)


def band_note(rows: pd.DataFrame) -> str:
    """For the caption of a figure that shades the first method of these rows."""
    rows = select(rows, method=rows["method"].iloc[0])
    if _has(rows, "band_lower"):
        return " The interval holds at each point separately, and the wider band along the whole curve."
    return " The interval holds at each point separately." * _has(rows, "lower")


def _has(rows: pd.DataFrame, column: str) -> bool:
    return column in rows and bool(rows[column].notna().any())
