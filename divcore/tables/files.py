"""Writing and reading the CSV files of a run folder."""

from pathlib import Path
from typing import Any

import pandas as pd

from divcore.tables import text

# Tables that hold measured times. Every other table is the same, byte for byte, in a repeated run.
TIMED_TABLES = ("timings", "league")

# Read as text whatever they look like: a column may be named 2020 or NA, and a treatment level 01.
TEXT_COLUMNS = (
    *("dataset", "family", "setting", "source", "method", "estimator", "fit_key", "fit_keys", "data_key"),
    *("outcome", "treatment", "x", "x0", "x1", "held", "group", "condition", "question"),
    *("column", "instrument", "subject", "note", "reason", "text"),
    *("specification", "term", "contrast", "formula", "instruments", "covariates"),
    *("fixed_effects", "weighted_by", "clustered_by"),
)


def write_table(run: Path, name: str, table: pd.DataFrame) -> None:
    """Write `tables/NAME.csv`, with numbers in full and text that no spreadsheet will run."""

    def safe(cell: Any) -> Any:
        return text.spreadsheet_safe(cell) if isinstance(cell, str) else cell

    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        changed = {
            cell: safe(cell)
            for cell in table[column].unique()
            if isinstance(cell, str) and safe(cell) != cell
        }
        if changed:
            table[column] = table[column].astype(object).replace(changed)
    (run / "tables").mkdir(parents=True, exist_ok=True)
    table.rename(columns=safe).to_csv(run / "tables" / f"{name}.csv", index=False, lineterminator="\n")


def read_table(path: Path) -> pd.DataFrame:
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    for column in table.columns:
        if column in TEXT_COLUMNS or isinstance(table[column].dtype, pd.StringDtype):
            table[column] = table[column].fillna("").str.removeprefix("'")
    return table.rename(columns=text.from_spreadsheet)


def select(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """The rows that have these values; a list admits any of its items."""
    if table.empty:
        return table
    for column, value in values.items():
        table = table[table[column].isin(value) if isinstance(value, list) else table[column] == value]
    return table


class RunTables:
    """The tables of a run folder, each read on first use. A table that the run lacks is empty."""

    def __init__(self, run: Path) -> None:
        self.folder = run / "tables"
        self._read: dict[str, pd.DataFrame] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._read:
            path = self.folder / f"{name}.csv"
            self._read[name] = read_table(path) if path.exists() else pd.DataFrame()
        return self._read[name]

    def rows(self, name: str, **values: Any) -> pd.DataFrame:
        return select(self[name], **values)
