"""The sections on data whose truth is known, and on training."""

from collections.abc import Iterator

from divcore.estimate.record import EVERYONE
from divcore.report import accuracy_figures, effect_figures
from divcore.report.blocks import Block, Figure, Section, Text
from divcore.tables import display, text
from divcore.tables.files import RunTables, select

PANELS_A_FIGURE = 9
MAX_CURVE_FIGURES = 4
MAX_ERROR_ROWS = 40


def truth_sections(run: RunTables) -> list[Section]:
    known = list(run.rows("datasets", truth_known=True)["dataset"])
    if not known:
        return []
    return [
        Section("The interventional distribution", list(_illustration(run))),
        Section("Estimates against the truth", list(_against_truth(run, known))),
        Section("Errors by method", list(_errors(run))),
    ]


def training_section(run: RunTables) -> Section:
    if run["training"].empty:
        return Section("Training", [])
    method = run["training"]["method"].iloc[0]
    rows = run.rows("training", method=method)
    caption = f"Training loss of {text.method_title(method)}, one line a seed."
    if method == "div":
        caption += " The fit is deterministic, so lines differ only where each seed simulates its own rows."
    caption += left_out(rows["dataset"].nunique(), effect_figures.MAX_PANELS, "training")
    return Section("Training", [Figure("training", accuracy_figures.training(rows), caption)])


def left_out(count: int, limit: int, table: str) -> str:
    return (
        f" The first {limit} of {count} are shown; tables/{table}.csv has them all." if count > limit else ""
    )


def _illustration(run: RunTables) -> Iterator[Block]:
    samples = run["samples"]
    if samples.empty:
        return
    named = (run["datasets"][["family", "source"]] == "illustration").any(axis=1)
    preferred = select(samples, dataset=list(run["datasets"].loc[named, "dataset"]))
    first = (preferred if len(preferred) else samples).iloc[0]
    fit = {"dataset": first.dataset, "method": first.method, "outcome": first.outcome}
    quantiles = run.rows("pooled_curves", **fit, group=EVERYONE, statistic="quantile").dropna(
        subset="estimate"
    )
    if quantiles.empty:
        return
    name = text.method_title(first.method)
    yield Text(
        f"What would {first.outcome} be if everyone were given the same {first.treatment}? The design "
        f"“{first.dataset}” has a known answer, which {name} must recover from confounded data."
    )
    yield Figure(
        "illustration_samples",
        accuracy_figures.samples_and_quantiles(select(samples, **fit), quantiles),
        f"Draws of {first.outcome} under intervention, true and from one fit of {name}, with quantile curves "
        "averaged over seeds.",
    )
    yield Figure(
        "illustration_densities",
        accuracy_figures.densities_against_truth(run.rows("distributions", **fit, group=EVERYONE)),
        f"Density of {first.outcome} when {first.treatment} is set to each value, by default its quartiles. "
        "True and estimated densities are smoothed alike.",
    )


def _against_truth(run: RunTables, known: list[str]) -> Iterator[Block]:
    means = run.rows("pooled_curves", dataset=known, group=EVERYONE, statistic="mean")
    parts = effect_figures.split(means[means["continuous"]], effect_figures.CURVE, len(means))
    shown = parts[: PANELS_A_FIGURE * MAX_CURVE_FIGURES]
    for page, start in enumerate(range(0, len(shown), PANELS_A_FIGURE)):
        caption = (
            "Mean outcome under intervention, averaged over seeds. Curves far from the truth leave the frame."
        )
        yield Figure(
            "mean_curves" + (f"_{page + 1}" if page else ""),
            effect_figures.curves_against_truth(shown[start : start + PANELS_A_FIGURE], run["support"]),
            caption + left_out(len(parts), len(shown), "pooled_curves"),
        )
    discrete = list(means.loc[~means["continuous"], "dataset"].unique())
    profile = run.rows("quantile_effects", dataset=discrete, group=EVERYONE)
    if len(profile):
        count = profile.groupby(display.CONTRAST).ngroups
        yield Figure(
            "quantile_effects",
            effect_figures.quantile_effects(profile, run["effects"], titled=True),
            "Quantile effects of discrete treatments, averaged over seeds."
            + left_out(count, effect_figures.MAX_PANELS, "quantile_effects"),
        )
    yield Text("Effects for each design, beside their true values, are in tables/effects.csv.")


def _errors(run: RunTables) -> Iterator[Block]:
    summary = run.rows("score_summary", metric=list(text.METRIC_TITLES))
    if summary.empty:
        return
    names = list(summary["dataset"].unique())
    summary = select(summary, dataset=names[:MAX_ERROR_ROWS])
    yield Figure(
        "errors",
        accuracy_figures.errors(summary),
        "Errors by method and instrument setting, on a logarithmic scale; lower is better. Points are means "
        "over seeds, and lines run from the best seed to the worst. A method has no point where it gave "
        "no answer." + left_out(len(names), MAX_ERROR_ROWS, "score_summary"),
    )
    yield from display.score_tables(select(summary, metric="mean_mse"), run["fits"])
    if len((table := display.distribution_scores(summary)).frame):
        yield table
    if len(run["league"]) > 1:
        yield display.league(run["league"])
        caption = "Error against fit time, from the table above. Lower left is better."
        yield Figure("league", accuracy_figures.error_against_time(run["league"]), caption)
