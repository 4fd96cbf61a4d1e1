"""Stacks and pools the estimates of a study, and writes every table of its run folder."""

from collections import defaultdict
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import pandas as pd

from divcore.estimate.record import ASSOCIATION
from divcore.queries.intervals import Limits
from divcore.tables import display, league, pooling, population_text, populations, robustness
from divcore.tables.files import write_table
from divcore.tables.findings import findings_table
from divcore.tables.inputs import DatasetNotes, LabelledEstimate, Skipped
from divcore.tables.latex import write_latex
from divcore.tables.specifications import journal_tables, specification_table

# These files always exist, and start with these columns.
FIXED_COLUMNS = {
    "curves": ["dataset", "method", "seed", "outcome", "x", "statistic", "level", "value"],
    "effects": [
        "dataset",
        "method",
        "outcome",
        "estimand",
        "level",
        "x0",
        "x1",
        "estimate",
        "lower",
        "upper",
    ],
    "scores": ["dataset", "method", "seed", "metric", "value"],
}
POOLED = ("curves", "effects", "quantile_effects", "probabilities", *populations.TABLES)
BY_SEED = ("curves", "effects_by_seed")


def write_tables(
    run: Path, estimates: list[LabelledEstimate], datasets: list[DatasetNotes], skipped: list[Skipped]
) -> dict[str, pd.DataFrame]:
    """Write `tables/*.csv` and `tables/*.tex`, and return the CSV tables by name."""
    position = {notes.dataset: index for index, notes in enumerate(datasets)}
    estimates = sorted(estimates, key=lambda fit: (position[fit.dataset], *_method_order(fit), fit.seed))
    tables = pooled_tables(estimates, datasets)
    leads = {fit.dataset: fit.method for fit in reversed(estimates) if fit.estimate.method == "div"}
    tables = robustness.completed(tables, leads)
    tables["fits"] = pd.DataFrame(
        [
            (e.dataset, e.method, e.seed, e.estimate.method, e.estimate.status, e.fit_key, e.data_key)
            for e in estimates
        ],
        columns=["dataset", "method", "seed", "estimator", "status", "fit_key", "data_key"],
    )
    tables["timings"] = tables["fits"][["dataset", "method", "seed", "fit_key"]].assign(
        fit_seconds=[fit.fit_seconds for fit in estimates]
    )
    tables["skipped"] = pd.DataFrame(sorted(map(astuple, skipped)), columns=["dataset", "method", "reason"])
    known = {fit.dataset for fit in estimates if fit.estimate.tables["effects"]["truth"].notna().any()}
    tables["datasets"] = pd.DataFrame(
        [(d.dataset, d.family, d.setting, d.source, d.simulated, d.dataset in known) for d in datasets],
        columns=["dataset", "family", "setting", "source", "simulated", "truth_known"],
    )
    errors = pd.DataFrame()
    if len(tables["scores"]):
        tables["score_summary"] = pooling.summarise_scores(tables["scores"], tables["fits"])
        errors = league.comparable_errors(tables["score_summary"], tables["fits"])
    if len(errors):
        tables["league"] = league.league_table(errors, tables["timings"])
    shown = display.without_binary_quantiles(tables["effects"], tables.get("distributions", pd.DataFrame()))
    if len(specifications := specification_table(tables)):
        tables["specifications"] = specifications
    tables["findings"] = findings_table(tables | {"effects": shown}, errors)
    for name, table in tables.items():
        write_table(run, name, table)
    _write_latex(run, tables | {"effects": shown})
    return tables


