"""Pools the tables of populations, statistics and tests over seeds."""

from typing import Any

import numpy as np
import pandas as pd

from divcore.errors import InputError
from divcore.queries import hypotheses
from divcore.queries.intervals import least_freedom
from divcore.tables import pooling

WHO = ["group", "population", "condition", "rank"]
_FIT = ["dataset", "method"]
_MOVE = ["x0", "x1", "treatment", "held"]
# The columns that tell each table's rows apart. They come first in its file.
KEYS = {
    "population_effects": [*_FIT, *WHO, "outcome", "estimand", "level", *_MOVE],
    "population_distributions": [*_FIT, *WHO, "outcome", "x", "y", "discrete", "treatment", "held"],
    "population_probabilities": [*_FIT, *WHO, "outcome", "x", "threshold", "treatment", "held"],
    "populations": [*_FIT, *WHO, "quantity", "subject", "treatment", "x1"],
    "statistics": [*_FIT, *WHO, "outcome", "statistic", "estimand", *_MOVE],
}
TABLES = (*KEYS, "tests")
_QUESTION = [*_FIT, *WHO, "question"]


def pooled(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """A question that one seed could not answer is left out for all, so that no pool is a selection."""
    failed = tables.get("unanswered", pd.DataFrame(columns=[*_QUESTION, "reason"]))
    failed = failed.drop_duplicates(_QUESTION)[[*_QUESTION, "reason"]]
    done = {name: table for name, table in tables.items() if name not in (*TABLES, "unanswered")}
    for name in (name for name in TABLES if name in tables):
        rows = tables[name]
        if len(failed):
            whole = failed[failed["question"] == "effects"].drop(columns=["question", "reason"])
            rows = _without(_without(rows, failed[_QUESTION]), whole)
        if rows.empty:
            continue
        if name == "tests":
            done[name], refused = _judged(rows)
            failed = (
                pd.concat([failed, refused])
                if len(failed) and len(refused)
                else max(failed, refused, key=len)
            )
        else:
            rows = rows.reindex(columns=rows.columns.union([*KEYS[name], "truth"], sort=False))
            extras = ["everyone"] * ("everyone" in rows)
            done[name] = pooling.pool(rows, KEYS[name], extras).drop(columns="truth")
    done["unanswered"] = failed
    return {name: table for name, table in done.items() if len(table) or name not in ("tests", "unanswered")}


def _without(rows: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    if keys.empty:
        return rows
    found = rows[list(keys.columns)].merge(keys.drop_duplicates(), how="left", indicator=True)
    return rows[(found["_merge"] == "left_only").to_numpy()]


def _judged(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each test on the seeds' mean gaps, with the replicates of all seeds; and those that cannot be made."""
    keys, found, refused = [*_FIT, *WHO, "outcome", *_MOVE], [], []
    for values, part in rows.groupby(keys, sort=False, dropna=False):
        labels: dict[str, Any] = dict(zip(keys, values, strict=True))
        first, gaps = part.iloc[0], np.mean(part["gaps"].tolist(), axis=0)
        replicates = np.concatenate(part["replicates"].tolist())
        freedom = len(replicates) - len(part)
        # Each seed's replicates are centred on their own mean.
        replicates = replicates * np.sqrt((len(replicates) - 1) / freedom)
        limit = float(least_freedom(freedom, first.clusters))
        for test in first["tests"]:
            try:
                statistic, p = hypotheses.judge(test, gaps, replicates, limit, first["range"])
            except InputError as error:
                refused += [labels | {"question": test, "reason": str(error)}] * bool(first["asked"])
                continue
            verdict = {"test": test, "statistic": statistic, "p_value": p, "confidence": first.confidence}
            found.append(labels | verdict | {"replicates": len(replicates)})
    return pd.DataFrame(found), pd.DataFrame(refused, columns=[*_QUESTION, "reason"])
