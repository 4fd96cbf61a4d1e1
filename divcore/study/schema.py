"""The keys of a study file. docs/studies.md explains each one."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    PlainSerializer,
    Tag,
    model_validator,
)

from divcore.errors import InputError
from divcore.study.direct_effects import MAX_DIRECT_EFFECTS, MAX_PLACEBOS, placebo_formula
from divcore.study.questions import Questions, Range, Value

if TYPE_CHECKING:
    from divcore.data.formula import Formula

MAX_SEEDS = 1_000
MAX_FITS = 50_000
MAX_SPECIFICATIONS = 50
ROLE_KEYS = {"y": "outcome", "x": "treatment", "z": "instrument", "w": "covariates"}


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


def _ways(names: list[str]) -> str | list[str] | None:
    if len(names) > 2:
        raise ValueError("clusters take one column or two; keep the two that matter most")
    return names if len(names) == 2 else next(iter(names), None)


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
Clusters = Annotated[Names, AfterValidator(_ways), PlainSerializer(lambda value: value, return_type=Any)]
Rows = dict[Name, Value | list[Value] | Range]
Seeds = Annotated[
    list[Annotated[int, Field(strict=True, ge=0, lt=2**31)]],
    Field(min_length=1, max_length=MAX_SEEDS),
    BeforeValidator(_seed_list),
    AfterValidator(_distinct),
    AfterValidator(sorted),
]
DirectEffects = Annotated[
    list[FiniteFloat],
    Field(max_length=MAX_DIRECT_EFFECTS),
    BeforeValidator(_listed),
    AfterValidator(_distinct),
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


class Specification(BaseModel):
    """The keys in which one column of a specification table differs from its data set. `[]` removes one."""

    model_config = ConfigDict(extra="forbid")

    formula: str | None = None
    outcome: Role | None = None
    treatment: Role | None = None
    instrument: Role | None = None
    covariates: Names | None = None
    fixed_effects: Names | None = None
    weights: Annotated[Names, Field(max_length=1)] | None = None
    clusters: Annotated[Names, Field(max_length=2)] | None = None
    rows: Rows | None = None


Specifications = Annotated[
    dict[Name, Annotated[Specification, BeforeValidator(lambda value: value or {})]],
    Field(min_length=1, max_length=MAX_SPECIFICATIONS),
]


class FileDataset(Dataset):
    """Columns of the user's `file`, or of a pinned `public` file, by role or in a `formula`."""

    file: str | None = None
    public: str | None = None
    formula: str | None = None
    outcome: Role | None = None
    treatment: Role | None = None
    instrument: Instruments | None = None
    covariates: Names = []
    fixed_effects: Names | None = None
    weights: Name | None = None
    frequencies: Name | None = None
    clusters: Clusters | None = None
    specifications: Specifications | None = None
    categorical: Names = []
    ordered: dict[Name, Annotated[Names, Field(min_length=2)]] | None = None
    rows: Rows = {}
    sheet: Name | None = None
    encoding: Name | None = None
    missing: Names | None = None
    placebos: Annotated[Names, Field(max_length=MAX_PLACEBOS)] | None = None
    direct_effects: DirectEffects | None = None
    truth: Simulator | None = None  # the design that generated the file, where that is known
    test: Names = []  # files, found as that one is, that the paper's analyses score the fits on
    optional: bool = False  # a file that cannot be had is reported as "not run"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.public is None):
            raise ValueError("give exactly one of `simulate`, `file` and `public`")
        return self

    @model_validator(mode="after")
    def _roles_are_given_once(self) -> Self:
        if self.specifications and isinstance(self.instrument, dict):
            raise ValueError("named instrument sets and `specifications` both list variants; keep the second")
        for name, variant in self.variants.items():
            try:
                variant._check_roles()
            except (ValueError, InputError) as error:
                place = f"in the specification {name!r}, " if name else ""
                raise ValueError(place + str(error).rstrip(".")) from None
        return self

    def _check_roles(self) -> None:
        if self.formula is None:
            if lacking := [key for key in ("outcome", "treatment", "instrument") if not getattr(self, key)]:
                raise ValueError(f"the key {lacking[0]!r} is missing; add it, or give a formula")
            return
        formula = self._parsed()
        for role, key in ROLE_KEYS.items():
            given, own = getattr(self, key), formula.labels(role)
            if given and (isinstance(given, dict) or set(given) != set(own)):
                raise ValueError(
                    f"the {key} given ({', '.join(given)}) and the formula's ({', '.join(own) or 'none'}) "
                    "contradict each other; give the roles in one place"
                )

    def _parsed(self) -> "Formula":
        from divcore.data.formula import parse_formula

        return parse_formula(self.formula or "").with_fixed_effects(self.fixed_effects or ())

    @property
    def variants(self) -> dict[str, Self]:
        """Each specification as a data set of its own, or else this one under no name."""
        variants = {}
        for name, specification in (self.specifications or {}).items():
            changes = {key: value for key, value in specification if value is not None}
            changes |= {key: _ways(changes[key]) for key in ("weights", "clusters") if key in changes}
            if "formula" in changes:
                changes = dict.fromkeys([*ROLE_KEYS.values(), "fixed_effects"]) | {"covariates": []} | changes
            variants[name] = self.model_copy(update=changes | {"specifications": None})
        return variants or {"": self}

    def declaring_only_its_own(self) -> Self:
        """For a variant, which need not use every column that its data set declares."""
        used = self.columns
        ordered = {name: levels for name, levels in (self.ordered or {}).items() if name in used}
        categorical = [name for name in self.categorical if name in used]
        return self.model_copy(update={"categorical": categorical, "ordered": ordered or None})

    @property
    def columns(self) -> set[str]:
        """Those that have a role or select rows, in any specification."""
        if self.specifications:
            return {name for variant in self.variants.values() for name in variant.columns}
        sets = self.instrument.values() if isinstance(self.instrument, dict) else [self.instrument]
        parts = [self.outcome, self.treatment, *sets, self.covariates, self.fixed_effects, list(self.rows)]
        parts.append(self.placebos)
        parts += [_listed(names) for names in (self.weights, self.frequencies, self.clusters)]
        if self.formula is not None:
            parts += [self._parsed().names(), self._parsed().groupings]
        return {name for part in parts for name in part or () if name}

    @property
    def roles(self) -> list[list[str]]:
        """The columns behind the outcomes, treatments, instruments and covariates of one variant."""
        if self.formula is not None:
            return [self._parsed().names(role) for role in ROLE_KEYS]
        return [list(getattr(self, key)) for key in ROLE_KEYS.values()]

    def with_outcome(self, name: str) -> Self:
        if self.formula is None:
            return self.model_copy(update={"outcome": [name]})
        return self.model_copy(update={"formula": placebo_formula(self.formula, name), "outcome": None})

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
