"""The variants of one data set side by side, as journals set them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from divcore.diagnostics.effective_f import CHECK as EFFECTIVE_F
from divcore.estimate.record import EVERYONE, NOT_IDENTIFIED, WEAK
from divcore.tables import display, text
from divcore.tables.files import select

ESTIMATES = ["method", "outcome", "term", "contrast", "estimate", "std_error", "status"]
_SOURCES = ("effects", "coefficients", "reading", "columns", "diagnostics")
_LISTED = 4  # longer lists of columns are counted


def specification_table(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One row an estimate, for each file that has variants, a formula or fixed effects."""
    parts = []
    for family, cases in select(tables["datasets"], simulated=False).groupby("family", sort=False):
        for _, case in cases.iterrows():
            own = {name: select(tables.get(name, pd.DataFrame()), dataset=case.dataset) for name in _SOURCES}
            if own["effects"].empty or own["reading"].empty:
                continue
            facts = _facts(own)
            if case.setting or facts["formula"] or facts["fixed_effects"]:
                labels = {"dataset": case.dataset, "family": family, "specification": case.setting}
                parts += [labels | dict(zip(ESTIMATES, row, strict=True)) | facts for row in _estimates(own)]
    return pd.DataFrame(parts)


def _estimates(own: Mapping[str, pd.DataFrame]) -> Iterator[tuple[Any, ...]]:
    """A linear method's coefficients. For any other, its average effect, by the unit if it has one."""
    averages = select(own["effects"], estimand="ate", group=EVERYONE)
    for method, effects in averages.groupby("method", sort=False):
        if len(slopes := select(own["coefficients"], method=method)):
            for _, row in slopes.drop_duplicates(["outcome", "term"]).iterrows():
                yield (
                    method,
                    row.outcome,
                    row.term,
                    "",
                    row.estimate,
                    row.std_error,
                    effects["status"].iloc[0],
                )
            continue
        for _, row in effects.iterrows():
            is_numeric = not isinstance(row.x0, str)
            move, contrast = row.x1 - row.x0 if is_numeric else 1, text.contrast("", row.x0, row.x1, row.held)
            term = f"{row.treatment}, effect of a unit" if is_numeric else f"{row.treatment}, effect"
            yield (
                method,
                row.outcome,
                term,
                contrast.strip(),
                row.estimate / move,
                row.std_error / abs(move),
                row.status,
            )


def _facts(own: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    reading, columns = own["reading"].iloc[0].dropna(), own["columns"]
    used = columns[~columns["read_as"].str.startswith(("left out", "only through"))]

    def listed(role: str) -> str:
        return ", ".join(select(used, role=role)["column"])

    def least(check: str) -> float:
        found = select(own["diagnostics"], check=check)
        return float(found["statistic"].min()) if len(found) else np.nan

    return {
        "rows": int(reading.get("observations", reading["rows_used"])),
        "first_stage_f": least("first-stage F"),
        "effective_f": least(EFFECTIVE_F),
        "instruments": listed("instrument"),
        "covariates": listed("covariate"),
        "fixed_effects": listed("fixed effects"),
        "weighted_by": listed("weights"),
        "clustered_by": listed("clusters"),
        "formula": reading.get("formula", ""),
    }


def journal_tables(specifications: pd.DataFrame) -> Iterator[display.Table]:
    """For each data set: one column for each specification and outcome."""
    for family, rows in specifications.groupby("family", sort=False):
        estimates, facts = {}, {}
        for number, (_, part) in enumerate(rows.groupby(["specification", "outcome"], sort=False), 1):
            first = part.iloc[0]
            heading = f"({number}) {first.specification}".strip()
            estimates[heading] = {"Outcome": first.outcome} | dict(_estimate_cells(part))
            facts[heading] = _fact_cells(first)
        order = {text.method_title(method): place for place, method in enumerate(rows["method"].unique())}
        upper = pd.DataFrame(estimates)
        places = [order.get(label.partition(": ")[0], -1) for label in upper.index]
        upper = upper.iloc[np.argsort(places, kind="stable")]
        frame = pd.concat([upper, pd.DataFrame(facts)]).fillna("")
        caption = f"Specifications of {family}. Standard errors in parentheses, robust unless clustered."
        if (rows["contrast"] != "").any():
            caption += (
                " An effect of a unit is the average effect over the range under it, divided by its length."
            )
        if (rows["status"] == WEAK).any():
            caption += f" {display.WEAK_NOTE}"
        yield display.Table(frame[(frame != "").any(axis=1)].reset_index(names=" "), caption)


def _estimate_cells(rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    rows = rows.assign(repeat=rows.groupby(["method", "term"]).cumcount())
    for _, row in rows.iterrows():
        lines = [NOT_IDENTIFIED] if row.status == NOT_IDENTIFIED else [*estimate_and_error(row), row.contrast]
        label = f"{text.method_title(row.method)}: {row.term}" + f" ({row['repeat'] + 1})" * bool(
            row["repeat"]
        )
        yield label, "\n".join(filter(None, [*lines, WEAK * (row.status == WEAK)]))


def estimate_and_error(row: Any) -> tuple[str, str]:
    """To the same decimals, with the error in parentheses, or empty if there is none."""
    scale = row.std_error if row.std_error > 1e-5 * abs(row.estimate) else row.estimate
    error = text.number(row.std_error, scale)
    return text.number(row.estimate, scale), error and f"({error})"


def _fact_cells(row: Any) -> dict[str, str]:
    def short(names: str) -> str:
        count = len(names.split(", "))
        return names if count <= _LISTED and len(names) <= 40 else f"{count} column{'s' * (count > 1)}"

    return {
        "Instruments": short(row.instruments),
        "Covariates": short(row.covariates) or "none",
        "Fixed effects": row.fixed_effects or "none",
        "Weights": row.weighted_by,
        "Clustered by": row.clustered_by,
        "Rows": f"{row.rows:,}",
        "First-stage F": text.number(row.first_stage_f),
        "Effective F": "" if np.isclose(row.effective_f, row.first_stage_f) else text.number(row.effective_f),
    }


def coefficient_sentences(specifications: pd.DataFrame, dataset: str) -> Iterator[str]:
    """The numbers that other software prints, for the findings."""
    rows = select(specifications, dataset=dataset, method=["2sls", "liml", "ujive"], contrast="")
    for _, row in rows.head(6).iterrows():
        value, error = estimate_and_error(row)
        if value and row.status != WEAK:
            yield (
                f"For {row.outcome}, the {text.method_title(row.method)} coefficient on {row.term} is "
                f"{value} (standard error {error.strip('()')})."
            )
