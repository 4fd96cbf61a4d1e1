"""One line of the diagnostics table."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Literal

import pandas as pd


@dataclass(frozen=True)
class Finding:
    """`meaning` says in plain words what the check implies for the result."""

    check: str
    subject: str
    statistic: float
    p_value: float
    status: Literal["ok", "warning", "info"]
    meaning: str


def not_computed(check: str, subject: str, reason: str) -> Finding:
    return Finding(check, subject, math.nan, math.nan, "info", reason)


def as_table(findings: Iterable[Finding]) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, findings), columns=[field.name for field in fields(Finding)])
