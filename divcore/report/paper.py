"""The sections of the `paper` study: verdicts, two treatments and single cell."""

from collections.abc import Iterator

import matplotlib.figure
import numpy as np
import pandas as pd

from divcore.paper.claims import SINGLE_CELL_FILE
from divcore.paper.verdicts import ERROR_FACTOR, RULE
from divcore.report import style
from divcore.report.blocks import Block, Figure, Finding, Items, Section, Table, Text
from divcore.tables import text
from divcore.tables.files import RunTables, select

EXPERIMENTS = {
    "means": "Interventional means: squared error on the authors' test files.",
    "weak_instrument": "Weak instrument: squared error on the authors' test files.",
    "quantile_effects": "Quantile effects: absolute error over eleven levels, on fresh data for each seed.",
    "two_treatments": "Two treatments, one instrument: Euclidean error of the two coefficients.",
    "colonial_origins": "Colonial origins: the slope of log income in protection against expropriation.",
    "single_cell": "Single cell: least, median and greatest squared error over the test environments.",
}
TWO_DIVS = (
    "The method “div” is divcore's tuned estimator, and “div_reference” is the authors' recipe. Both are set "
    "against the published DIV, so only the second tests the recipe itself, and only if config.yaml shows "
    "the paper's training: four blocks and 10,000 epochs for the means. The neural baselines train for "
    "fewer steps than the originals. The fit of “div” is deterministic, so on a fixed file its spread over "
    "seeds is only that of its draws."
)
WEAKER_DEEP_GMM = (
    "Our DeepGMM is weaker than the original on the two linear designs: it takes 2,000 steps for about "
    "100,000, and keeps bends that the instrument cannot see. Compare with the published figure there."
)
SOURCE = "Published values were recomputed from the predictions in aholovchak/DIV at commit 7375026."
CONSTANTS = {"training_mean": "Constant: training mean", "test_mean": "Constant: test mean"}


def paper_sections(run: RunTables) -> list[Section]:
    if run["verdicts"].empty:
        return []
    return [
        Section("Verdicts", list(_verdicts(run["verdicts"]))),
        Section("Two treatments on fresh data", list(_fresh_coefficients(run))),
        Section("Single cell", list(_single_cell(run))),
    ]


def _verdicts(verdicts: pd.DataFrame) -> Iterator[Block]:
    counts = ", ".join(f"{count} {word}" for word, count in verdicts["verdict"].value_counts().items())
    files = select(verdicts, metric="test_file_mse").dropna(subset="ratio")
    multiples = [
        f"{text.method_title(str(method))}: {text.number(np.exp(np.log(ratios).mean()))} times the published "
        f"error (geometric mean over {len(ratios)} of the authors' nine mean designs)."
        for method, ratios in files.groupby("method", sort=False)["ratio"]
    ]
    yield Finding("The published figures", f"Of {len(verdicts)} comparisons: {counts}.", multiples)
    yield Items([("Two DIVs", TWO_DIVS), ("Rule", RULE), ("Source", SOURCE)])
    errors = verdicts[verdicts["metric"] != "slope"].dropna(subset="ratio")
    if len(errors):
        caption = (
            "Our error as a multiple of the published one. Points are means over seeds, lines run from the "
            f"best seed to the worst, and the band is a factor of {ERROR_FACTOR} either way."
        )
        yield Figure("verdicts", _ratio_figure(errors), caption)
    for experiment, rows in verdicts.groupby("experiment", sort=False):
        yield Table(_verdict_rows(rows), f"{EXPERIMENTS[str(experiment)]} Ours is the mean ± SD over seeds.")
        if experiment == "means" and (rows["method"] == "deep_gmm").any():
            yield Text(WEAKER_DEEP_GMM)
        if reasons := rows.loc[rows["reason"] != "", "reason"].unique().tolist():
            yield Text(" ".join(reasons))


def _row_names(verdicts: pd.DataFrame) -> pd.Series:
    statistic = verdicts["metric"].str.extract(r"environment_mse_(\w+)", expand=False)
    return verdicts["dataset"] + (", " + statistic).fillna("")


def _with_spread(mean: float, sd: float) -> str:
    if pd.isna(mean):
        return ""
    # A deterministic method has no spread, beyond rounding in the mean.
    return text.number(mean) + (f" ± {text.number(sd, mean)}" if sd > 1e-9 * abs(mean) else "")


def _verdict_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Data": _row_names(rows),
            "Method": rows["method"].map(text.method_title),
            "Published": rows["published"].map(text.number),
            "Ours": list(map(_with_spread, rows["ours"], rows["sd"])),
            "Seeds": rows["seeds"].astype(str),
            "Verdict": rows["verdict"],
        }
    )


