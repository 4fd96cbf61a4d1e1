"""The stored answer of one fit to a study's questions."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from divcore.errors import InputError

FORMAT_VERSION = 1

EVERYONE = "all"  # the group label of the whole sample

# The kinds of population.
WHOLE, COMPLIERS, TREATED, AT_RANK, SHIFTED = "everyone", "compliers", "treated", "at_rank", "shifted"
MODEL_FREE = "model_free"  # the method label of the compliers' reweighted rows

IDENTIFIED = "identified"
NOT_IDENTIFIED = "not identified"
WEAK = "weak instrument"  # the number is shown, but only its weak-instrument set can be trusted
ASSOCIATION = "association"  # the method ignores the instrument, and so any confounding


@dataclass
class Estimate:
    """Named tables of one fit. A table of any name ends up in the run folder as `tables/NAME.csv`.

    `freedom` is the degrees of freedom of standard errors that come from replicates, and 0 for any others.
    `clusters` counts those of the data, as fewer if they are very uneven, and is 0 for independent rows.
    `beside` holds the model-free answers for the compliers, where there are any.
    """

    method: str
    status: str
    confidence: float
    freedom: int = 0
    clusters: float = 0
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    beside: "Estimate | None" = None

    def add(self, name: str, rows: pd.DataFrame) -> None:
        """Append rows to a table, starting it if needed."""
        if len(rows):
            parts = [self.tables[name], rows] if name in self.tables else [rows]
            self.tables[name] = pd.concat(parts, ignore_index=True)

    def add_scores(self, scores: dict[str, float], outcome: str = "") -> None:
        """Append one row per metric to the scores."""
        self.add(
            "scores", pd.DataFrame({"metric": list(scores), "value": scores.values(), "outcome": outcome})
        )

    def save(self, path: Path) -> None:
        """Write JSON whose bytes depend on the numbers alone."""
        content = {"format_version": FORMAT_VERSION, **self._plain()}
        path.write_text(json.dumps(content, separators=(",", ":")), encoding="utf-8")

    def _plain(self) -> dict[str, Any]:
        tables = {name: table.to_dict("list") for name, table in self.tables.items()}
        return vars(self) | {"tables": tables, "beside": self.beside and self.beside._plain()}

    @classmethod
    def load(cls, path: Path) -> Self:
        content = json.loads(path.read_text(encoding="utf-8"))
        if content.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer divcore. Upgrade divcore to read it.")
        return cls._from_plain(content)

    @classmethod
    def _from_plain(cls, content: dict[str, Any]) -> Self:
        beside = content.get("beside") and cls._from_plain(content["beside"])
        tables = {name: pd.DataFrame(columns) for name, columns in content["tables"].items()}
        content.update(tables=tables, beside=beside)
        return cls(**content)
