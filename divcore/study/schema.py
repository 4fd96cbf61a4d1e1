"""The keys of a study file. docs/studies.md explains each one."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from divcore.data.limits import ONE_WAY
from divcore.study.questions import Questions, Range, Value

MAX_SEEDS = 1_000
MAX_FITS = 50_000


def _text(value: Any) -> Any:
    """A name that YAML read as a whole number, such as the column 2020, is still a name."""
    if isinstance(value, bool | float) or value is None:
        raise ValueError(f"YAML read this name as {value!r}; put it in quotes")
    return str(value) if isinstance(value, int) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{value!r} is listed twice; remove one")
    return values


def _one_way(value: Any) -> Any:
    if isinstance(value, list) and len(value) > 1:
        raise ValueError(ONE_WAY)
    return value[0] if isinstance(value, list) and value else value


def _seed_list(value: Any) -> Any:
    if isinstance(value, list):
        return value
    if type(value) is not int or not 1 <= value <= MAX_SEEDS:
        raise ValueError(f"give a count from 1 to {MAX_SEEDS}, or a list of seeds")
    return list(range(value))


def _method_mapping(value: Any) -> Any:
    if not isinstance(value, dict):
        return {name: {} for name in _distinct([str(name) for name in _listed(value)])}
    return {name: {} if settings is None else settings for name, settings in value.items()}


def _folder_name(name: str) -> str:
    if not (name[0].isalnum() and all(letter.isalnum() or letter in "._- " for letter in name)):
        raise ValueError("it names a folder: start with a letter or digit, then use those, spaces and . _ -")
    if name.lower() == "store":
        raise ValueError("`store` is the folder of shared fits; choose another name")
    return name


Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(_text)]
Names = Annotated[list[Name], BeforeValidator(_listed), AfterValidator(_distinct)]
Role = Annotated[Names, Field(min_length=1)]
Instruments = Annotated[
    Annotated[Role, Tag("<columns>")] | Annotated[dict[Name, Role], Field(min_length=1), Tag("<sets>")],
    Discriminator(lambda value: "<sets>" if isinstance(value, dict) else "<columns>"),
]
Seeds = Annotated[
    list[Annotated[int, Field(strict=True, ge=0, lt=2**31)]],
    Field(min_length=1, max_length=MAX_SEEDS),
    BeforeValidator(_seed_list),
    AfterValidator(_distinct),
    AfterValidator(sorted),
]
# Label to settings. The label is the method's name unless the settings name one under `method`.
Methods = Annotated[dict[Name, dict[str, Any]], Field(min_length=1), BeforeValidator(_method_mapping)]


class Dataset(BaseModel):
    """What every data set may say. `methods`, `seeds` and `questions` replace the study's."""

    model_config = ConfigDict(extra="forbid")

    experiment: Name | None = None
    methods: Methods | None = None
    seeds: Seeds | None = None
    questions: Questions | None = None


class Simulator(BaseModel):
    """A simulator's name, with its settings beside it."""

    model_config = ConfigDict(extra="allow")

    simulate: Name

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_extra or {}


class SimulatedDataset(Simulator, Dataset):
    """Fresh rows for every seed. A list among the settings sweeps that setting."""

    model_config = ConfigDict(extra="allow")


class FileDataset(Dataset):
    """Columns of the user's `file`, or of a pinned `public` file, by role."""

    file: str | None = None
    public: str | None = None
    outcome: Role
    treatment: Role
    instrument: Instruments
    covariates: Names = []
    weights: Name | None = None
    clusters: Annotated[Name | None, BeforeValidator(_one_way)] = None
    categorical: Names = []
    ordered: dict[Name, Annotated[Names, Field(min_length=2)]] | None = None
    rows: dict[Name, Value | list[Value] | Range] = {}
    sheet: Name | None = None
    encoding: Name | None = None
    missing: Names | None = None
    truth: Simulator | None = None  # the design that generated the file, where that is known
    test: Names = []  # files, found as that one is, that the paper's analyses score the fits on
    optional: bool = False  # a file that cannot be had is reported as "not run"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.public is None):
            raise ValueError("give exactly one of `simulate`, `file` and `public`")
        return self

    @property
    def columns(self) -> set[str]:
        """Those that have a role or select rows."""
        sets = self.instrument.values() if isinstance(self.instrument, dict) else [self.instrument]
        names = [*self.outcome, *self.treatment, *self.covariates, *self.rows, self.weights, self.clusters]
        return {name for part in (names, *sets) for name in part if name}

    @model_validator(mode="after")
    def _declared_columns_are_used(self) -> Self:
        for key, names in (("categorical", self.categorical), ("ordered", self.ordered or {})):
            if idle := [name for name in names if name not in self.columns]:
                raise ValueError(
                    f"`{key}` names {idle[0]!r}, which has no role, so nothing would adjust for it. "
                    "Add it to the covariates, spelt the same, or remove it"
                )
        return self


def _dataset_kind(value: Any) -> str:
    simulated = "simulate" in value if isinstance(value, dict) else isinstance(value, SimulatedDataset)
    return "<simulated>" if simulated else "<file>"


AnyDataset = Annotated[
    Annotated[SimulatedDataset, Tag("<simulated>")] | Annotated[FileDataset, Tag("<file>")],
    Discriminator(_dataset_kind),
]


class Study(BaseModel):
    """Data sets, methods, seeds and questions."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[Name, Field(max_length=60), AfterValidator(_folder_name)]
    title: str | None = None
    seeds: Seeds = [0, 1]
    device: Literal["cpu", "cuda"] = "cpu"
    extensions: dict[Name, Annotated[str, Field(pattern=r"^.+:\w+$")]] = {}
    methods: Methods = {"div": {}, "ols": {}, "2sls": {}}
    questions: Questions = Questions()
    save_models: bool = True
    datasets: Annotated[dict[Name, AnyDataset], Field(min_length=1)]