def _ratio_figure(errors: pd.DataFrame) -> matplotlib.figure.Figure:
    errors = errors.assign(row=_row_names(errors))
    names = list(errors["row"].unique())
    figure, (axes,) = style.panels(1, height=0.9 + 0.34 * len(names))
    by_row = errors.groupby("row")
    offsets = (by_row.cumcount() + 0.5) / by_row["method"].transform("size") - 0.5
    errors = errors.assign(height=errors["row"].map(names.index) + 0.8 * offsets)
    axes.axvspan(1 / ERROR_FACTOR, ERROR_FACTOR, color=style.SHADE, linewidth=0)
    axes.axvline(1, color=style.GREY, linewidth=0.7)
    for method, rows in errors.groupby("method", sort=False):
        look = style.method_style(str(method), marker=True)
        low, high = (rows[end] / rows["published"] for end in ("lowest", "highest"))
        axes.hlines(rows["height"], low, high, color=look["color"], linewidth=0.9)
        axes.plot(rows["ratio"], rows["height"], **look)
    axes.set(xscale="log", yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    axes.hlines(np.arange(1, len(names)) - 0.5, 0, 1, "#d0d0d0", transform=axes.get_yaxis_transform(), lw=0.4)
    style.log_ticks(axes.xaxis)
    style.label(axes, "Our error / published error (left is better)")
    style.shared_legend(figure)
    return figure


def _fresh_coefficients(run: RunTables) -> Iterator[Block]:
    fresh = list(run.rows("datasets", simulated=True)["dataset"])
    errors = run.rows("slopes", metric="coefficient_error", dataset=fresh)
    if errors.empty:
        return
    yield Text(
        "Each published coefficient error comes from one data set, so luck counts for much. Here each seed "
        "draws new rows. 2SLS cannot separate two treatments with one binary instrument."
    )
    rows = [
        (
            dataset,
            text.method_title(str(method)),
            _with_spread(e.mean(), e.std()),
            text.number(e.median()),
            e.count(),
        )
        for (dataset, method), e in errors.groupby(["dataset", "method"], sort=False)["value"]
    ]
    columns = ["Data", "Method", "Mean ± SD", "Median", "Seeds"]
    yield Table(pd.DataFrame(rows, columns=columns).astype(str), "Euclidean error of the two coefficients.")


def _single_cell(run: RunTables) -> Iterator[Block]:
    if run["environment_errors"].empty:
        return
    for dataset, errors in run["environment_errors"].groupby("dataset", sort=False):
        source = run.rows("datasets", dataset=dataset)["source"].iloc[0]
        if source != SINGLE_CELL_FILE:
            yield Text(f"These results come from {source}, which is not the authors' data.")
        by_method = errors.pivot_table("error", "environment", "method", sort=False)
        constants = errors.groupby("environment")[list(CONSTANTS)].first()
        caption = (
            "Quantiles over the test environments of the squared prediction error, averaged over seeds. "
            "A method is useful only where it is below the constant predictors."
        )
        yield Figure("single_cell", _environment_figure(by_method, constants), caption)
        scores = run.rows("scores", dataset=dataset, metric="instability").groupby("method")["value"]
        instability = {method: _with_spread(values.mean(), values.std()) for method, values in scores}
        rows = [
            (
                CONSTANTS.get(str(name)) or text.method_title(str(name)),
                *map(text.number, column.quantile([0, 0.5, 1])),
                instability.get(str(name), ""),
            )
            for name, column in by_method.join(constants).items()
        ]
        yield Table(
            pd.DataFrame(rows, columns=["Predictor", "Least", "Median", "Greatest", "Instability"]),
            "Squared error over the test environments, and how far predictions disagree when each "
            "knock-down is left out in turn. That is blank for a method that then has too few instruments.",
        )


def _environment_figure(by_method: pd.DataFrame, constants: pd.DataFrame) -> matplotlib.figure.Figure:
    figure, (axes,) = style.panels(1)
    levels = np.linspace(0, 1, len(by_method))
    for method, errors in by_method.items():
        axes.plot(levels, np.sort(errors), **style.method_style(str(method)))
    for (name, errors), dash in zip(constants.items(), ("-", ":"), strict=True):
        axes.plot(
            levels,
            np.sort(errors),
            color=style.INK,
            linestyle=dash,
            linewidth=0.9,
            label=CONSTANTS[str(name)],
        )
    axes.set_yscale("log")
    style.log_ticks(axes.yaxis)
    style.label(axes, "Quantile over test environments", "Mean squared prediction error")
    style.shared_legend(figure)
    return figure
