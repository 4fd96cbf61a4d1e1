"""The sentences that open the report and the terminal summary."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from divcore.estimate.record import ASSOCIATION, NOT_IDENTIFIED
from divcore.tables import display, text
from divcore.tables.files import select

ANSWER, DETAIL, CAUTION = "answer", "detail", "caution"
Sentences = Iterator[tuple[str, str]]


def findings_table(tables: Mapping[str, pd.DataFrame], errors: pd.DataFrame) -> pd.DataFrame:
    """Real data first. An `answer` starts a finding; `detail` and `caution` rows continue it."""
    found = []
    for dataset in tables["datasets"].sort_values("truth_known", kind="stable").itertuples():
        effects = select(tables["effects"], dataset=dataset.dataset)
        if effects.empty:
            continue
        scored = select(errors, dataset=dataset.dataset)
        lead = select(effects, method=effects["method"].iloc[0])
        if len(scored) and lead["method"].iloc[0] in set(scored["method"]):
            sentences = list(_accuracy(scored))
        else:
            sentences = [
                s for _, rows in effects.groupby(display.CONTRAST, sort=False) for s in _effect(rows)
            ]
        if not dataset.truth_known and "diagnostics" in tables:
            flagged = select(tables["diagnostics"], dataset=dataset.dataset, status="warning")
            first_of_each = flagged.drop_duplicates(["check", "subject"])
            sentences += [(CAUTION, meaning) for meaning in first_of_each["meaning"].unique()]
        found += [(dataset.dataset, kind, sentence) for kind, sentence in dict.fromkeys(sentences)]
    return pd.DataFrame(found, columns=["dataset", "kind", "text"])


def _effect(rows: pd.DataFrame) -> Sentences:
    averages = select(rows, estimand="ate")
    lead = averages.iloc[0]
    method = text.method_title(lead.method)
    if lead.status == NOT_IDENTIFIED:
        yield ANSWER, f"The effect of {lead.treatment} on {lead.outcome} is not identified by {method}."
        yield CAUTION, f"The instrument shows no effect on the treatment that {method} can use."
        return
    if lead.status == ASSOCIATION:
        opening = f"Comparing {display.question(lead)}, the mean of {lead.outcome} differs by"
        yield (
            ANSWER,
            f"{opening} {_with_interval(lead)}. {method} ignores confounding: this is not an effect.",
        )
        return
    yield (
        ANSWER,
        f"Moving {display.question(lead)} changes the mean of {lead.outcome} by {_with_interval(lead)}.",
    )
    yield DETAIL, f"That is the estimate of {method}. {_certainty(lead)}".strip()
    quantiles = select(rows, estimand="qte", method=lead.method)
    if len(quantiles) > 1:
        ends = [
            f"the {text.percent(q.level)} quantile by {_with_interval(q)}"
            for _, q in quantiles.iloc[[0, -1]].iterrows()
        ]
        yield DETAIL, f"The move changes {ends[0]} and {ends[1]}."
    for other in select(averages.iloc[1:], method=["2sls", "ols"]).itertuples():
        name = text.method_title(str(other.method)) + (
            ", which ignores confounding," if other.status == ASSOCIATION else ""
        )
        verdict = "is not identified" if other.status == NOT_IDENTIFIED else f"gives {_with_interval(other)}"
        yield DETAIL, f"For the mean of {lead.outcome}, {name} {verdict}."


def _with_interval(row: Any) -> str:
    value, lower, upper = display.estimate_parts(row)
    signed = f"+{value}" if row.estimate > 0 else value
    return f"{signed} ({text.percent(row.confidence)} interval {lower} to {upper})" if lower else signed


def _certainty(row: Any) -> str:
    if pd.isna(row.lower):
        return "This fit has no interval, so its sampling error is unknown."
    return "The interval includes zero: the sign is uncertain." if row.lower <= 0 <= row.upper else ""


def _accuracy(errors: pd.DataFrame) -> Sentences:
    for outcome, rows in errors.groupby("outcome", sort=False):
        lead, others = rows.iloc[0], rows.iloc[1:]
        name, error = text.method_title(lead.method), lead["mean"]
        yield (
            ANSWER,
            f"{name} misses the true mean curve of {outcome} by a squared error of {text.number(error)}.",
        )
        if len(others):
            rival = others.loc[others["mean"].idxmin()]
            rank = "The closest other method is" if rival["mean"] >= error else "The lowest error is that of"
            yield DETAIL, f"{rank} {text.method_title(rival.method)}, at {text.number(rival['mean'])}."
        if lead.seeds < lead.seeds_fitted:
            yield CAUTION, f"{name} was identified on {lead.seeds} of {lead.seeds_fitted} seeds."
