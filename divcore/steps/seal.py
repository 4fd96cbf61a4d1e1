"""Assemble the run folder and its manifest. It gets its name only once it is complete."""

import platform
import shutil
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from divcore.plan.tasks import Task
from divcore.store import environment, runs
from divcore.store.checksums import folder_checksums, sealed_json
from divcore.store.code import package_checksums
from divcore.store.entries import MODEL, RECORD, Store
from divcore.study.yaml_io import to_yaml


def build(task: Task, store: Store, folder: Path) -> None:
    recipe = task.recipe
    for kind in ("tables", "report"):
        shutil.copytree(store.read(kind, recipe[kind]), folder, dirs_exist_ok=True)
    (folder / RECORD).unlink()
    models = {
        fit["model"]: store.path("fit", fit["fit_key"]) / MODEL for fit in recipe["fits"] if fit["model"]
    }
    for name, source in (models | task.paths).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    libraries = environment.installed_requirements()
    (folder / "requirements.txt").write_text(environment.requirements_text(libraries), encoding="utf-8")
    (folder / "config.yaml").write_text(to_yaml(recipe["config"]), encoding="utf-8")

    entries = {key: _provenance(store, kind, key) for kind, key in recipe["entries"]}
    manifest = {
        "format_version": runs.FORMAT_VERSION,
        "study": recipe["config"]["name"],
        "run_id": task.key,
        "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "holds_user_rows": bool(recipe["user_rows"]),
        "user_row_files": recipe["user_rows"],
        "seeds": sorted({fit["seed"] for fit in recipe["fits"]}),
        "inputs": recipe["inputs"],
        "python": platform.python_version(),
        "libraries": libraries,
        "code": package_checksums(),
        "hardware": environment.hardware(),
        "cpu_seconds": _cpu_seconds(entries),
        "fits": recipe["fits"],
        "entries": entries,
        "files": folder_checksums(folder),
    }
    (folder / runs.MANIFEST).write_bytes(sealed_json(manifest))


def _provenance(store: Store, kind: str, key: str) -> dict[str, Any]:
    """An entry's record, without what the manifest says elsewhere."""
    record = store.require(kind, key)
    record["recipe"].pop("fits", None)
    repeated = {"format_version", "key", "checksum"}
    if record["hardware"] == environment.hardware():
        repeated.add("hardware")
    return {name: value for name, value in record.items() if name not in repeated}


def _cpu_seconds(entries: dict[str, dict[str, Any]]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for entry in entries.values():
        totals[entry["step"]] += entry["cpu_seconds"]
    return {step: round(seconds, 2) for step, seconds in totals.items()}