def pooled_tables(estimates: list[LabelledEstimate], datasets: list[DatasetNotes]) -> dict[str, pd.DataFrame]:
    """The estimates' tables stacked under their labels, and pooled over seeds."""
    tables = populations.pooled(_stacked([*estimates, *_model_free(estimates)], datasets))
    if "effects" in tables:
        by_seed, keys = tables["effects"], [*pooling.EFFECT, "estimand"]
        fit_keys = by_seed.groupby(keys, sort=False, dropna=False)["fit_key"].agg(" ".join).to_numpy()
        tables["effects"] = pooling.pool(by_seed, keys).assign(fit_keys=fit_keys)
        tables["effects_by_seed"] = by_seed
    if "curves" in tables:
        tables["pooled_curves"] = pooling.pool_curves(tables["curves"])
    if "quantile_effects" in tables:
        tables["quantile_effects"] = pooling.pool(tables["quantile_effects"], pooling.EFFECT)
    if "probabilities" in tables:
        tables["probabilities"] = pooling.pool_probabilities(tables["probabilities"])
    if "distributions" in tables:
        tables["distributions"] = pooling.pool_distributions(tables["distributions"])
    if "samples" in tables:
        first_seed = tables["samples"].groupby(["dataset", "method"])["seed"].transform("min")
        tables["samples"] = tables["samples"][tables["samples"]["seed"] == first_seed]
    for name, fixed in FIXED_COLUMNS.items():
        table = tables.get(name, pd.DataFrame(columns=fixed))
        tables[name] = table[[*fixed, *table.columns.drop(fixed)]]
    return {
        name: table.drop(columns=[*Limits._fields, "band_confidence"], errors="ignore")
        if name in BY_SEED
        else table
        for name, table in tables.items()
    }


def _model_free(estimates: list[LabelledEstimate]) -> list[LabelledEstimate]:
    """What stands beside the fits, once for each data set and seed."""
    found = {
        (fit.dataset, fit.seed): replace(fit, method=beside.method, estimate=beside)
        for fit in estimates
        if (beside := fit.estimate.beside)
    }
    return list(found.values())


def _method_order(fit: LabelledEstimate) -> tuple[bool | str, ...]:
    """DIV, other distributional methods, 2SLS, the rest, and last those that ignore the instrument."""
    name, ignores = fit.estimate.method, fit.estimate.status == ASSOCIATION
    means_only = "quantile_effects" not in fit.estimate.tables
    return name != "div", name != "div_reference", ignores, means_only, name != "2sls", fit.method


def _stacked(estimates: list[LabelledEstimate], datasets: list[DatasetNotes]) -> dict[str, pd.DataFrame]:
    parts: dict[str, list[tuple[dict[str, Any], pd.DataFrame]]] = defaultdict(list)
    for notes in datasets:
        for name, table in notes.tables.items():
            parts[name].append(({"dataset": notes.dataset}, table))
    for fit in estimates:
        labels = {"dataset": fit.dataset, "method": fit.method, "seed": fit.seed, "fit_key": fit.fit_key}
        verdict = {
            name: getattr(fit.estimate, name) for name in ("status", "confidence", "freedom", "clusters")
        }
        for name, table in fit.estimate.tables.items():
            parts[name].append((labels | verdict if name in POOLED else labels, table))
    return {name: _labelled(pairs) for name, pairs in parts.items()}


def _labelled(pairs: list[tuple[dict[str, Any], pd.DataFrame]]) -> pd.DataFrame:
    labels = pd.DataFrame([label for label, _ in pairs])
    labels = labels.astype({"seed": "Int64"}) if "seed" in labels else labels
    repeated = labels.loc[labels.index.repeat([len(table) for _, table in pairs])].reset_index(drop=True)
    rows = pd.concat([table for _, table in pairs], ignore_index=True)
    leading = [name for name in ("dataset", "method", "seed") if name in labels]
    return pd.concat([repeated[leading], rows, repeated.drop(columns=leading)], axis=1)


def _write_latex(run: Path, tables: dict[str, pd.DataFrame]) -> None:
    if len(tables["effects"]):
        write_latex(run, "effects", display.effect_tables(tables["effects"]))
    if "probabilities" in tables:
        write_latex(run, "probabilities", display.probability_tables(tables["probabilities"]))
    if "population_effects" in tables:
        shown = population_text.at_asked_levels(tables["population_effects"], tables["effects"])
        write_latex(run, "population_effects", population_text.effect_tables(shown))
    if "statistics" in tables:
        write_latex(run, "statistics", population_text.statistic_tables(tables["statistics"]))
    if "score_summary" in tables:
        write_latex(run, "score_summary", display.score_tables(tables["score_summary"], tables["fits"]))
    if "specifications" in tables:
        write_latex(run, "specifications", journal_tables(tables["specifications"]))
    if "league" in tables:
        write_latex(run, "league", [display.league(tables["league"])])
