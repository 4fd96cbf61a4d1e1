"""A run as one ZIP archive with RO-Crate metadata. Unpacked, it is a run folder that passes its audit."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from divcore.audit.crate import write_metadata
from divcore.audit.integrity import Manifest, intact_manifest
from divcore.audit.restoring import exported_name, find_inputs, point_at_data
from divcore.errors import InputError
from divcore.store.checksums import folder_checksums, sealed_json
from divcore.store.runs import MANIFEST
from divcore.study.yaml_io import read_yaml, to_yaml

README = """\
# A divcore run

Open `report.html` for the results. Every number is in `tables/`.

To reproduce the run, install divcore {version} and use these commands in this folder. {notes}

```sh
pip install -r requirements.txt   # the libraries that made it
divcore run config.yaml           # runs the study again, into results/
divcore audit . --recompute       # or: runs it again and compares every number
```
"""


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
        if own:
            config = point_at_data(read_yaml(run / "config.yaml"), manifest)
            (folder / "config.yaml").write_text(to_yaml(config), encoding="utf-8")
        (folder / "README.md").write_text(_readme(manifest, include_data), encoding="utf-8")
        write_metadata(folder, manifest, licence)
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


def _readme(manifest: Manifest, include_data: bool) -> str:
    notes = []
    if any(not row["public"] for row in manifest["inputs"]):
        notes.append(
            "The authors' data are in `data/`."
            if include_data
            else "The authors' data are not included: add the files that `config.yaml` names."
        )
    if any(row["public"] for row in manifest["inputs"]):
        notes.append("Public data are downloaded.")
    if any(name.startswith("extensions/") for name in manifest["files"]):
        notes.append("The study runs the code in `extensions/`: read it, and audit with `--run-extensions`.")
    version = manifest["libraries"].get("divcore", "")
    return README.format(version=version, notes=" ".join(notes) or "The data are simulated.")
