"""Figures that judge fits: against a known truth, against each other, and along their training."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from divcore.report import style
from divcore.report.effect_figures import along_treatment, limit_to_body, split
from divcore.tables import display, text
from divcore.tables.files import select

ILLUSTRATED_LEVELS = [0.1, 0.5, 0.9]


def samples_and_quantiles(samples: pd.DataFrame, quantiles: pd.DataFrame) -> Figure:
    """True and estimated interventional draws under their quantile curves (the paper's section 3.3)."""
    import seaborn as sns

    first, x = samples.iloc[0], samples["x"].astype(float)
    look = style.method_style(first.method)
    chosen = select(quantiles, level=ILLUSTRATED_LEVELS)
    lines = split(along_treatment(chosen if len(chosen) else quantiles), ["level"])
    start, stop = max(x.min(), lines[0]["x"].min()), min(x.max(), lines[0]["x"].max())
    figure, (left, right) = style.panels(2, height=2.9, sharex=True, sharey=True)
    for ax, column, color in ((left, "truth", style.GREY), (right, "value", look["color"])):
        sns.scatterplot(x=x, y=samples[column], ax=ax, color=color, s=7, alpha=0.35, linewidth=0)
        for line in lines:
            ax.plot(line["x"], line["truth"], **style.TRUTH)
    for line in lines:
        right.plot(line["x"], line["estimate"], **look)
        shown = line[line["x"] <= stop].iloc[-1]
        style.label_line(left, text.percent(shown.level), shown.truth)
        style.label_line(right, text.percent(shown.level), shown.estimate)
    left.set_xlim(start, stop)
    style.label(left, first.treatment, first.outcome, "True distribution")
    style.label(right, first.treatment, title=f"Estimated by {look['label']}")
    style.shared_legend(figure)
    return figure


def densities_against_truth(rows: pd.DataFrame) -> Figure:
    """True and estimated densities, one panel a treatment value (the paper's section 3.3)."""
    parts = split(rows, ["x"], 6)
    values = text.settings(arm["x"].iloc[0] for arm in parts)
    figure, axes = style.panels(len(parts), height=2.2, sharex=True, sharey=True)
    for place, (ax, arm) in enumerate(zip(axes, parts, strict=True)):
        first = arm.iloc[0]
        ax.fill_between(arm["y"], arm["true_density"], color=style.SHADE, linewidth=0)
        ax.plot(arm["y"], arm["density"], **style.method_style(first.method))
        ax.plot(arm["y"], arm["true_density"], **style.TRUTH)
        style.label(ax, first.outcome, "" if place else "Density", f"{first.treatment} = {values[place]}")
    axes[0].set_ylim(bottom=0)
    limit_to_body(axes[0], rows)
    style.shared_legend(figure)
    return figure


def errors(summary: pd.DataFrame) -> Figure:
    """Errors on each data set: the mean over seeds, and a line from the best seed to the worst."""
    titles = {"mean_mse": "Squared error of the mean curve", "wasserstein": "Wasserstein distance"}
    summary = select(summary, metric=list(titles))
    summary = summary.assign(row=display.score_labels(summary))
    names, methods = list(summary["row"].unique()), list(summary["method"].unique())
    parts = split(summary, ["metric"])
    height = 0.9 + len(names) * (0.2 + 0.04 * len(methods))
    figure, axes = style.panels(len(parts), height=height, sharey=True, width_ratios=[3, 2][: len(parts)])
    offsets = dict(zip(methods, np.linspace(-0.45, 0.45, len(methods) + 2)[1:-1], strict=True))
    for ax, part in zip(axes, parts, strict=True):
        for place in range(0, len(names), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
        for method, rows in part.groupby("method", sort=False):
            look = style.method_style(str(method), marker=True)
            y = rows["row"].map(names.index) + offsets[method]
            ax.hlines(y, rows["min"], rows["max"], color=look["color"], linewidth=1)
            ax.plot(rows["mean"], y, **look)
        ax.set_xscale("log")
        style.log_ticks(ax.xaxis)
        ax.tick_params(axis="y", length=0)
        ax.set_xlabel(titles[part["metric"].iloc[0]])
    axes[0].set_yticks(range(len(names)), [style.wrapped(name, 30) for name in names])
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    style.shared_legend(figure)
    return figure


def error_against_time(league: pd.DataFrame) -> Figure:
    figure, (ax,) = style.panels(1)
    for _, row in league.iterrows():
        look = style.method_style(row.method, marker=True)
        look["markersize"] = 7
        ax.plot(max(row.fit_seconds, 1e-3), row.relative_error, **look)
    ax.set(xscale="log", yscale="log")
    ax.margins(0.1)
    style.log_ticks(ax.xaxis)
    style.log_ticks(ax.yaxis)
    style.label(ax, "CPU seconds a fit", "Error, times the best")
    style.shared_legend(figure)
    return figure


def training(rows: pd.DataFrame) -> Figure:
    """One method's loss: a panel a data set, a line a seed."""
    parts = split(rows, ["dataset"])
    columns = 2 if len(parts) == 4 else min(len(parts), 3)
    figure, axes = style.panels(len(parts), columns, height=1.7 if columns > 2 else 2.2)
    color = style.method_style(rows["method"].iloc[0])["color"]
    for place, (ax, part) in enumerate(zip(axes, parts, strict=True)):
        for seed in split(part, ["seed"], 20):
            ax.plot(seed["step"], seed["loss"], color=color, linewidth=0.8, alpha=0.7)
        style.label(ax, "Step", "" if place % columns else "Loss", part["dataset"].iloc[0])
    return figure
