"""A run as one ZIP archive with RO-Crate metadata. Unpacked, it is a run folder that passes its audit."""

import mimetypes
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rocrate.model import ContextEntity
from rocrate.rocrate import ROCrate

from divcore.audit.integrity import Manifest, intact_manifest
from divcore.audit.restoring import exported_name, find_inputs
from divcore.errors import InputError
from divcore.store.checksums import folder_checksums, sealed_json
from divcore.store.runs import MANIFEST


def export_run(
    run: Path,
    archive: Path,
    include_data: bool = False,
    data: Sequence[Path] = (),
    licence: str | None = None,
) -> Manifest:
    """Write the archive and return its manifest. The user's rows go in only with `include_data`."""
    manifest = intact_manifest(run)
    if archive.exists() or not archive.parent.is_dir():
        raise InputError(f"Cannot write {archive}: it exists, or its folder does not. Choose another path.")
    if archive.resolve().is_relative_to(run.resolve()):
        raise InputError(f"{archive} is inside the run folder, which must not change. Choose another path.")
    if "export" in manifest:
        raise InputError(f"{run} is an unpacked export already. Share its archive, or export the original.")
    withheld = [] if include_data else manifest["user_row_files"]
    files = {name: run / name for name in manifest["files"] if name not in withheld}
    inputs = find_inputs(run, manifest, data) if include_data else {}
    own = {
        exported_name(row["sha256"], row["name"]): row
        for row in manifest["inputs"]
        if row["sha256"] in inputs
    }
    files |= {name: inputs[row["sha256"]] for name, row in own.items()}

    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".export-") as scratch:
        folder = Path(scratch, "crate")
        for name, source in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)
        _describe(folder, manifest, licence)
        user_rows = sorted([*manifest["user_row_files"], *own]) if include_data else []
        exported = manifest | {
            "holds_user_rows": bool(user_rows),
            "user_row_files": user_rows,
            "export": {"original_manifest": manifest["checksum"], "withheld": withheld},
            "files": folder_checksums(folder),
        }
        (folder / MANIFEST).write_bytes(sealed_json(exported))
        Path(shutil.make_archive(str(folder), "zip", folder)).replace(archive)
    return exported


def _describe(folder: Path, manifest: Manifest, licence: str | None) -> None:
    """Write ro-crate-metadata.json: the files, and the action that made them from the inputs."""
    crate = ROCrate()
    crate.name = f"{manifest['study']}, run {manifest['run_id']}"
    crate.description = (
        "Estimates, tables and report of a divcore study. `divcore audit FOLDER --recompute` checks that the "
        "numbers follow from the data and code."
    )
    crate.datePublished = manifest["created"]
    crate.license = licence or "No licence is stated. Ask the authors before reuse."
    parts = {}
    for name, checksum in folder_checksums(folder).items():
        properties = {
            "sha256": checksum,
            "contentSize": str((folder / name).stat().st_size),
            "encodingFormat": mimetypes.guess_type(name)[0] or "application/octet-stream",
        }
        parts[name] = crate.add_file(folder / name, name, properties=properties)
    crate.add_file(None, MANIFEST, properties={"encodingFormat": "application/json"})

    def entity(identifier: str, kind: str, **properties: object) -> ContextEntity:
        return crate.add(ContextEntity(crate, identifier, {"@type": kind, **properties}))

    inputs = {
        row["sha256"]: parts.get(exported_name(row["sha256"], row["name"]))
        or entity(f"#input-{row['sha256']}", "CreativeWork", name=row["name"], sha256=row["sha256"])
        for row in manifest["inputs"]
    }
    version = manifest["libraries"].get("divcore", "unknown")
    crate.root_dataset["mentions"] = entity(
        "#run",
        "CreateAction",
        name=f"Run of the study {manifest['study']}",
        endTime=manifest["created"],
        instrument=entity("#divcore", "SoftwareApplication", name="divcore", softwareVersion=version),
        object=[parts["config.yaml"], *inputs.values()],
        result=[part for name, part in parts.items() if name.startswith(("tables/", "figures/", "report"))],
    )
    crate.metadata.write(folder)
