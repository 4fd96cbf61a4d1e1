"""RO-Crate metadata: an export's files, and the action that made them from the inputs."""

import re
from pathlib import Path

from rocrate.model import ContextEntity
from rocrate.rocrate import ROCrate

from divcore.audit.integrity import Manifest
from divcore.audit.restoring import exported_name
from divcore.store.checksums import folder_checksums
from divcore.store.runs import MANIFEST

# The specification wants an address for software. This is the one that CITATION.cff gives.
SOFTWARE_URL = "https://arxiv.org/abs/2502.07641"
# `mimetypes` answers from the machine's own tables, and those of Python 3.11 lack YAML.
MEDIA_TYPES = {
    ".csv": "text/csv",
    ".gz": "application/gzip",
    ".html": "text/html",
    ".json": "application/json",
    ".md": "text/markdown",
    ".parquet": "application/vnd.apache.parquet",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".py": "text/x-python",
    ".tex": "text/x-tex",
    ".tsv": "text/tab-separated-values",
    ".txt": "text/plain",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".yaml": "application/yaml",
}


def write_metadata(folder: Path, manifest: Manifest, licence: str | None) -> None:
    crate = ROCrate()

    def entity(identifier: str, kind: str, **properties: object) -> ContextEntity:
        return crate.add(ContextEntity(crate, identifier, {"@type": kind, **properties}))

    def file(name: str, **properties: str) -> object:
        media = MEDIA_TYPES.get(Path(name).suffix.lower(), "application/octet-stream")
        described = {"name": Path(name).name, "encodingFormat": media, **properties}
        return crate.add_file(folder / name if name != MANIFEST else None, name, properties=described)

    crate.name = f"{manifest['study']}, run {manifest['run_id']}"
    crate.description = (
        "Estimates, tables and report of a divcore study. README.md says how to reproduce them."
    )
    crate.datePublished = manifest["created"]
    crate.license = entity(
        licence if licence and re.fullmatch(r"https?://[^\s<>\"]+", licence) else "#licence",
        "CreativeWork",
        name=licence or "No licence",
        description="The licence that the authors chose." if licence else "Ask the authors before reuse.",
    )
    parts = {
        name: file(name, sha256=checksum, contentSize=str((folder / name).stat().st_size))
        for name, checksum in folder_checksums(folder).items()
    }
    file(MANIFEST)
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
        instrument=entity(
            "#divcore", "SoftwareApplication", name="divcore", url=SOFTWARE_URL, version=version
        ),
        object=[parts["config.yaml"], *inputs.values()],
        result=[part for name, part in parts.items() if name.startswith(("tables/", "figures/", "report"))],
    )
    crate.metadata.write(folder)
