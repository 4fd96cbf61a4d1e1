"""Sets a run's study up again in a scratch folder, with the inputs that its manifest records."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from divcore.audit.integrity import Manifest
from divcore.errors import InputError
from divcore.store.checksums import file_checksum
from divcore.store.entries import Store
from divcore.study.loading import StudyFile, parse_study
from divcore.study.schema import FileDataset
from divcore.study.yaml_io import read_yaml

# Where an exported run keeps its input files.
DATA_FOLDER = "data"


def find_inputs(run: Path, manifest: Manifest, given: Sequence[Path]) -> dict[str, Path]:
    """The user's own input files by checksum. Each of `given` is such a file, or a folder that holds some."""
    wanted = {row["sha256"]: Path(row["name"]).name for row in manifest["inputs"] if not row["public"]}
    found = {}
    for path in given:
        if not path.exists():
            raise InputError(f"--data {path}: there is no such file or folder. Check the path.")
        if path.is_file():
            checksum = file_checksum(path)
            if checksum not in wanted:
                known = "; ".join(f"{name} with SHA-256 {sha}" for sha, name in wanted.items())
                raise InputError(
                    f"--data {path}: its checksum, {checksum}, matches no input of this run. "
                    f"The run read {known or 'no file of its own'}."
                )
            found[checksum] = path
    store = Store(run.resolve().parent.parent)
    for checksum, name in wanted.items():
        places = [*(folder / name for folder in given), run / exported_name(checksum, name), Path(name)]
        places += filter(None, [store.input_location(checksum)])
        existing = [place for place in places if place.is_file()]
        match = found.get(checksum) or next((p for p in existing if file_checksum(p) == checksum), None)
        if match is None:
            problem = f"{existing[-1]} has changed since the run" if existing else f"{name} cannot be found"
            raise InputError(
                f"The input {problem}. Point to a copy with SHA-256 {checksum}, using --data FILE."
            )
        found[checksum] = match
    return found


def exported_name(checksum: str, name: str) -> str:
    return f"{DATA_FOLDER}/{checksum[:8]}/{Path(name).name}"


def restore_study(
    run: Path, manifest: Manifest, scratch: Path, data: Sequence[Path], run_extensions: bool
) -> StudyFile:
    """The study as it ran. Input files are linked under their recorded names, which the tables quote."""
    config = read_yaml(run / "config.yaml")
    if config.get("extensions"):
        if not run_extensions:
            raise InputError(
                f"{run} uses code of its own ({', '.join(config['extensions'].values())}), and recomputing "
                "would run it. Read that code, then add --run-extensions."
            )
        if (run / "extensions").is_dir():
            shutil.copytree(run / "extensions", scratch / "extensions")
    inputs = find_inputs(run, manifest, data)
    for row in manifest["inputs"]:
        link = scratch / exported_name(row["sha256"], row["name"])
        if row["sha256"] in inputs and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(inputs[row["sha256"]].resolve())
    return parse_study(point_at_data(config, manifest), scratch, str(run / "config.yaml"))


def point_at_data(config: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """The study with its own files where `exported_name` puts them."""
    for family, dataset in config["datasets"].items():
        rows = [row for row in manifest["inputs"] if row["dataset"] == family]
        if rows and "file" in dataset:
            dataset["file"], *dataset["test"] = (exported_name(row["sha256"], row["name"]) for row in rows)
        if "categorical" in dataset:
            # The first release recorded, and ignored, categorical columns that had no role.
            used = FileDataset.model_validate(dataset | {"categorical": []}).columns
            dataset["categorical"] = [name for name in dataset["categorical"] if name in used]
    return config
