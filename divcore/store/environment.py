"""The libraries and the hardware behind a result. Nothing here names a user, a host or a path."""

import functools
import os
import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any


@functools.cache
def _version(name: str) -> str:
    return metadata.version(name)


def library_versions(names: Iterable[str]) -> dict[str, str]:
    return {name: _version(name) for name in names}


def installed_requirements() -> dict[str, str]:
    """The version of every installed package that divcore needs, directly or not."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    versions: dict[str, str] = {}
    waiting = [("divcore", "")]
    seen = set(waiting)
    while waiting:
        name, extra = waiting.pop()
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue
        versions[name] = distribution.version
        for needed in map(Requirement, distribution.requires or []):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                wanted = {(str(canonicalize_name(needed.name)), option) for option in ("", *needed.extras)}
                waiting += wanted - seen
                seen |= wanted
    return dict(sorted(versions.items()))


def requirements_text(versions: dict[str, str]) -> str:
    """Lines for `pip install -r`. A suffix such as `+cpu` is dropped, because PyPI has no such versions."""
    lines = [
        f"{name}=={version.partition('+')[0]}" for name, version in versions.items() if name != "divcore"
    ]
    header = f"# Python {platform.python_version()}, divcore {versions.get('divcore', '(not installed)')}"
    return "\n".join([header, *lines, ""])


@functools.cache
def hardware() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(models, platform.processor())
    return {
        "system": platform.system(),
        "machine": platform.machine(),
        "cpu": processor,
        "cores": os.cpu_count(),
    }
