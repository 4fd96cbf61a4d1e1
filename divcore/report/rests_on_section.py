"""The section "What this rests on": the ladder of bounds, sensitivity, and one sentence a check."""

from collections.abc import Iterator

import numpy as np

from divcore.report import robustness_figures
from divcore.report.blocks import Block, Figure, Heading, Section, Text
from divcore.report.data_sections import MAX_ILLUSTRATED, check_items
from divcore.robustness import names
from divcore.tables.files import RunTables, select


def rests_on_section(run: RunTables) -> Section:
    checks = run.rows("diagnostics", check=list(names.CHECKS))
    datasets = list(checks["dataset"].unique()) if len(checks) else []
    blocks: list[Block] = []
    for place, name in enumerate(datasets):
        blocks += [Heading(name)] if len(datasets) > 1 else []
        blocks += _figures(run, name) if place < MAX_ILLUSTRATED else []
        own = select(checks, dataset=name)
        order = np.argsort(own["check"].map(names.CHECKS.index).to_numpy(), kind="stable")
        blocks.append(check_items(own.iloc[order].reset_index(drop=True)))
    lead = (
        "How much of each answer the data give by themselves, and how wrong the instrument could be. A check "
        "can refute an instrument, but passing cannot show that it is valid."
    )
    return Section("What this rests on", [Text(lead), *blocks] if blocks else [])


def _figures(run: RunTables, name: str) -> Iterator[Block]:
    bounds = run.rows("bounds", dataset=name)
    if len(bounds) and np.isfinite(bounds[["least", "most"]]).any(axis=None):
        yield Figure(
            f"{name}_bounds",
            robustness_figures.ladder(bounds),
            "The effects that the data allow, from the weakest assumptions at the top of each panel. "
            "A bar holds the bounds, a thin line adds sampling error, and an arrow means no limit.",
        )
    rows = run.rows(
        "sensitivity", dataset=name, check=names.DIRECT_EFFECT, estimand="ate", status="identified"
    )
    if len(rows):
        yield Figure(
            f"{name}_direct_effect",
            robustness_figures.direct_effect(rows),
            "The average effect, with its interval, if the instrument also acted on the outcome by itself. "
            "Filled points are fits and open points are approximations. Quantile effects are in "
            "tables/sensitivity.csv, and what overturns each is in tables/tipping_points.csv.",
        )
