"""One section for each data set whose truth is unknown: the answer, then the evidence for trusting it."""

from collections.abc import Iterator
from itertools import islice

import pandas as pd

from divcore.estimate.record import ASSOCIATION, IDENTIFIED
from divcore.report import effect_figures
from divcore.report.blocks import Block, Figure, Heading, Items, Section, Table, Text
from divcore.report.population_blocks import PopulationBlocks
from divcore.report.truth_sections import left_out
from divcore.robustness.names import CHECKS
from divcore.tables import display, text
from divcore.tables.files import RunTables, select

MAX_ILLUSTRATED = 12
MAX_TABLES = 12


def data_sections(run: RunTables) -> list[Section]:
    names = [
        name
        for name in run.rows("datasets", truth_known=False)["dataset"]
        if len(run.rows("fits", dataset=name))
    ]
    return [
        Section(
            f"Results: {name}",
            [*_effects(run, name, place < MAX_ILLUSTRATED), *_diagnostics(run, name), *_data(run, name)],
        )
        for place, name in enumerate(names)
    ]


def _shown(run: RunTables, table: str, **values: object) -> pd.DataFrame:
    return display.without_binary_quantiles(run.rows(table, **values), run["distributions"])


def _effects(run: RunTables, name: str, illustrated: bool) -> Iterator[Block]:
    effects = _shown(run, "effects", dataset=name)
    populations = PopulationBlocks(run, name, effects, illustrated)
    yield from populations.compliers()
    yield from islice(display.effect_tables(effects), MAX_TABLES)
    if note := left_out(effects.groupby(display.CONTRAST).ngroups, MAX_TABLES, "effects"):
        yield Text(f"Contrasts:{note}")
    if ignoring := list(select(effects, status=ASSOCIATION)["method"].unique()):
        titles = " and ".join(map(text.method_title, ignoring))
        yield Text(
            f"The numbers for {titles} make no use of the instrument: they are associations, not effects."
        )
    linear = select(effects, method=["2sls", "ols"]).groupby(["method", "outcome", "treatment", "x0", "x1"])
    # A formula's interaction lets them differ.
    if (
        effects["group"].nunique() > 1
        and linear.ngroups
        and (linear["estimate"].std() < 1e-6 * linear["std_error"].max()).all()
    ):
        yield Text("OLS and 2SLS fit one effect for everyone, so theirs is the same in every group.")
    if not (effects["status"] == IDENTIFIED).any() and len(ignoring) < effects["method"].nunique():
        yield Text("No effect is identified, so no curve or distribution is drawn.")
        return
    if illustrated:
        yield from _figures(run, name, effects)
    if len(probabilities := run.rows("probabilities", dataset=name)):
        yield from islice(display.probability_tables(probabilities), MAX_TABLES)
    yield from populations.others()


def _figures(run: RunTables, name: str, effects: pd.DataFrame) -> Iterator[Block]:
    profile = _shown(run, "quantile_effects", dataset=name)
    if len(profile) and profile["estimate"].notna().any():
        band = effect_figures.band_note(profile)
        yield Figure(
            f"{name}_quantile_effects",
            effect_figures.quantile_effects(profile, effects),
            "Quantile effects: how far each quantile of the outcome moves. They compare two distributions, "
            f"and need not be the effect on the person at that rank.{band}",
        )
    rows = run.rows("distributions", dataset=name, method=effects["method"].iloc[0])
    if len(rows):
        yield Figure(
            f"{name}_distributions",
            effect_figures.distributions(rows),
            f"The outcome's distribution if everyone were given each treatment, from "
            f"{text.method_title(rows['method'].iloc[0])}. Densities are smoothed and long tails are cut; a "
            "value that many rows share, such as zero, shows best in the cumulative probability.",
        )
    rows = _shown(run, "pooled_curves", dataset=name, continuous=True)
    if len(rows):
        yield Figure(
            f"{name}_curves",
            effect_figures.curves(rows, run["support"]),
            "The outcome under intervention, across the treatment's observed range. Where the background is "
            "shaded, few rows or little of the instrument's reach support the curve."
            + effect_figures.band_note(rows),
        )
    if effects["method"].nunique() > 1:
        yield Figure(
            f"{name}_average_effects",
            effect_figures.average_effects(effects),
            "Average effects by method, with an interval where the fit has one. When effects vary between "
            "people, 2SLS describes those whom the instrument moves and DIV describes everyone, so the two "
            "may differ without either being wrong.",
        )


def _diagnostics(run: RunTables, name: str) -> Iterator[Block]:
    checks = run.rows("diagnostics", dataset=name)
    if len(checks) and len(checks := checks[~checks["check"].isin(CHECKS)]):
        yield Heading("Can the instrument and the fit be trusted?")
        yield check_items(checks)


def check_items(checks: pd.DataFrame) -> Items:
    # A check made once a seed is shown once: a warning if any seed gave one.
    checks = checks.sort_values("status", key=lambda status: status != "warning", kind="stable")
    checks = checks.drop_duplicates(["check", "subject"]).sort_index()
    terms = [f"{row.check}: {row.subject}" if row.subject else str(row.check) for _, row in checks.iterrows()]
    terms = [term[:1].upper() + term[1:] for term in terms]
    flagged = frozenset(
        term for term, status in zip(terms, checks["status"], strict=True) if status == "warning"
    )
    return Items(list(zip(terms, checks["meaning"] + checks["p_value"].map(_p_value), strict=True)), flagged)


def _p_value(p: float) -> str:
    return "" if pd.isna(p) else " (p < 0.001)" if p < 0.001 else f" (p = {p:.3f})"


def _data(run: RunTables, name: str) -> Iterator[Block]:
    reading, columns = run.rows("reading", dataset=name), run.rows("columns", dataset=name)
    if reading.empty:
        return
    counts, source = reading.iloc[0], run.rows("datasets", dataset=name)["source"].iloc[0]
    yield Heading("The data")
    sentences = [
        f"Every method used {counts.rows_used:,.0f} of the {counts.rows_in_file:,.0f} rows in {source}."
    ]
    if unselected := counts.rows_in_file - counts.rows_selected:
        sentences.append(f"Outside the study's selection: {unselected:,.0f}.")
    if singletons := counts.dropna().get("singletons", 0):
        sentences.append(f"Dropped as alone in a fixed effect's level: {singletons:,.0f}.")
    counted = counts.dropna().get("observations", 0)
    if dropped := counts.rows_selected - counts.rows_used - singletons:
        sentences.append(
            f"Dropped for a missing value{' or a frequency of zero' * bool(counted)}: {dropped:,.0f}."
        )
    if counted:
        sentences.append(f"By their frequencies the rows used stand for {counted:,.0f}.")
    yield Text(" ".join([*sentences, f"Format: {counts['format']}."]))
    titles = {
        "column": "Column",
        "role": "Role",
        "read_as": "Read as",
        "missing": "Rows missing",
        "note": "Note",
    }
    shown = columns[list(titles)].assign(missing=columns["missing"].map("{:,.0f}".format)).fillna("")
    yield Table(shown.loc[:, (shown != "").any()].rename(columns=titles), "How each column was read.")
