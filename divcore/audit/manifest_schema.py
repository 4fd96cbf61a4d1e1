"""What the commands rely on in a manifest. Anyone can seal one, so its checksum does not vouch for that."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

Checksum = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, StringConstraints(pattern=r"^[^\x00]*[^\x00/.]\.*$", max_length=250)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)


class _Hardware(_Part):
    cpu: str
    system: str
    machine: str


class _Component(_Part):
    settings: dict[str, Any]


class _Recipe(_Part):
    code: str
    libraries: dict[str, str]
    method: _Component = _Component(settings={})
    scenario: _Component = _Component(settings={})
    reading: dict[str, Any] = {}


class _Entry(_Part):
    recipe: _Recipe
    files: dict[str, str]
    hardware: _Hardware = _Hardware(cpu="", system="", machine="")


class _Input(_Part):
    dataset: str
    name: FileName
    public: bool
    sha256: Checksum


class _Fit(_Part):
    dataset: str
    method: str
    seed: int
    data_key: str
    fit_key: str
    estimate_key: str
    model: str | None


class _Manifest(_Part):
    study: str
    run_id: str
    created: str
    holds_user_rows: bool
    user_row_files: list[str]
    inputs: list[_Input]
    python: str
    libraries: dict[str, str]
    code: dict[str, str]
    hardware: _Hardware
    fits: list[_Fit]
    entries: dict[str, _Entry]
    files: dict[str, str]

    @model_validator(mode="after")
    def _has_config(self) -> "_Manifest":
        if "config.yaml" not in self.files:
            raise ValueError("config.yaml is not listed")
        return self


def check_manifest(manifest: dict[str, Any]) -> None:
    """Raises ValueError unless every part is there, and each fit can be followed back to its data."""
    checksums = [row.sha256 for row in _Manifest.model_validate(manifest).inputs]
    try:
        for fit in manifest["fits"]:
            made, data = (manifest["entries"][fit[key]] for key in ("fit_key", "data_key"))
            source = data["recipe"]
            _ = (
                made["recipe"]["method"]["class"],
                made["recipe"]["device"],
                data["files"]["sample.safetensors"],
            )
            if "scenario" in source:
                _ = source["scenario"]["class"], source["seed"]
            else:
                _ = source["reading"], checksums.index(source["checksum"])
    except KeyError as error:
        raise ValueError(f"the manifest lacks {error}") from error
