"""What planning needs to know about a data set. Imports nothing heavy."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

Kind = Literal["continuous", "binary", "ordered", "categorical", "count"]


@dataclass(frozen=True)
class Shape:
    """Sizes and column kinds. A width counts columns once categoricals have become dummies."""

    rows: int
    treatments: tuple[Kind, ...] = ("continuous",)
    outcomes: tuple[Kind, ...] = ("continuous",)
    instruments: tuple[Kind, ...] = ("continuous",)
    covariates: int = 0
    treatment_width: int = 1
    instrument_width: int = 1
    covariate_width: int = 0
    weighted: bool = False
    clustered: bool = False
    mass_point: bool = False  # over a fifth of the rows share one value of a continuous outcome
    two_way: bool = False  # clustered in two ways
    fixed_effects: tuple[int, ...] = ()  # the levels of each set
    treatment_terms: int = 0  # the columns that a formula makes of the treatments, if it changes them

    def to_json(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        return cls(**fields)

    def workload(self, rows: int | None = None) -> float:
        """1 for the paper's designs, had they `rows` rows. On few rows, overhead dominates."""
        width = self.covariate_width + self.instrument_width
        return (0.1 + 0.9 * (rows or self.rows) / 10_000) * (1 + (width - 1) / 20)
