"""Run folders, `results/<study>/<run-id>/`. One is finished when it holds a manifest."""

import json
import re
from pathlib import Path
from typing import Any

from divcore.errors import InputError
from divcore.store.checksums import altered_files, digest, sealed_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


def is_finished(run: Path) -> bool:
    return (run / MANIFEST).is_file()


def read_manifest(run: Path) -> dict[str, Any]:
    """Raises InputError if there is no manifest or it is too new, and another ValueError if damaged."""
    if not is_finished(run):
        raise InputError(f"{run} has no {MANIFEST}, so it is not a finished run. Give results/STUDY/RUN-ID.")
    try:
        manifest = json.loads((run / MANIFEST).read_bytes())
    except RecursionError as error:
        raise ValueError(f"{run / MANIFEST} is nested too deeply") from error
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        raise ValueError(f"{run / MANIFEST} has no format version")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{run} has run format {manifest['format_version']}, and this divcore reads up to "
            f"{FORMAT_VERSION}. Upgrade divcore."
        )
    return manifest


def alterations(run: Path) -> list[str]:
    """The files of a finished run that are no longer as they were made."""
    try:
        manifest = read_manifest(run)
        sealed = sealed_json(manifest) == (run / MANIFEST).read_bytes()
    except ValueError:
        return [MANIFEST]
    if not sealed or not isinstance(manifest.get("files"), dict):
        return [MANIFEST]
    return altered_files(run, manifest["files"])


def file_name(label: str) -> str:
    """A safe file name for any label. Different labels get different names."""
    plain = re.sub(r"[^a-z0-9_]+", "-", label.lower()).strip("-")[:60]
    return label if plain == label else f"{plain}-{digest(label)[:6]}".lstrip("-")
