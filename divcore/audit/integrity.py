"""Whether a run folder still is what its manifest says."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from divcore.audit.manifest_schema import check_manifest
from divcore.errors import InputError
from divcore.store.checksums import folder_checksums, sealed_json
from divcore.store.runs import MANIFEST, is_finished, read_manifest

Manifest = dict[str, Any]


@dataclass(frozen=True)
class Integrity:
    """`manifest` is None if it is missing or damaged, and then no other file could be checked."""

    manifest: Manifest | None
    changed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        kinds = {"changed": self.changed, "missing": self.missing, "extra": self.extra}
        return [f"{kind}: {name}" for kind, names in kinds.items() for name in names]


def check_files(run: Path) -> Integrity:
    """Only files found in the folder are opened, so a manifest cannot point the audit elsewhere."""
    if not is_finished(run) and (run / "config.yaml").is_file() and (run / "tables").is_dir():
        return Integrity(None, missing=[MANIFEST])
    try:
        manifest = read_manifest(run)
        sealed = sealed_json(manifest) == (run / MANIFEST).read_bytes()
        check_manifest(manifest)
        recorded = manifest["files"]
    except InputError:
        raise
    except ValueError:
        return Integrity(None, changed=[MANIFEST])
    found = folder_checksums(run)
    del found[MANIFEST]
    if "export" in manifest:  # its README has the study run again in this very folder
        made = {name for name in found if name.startswith("results/")}
        found = {name: found[name] for name in found if name in recorded or name not in made}
    changed = [name for name in recorded if name in found and found[name] != recorded[name]]
    return Integrity(
        manifest if sealed else None,
        changed=changed if sealed else [MANIFEST, *changed],
        missing=sorted(recorded.keys() - found.keys()),
        extra=sorted(found.keys() - recorded.keys()),
    )


def intact_manifest(run: Path) -> Manifest:
    """The manifest of a run whose files are unaltered, for commands that would mislead on any other."""
    integrity = check_files(run)
    if integrity.manifest is None or integrity.changed or integrity.missing:
        raise InputError(f"{run} has been altered ({integrity.problems[0]}). See `divcore audit`.")
    return integrity.manifest
