"""SHA-256 of values, files and folders, and JSON documents that carry their own checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def digest(value: Any) -> str:
    """The checksum of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, allow_nan=False).encode()).hexdigest()


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_checksums(folder: Path) -> dict[str, str]:
    """The checksum of every file below a folder, by relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_checksum(path) for path in files}


def altered_files(folder: Path, checksums: Mapping[str, str]) -> list[str]:
    """The listed files that are missing from a folder or have changed."""
    paths = {name: folder / name for name in checksums}
    return [
        name for name, path in paths.items() if not path.is_file() or file_checksum(path) != checksums[name]
    ]


def sealed_json(content: Mapping[str, Any]) -> bytes:
    """JSON that ends with a checksum of the rest. An intact file equals `sealed_json` of its content."""
    rest = {key: value for key, value in content.items() if key != "checksum"}
    return (json.dumps(rest | {"checksum": digest(rest)}, indent=1) + "\n").encode()
