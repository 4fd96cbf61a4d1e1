"""What a study asks of its fits. Questions belong to an estimate's key, so changing one refits nothing."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator, model_validator

MAX_GRID = 2_000
MAX_DRAWS = 100_000
MAX_LEVELS = 199
MAX_THRESHOLDS = 100
MAX_CONTRASTS = 50
MAX_GROUPS = 20
MAX_POPULATIONS = 20
STATISTICS = ("mean", "variance", "sd", "iqr", "gini")

Value = bool | FiniteFloat | str
Level = Annotated[float, Field(gt=0, lt=1)]
# A number, or the name of an ordered outcome's level.
Thresholds = Annotated[
    list[Annotated[FiniteFloat | str, Field(union_mode="left_to_right")]], Field(max_length=MAX_THRESHOLDS)
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Contrast(_Strict):
    """The effect of moving the treatment from `x0` to `x1`.

    With several treatments each side maps names to values; those left out stay at their typical value.
    """

    x0: Value | dict[str, Value]
    x1: Value | dict[str, Value]


class Range(_Strict):
    """Values of a numeric covariate between two bounds, both included."""

    min: FiniteFloat | None = None
    max: FiniteFloat | None = None


class Group(_Strict):
    """A population to average over: the rows that match `among`, with the covariates in `at` set."""

    among: dict[str, Value | list[Value] | Range] = {}
    at: dict[str, Value] = {}

    @model_validator(mode="after")
    def _names_a_covariate(self) -> Self:
        if not (self.among or self.at):
            raise ValueError("a group needs `among`, `at` or both")
        return self


class Compliers(_Strict):
    """The units whose treatment differs between two instrument values. With several, name them."""

    z0: Value | dict[str, Value]
    z1: Value | dict[str, Value]


# On a unit's own treatment, by name if there are several. An ordered one's bounds may be levels.
Condition = Value | list[Value] | Range | dict[str, Value | list[Value] | Range]


class Shift(_Strict):
    """Add `by` to each unit's own treatment, for everyone or for those who are `treated` so."""

    by: FiniteFloat | dict[str, FiniteFloat]
    treated: Condition | None = None


class Questions(_Strict):
    """The queries answered for every fit of one data set."""

    contrasts: Annotated[list[Contrast], Field(max_length=MAX_CONTRASTS)] = []
    levels: Annotated[list[Level], Field(min_length=1, max_length=MAX_LEVELS)] = [0.1, 0.25, 0.5, 0.75, 0.9]
    thresholds: Thresholds | dict[str, Thresholds] = []
    groups: Annotated[dict[Annotated[str, Field(min_length=1)], Group], Field(max_length=MAX_GROUPS)] = {}
    compliers: Annotated[list[Compliers], Field(max_length=MAX_POPULATIONS)] | None = None
    treated: Annotated[list[Condition], Field(max_length=MAX_POPULATIONS)] = []
    ranks: Annotated[list[Level | dict[str, Level]], Field(max_length=MAX_POPULATIONS)] = []
    shifts: Annotated[list[FiniteFloat | Shift], Field(max_length=MAX_POPULATIONS)] = []
    statistics: Annotated[list[str], Field(max_length=MAX_POPULATIONS)] = []
    ratios: bool = False
    tests: list[Literal["no_effect", "constant_effect", "dominance"]] | None = None
    grid: Annotated[int, Field(ge=2, le=MAX_GRID)] = 101
    draws: Annotated[int, Field(ge=0, le=MAX_DRAWS)] = 0
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95

    @field_validator("levels")
    @classmethod
    def _in_order(cls, levels: list[float]) -> list[float]:
        return sorted(set(levels))

    @field_validator("compliers", "treated", "ranks", "shifts", "statistics", "tests")
    @classmethod
    def _each_once(cls, items: list[Any] | None) -> list[Any] | None:
        return items and [item for place, item in enumerate(items) if item not in items[:place]]

    @property
    def populations(self) -> int:
        """About how many populations each group has beside everyone."""
        return len(self.compliers or ()) + len(self.treated) + len(self.ranks) + len(self.shifts)
