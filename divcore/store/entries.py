"""The store: one folder for each computed thing, named by a hash of everything that determines it."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from divcore.errors import InputError
from divcore.store.checksums import altered_files, folder_checksums, sealed_json
from divcore.store.runs import is_finished

FORMAT_VERSION = 1
KINDS = ("data", "diagnostics", "fit", "estimate", "tables", "report")
RECORD = "record.json"
SAMPLE = "sample.safetensors"
SHAPE = "shape.json"
MODEL = "model.safetensors"
TABLES = "tables.json"


def require_writable(folder: Path) -> None:
    """That files can be made in `folder`, or in the nearest of its parents that exists."""
    existing = next(path for path in (folder, *folder.parents) if os.path.isdir(path))  # noqa: PTH112 (never raises)
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(
            f"Cannot write to {existing}: it is read-only. Change its permissions, or choose another folder."
        )


@dataclass(frozen=True)
class Store:
    """`results/store/`. An entry appears by one rename, whole or not at all, and never changes afterwards."""

    results: Path

    @property
    def root(self) -> Path:
        return self.results / "store"

    def path(self, kind: str, key: str) -> Path:
        return self.root / kind / key

    def run_folder(self, study: str, run_id: str) -> Path:
        return self.results / study / run_id

    def workspace(self, run_id: str) -> Path:
        """Where Snakemake works on one run: recipes, logs and links to entries. Nothing in it is a result."""
        return self.root / "work" / run_id

    def record(self, kind: str, key: str) -> dict[str, Any] | None:
        """An entry's record, or None if the entry is missing or any byte of it has changed."""
        folder = self.path(kind, key)
        try:
            text = (folder / RECORD).read_bytes()
            record = json.loads(text)
            intact = text == sealed_json(record) and record["key"] == key
        except (FileNotFoundError, NotADirectoryError, ValueError, AttributeError):
            return None
        return record if intact and not altered_files(folder, record["files"]) else None

    def require(self, kind: str, key: str) -> dict[str, Any]:
        """The record of an entry that a job depends on."""
        record = self.record(kind, key)
        if record is None:
            raise RuntimeError(
                f"The store's {kind}/{key} is missing or damaged. The same command rebuilds it."
            )
        return record

    def read(self, kind: str, key: str) -> Path:
        """The folder of an entry that a job depends on, verified."""
        self.require(kind, key)
        return self.path(kind, key)

    @contextmanager
    def writing(self, kind: str, key: str, record: dict[str, Any]) -> Iterator[Path]:
        """An empty folder that becomes the entry if the block succeeds. The block may add to `record`."""
        destination = self.path(kind, key)
        if destination.exists() and self.record(kind, key) is None:
            self.discard(destination)
        with self._publishing(destination) as folder:
            yield folder
            header = {"format_version": FORMAT_VERSION, "kind": kind, "key": key}
            (folder / RECORD).write_bytes(sealed_json(header | record | {"files": folder_checksums(folder)}))

    @contextmanager
    def rewriting(self, kind: str, key: str) -> Iterator[Path]:
        """An empty folder in which to make an entry again. Raises, and keeps the old, if the bytes differ."""
        stored, folder = self.require(kind, key)["files"], self._scratch()
        try:
            yield folder
            if folder_checksums(folder) != stored:
                raise RuntimeError(
                    f"recomputing gave other bytes than the stored {kind}/{key}, which is kept. Was it "
                    "made on another kind of processor? `divcore audit --recompute` says how far they differ."
                )
            for name in stored:
                (folder / name).replace(self.path(kind, key) / name)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def sealing(self, study: str, run_id: str) -> AbstractContextManager[Path]:
        """An empty folder that becomes the run folder if the block succeeds, unless that run is finished."""
        destination = self.run_folder(study, run_id)
        # Snakemake makes the empty folder, which the rename replaces.
        if destination.exists() and not is_finished(destination) and any(destination.glob("*")):
            destination.rename(destination.with_name(f"{run_id}.unfinished-{uuid.uuid4().hex[:6]}"))
        return self._publishing(destination)

    @contextmanager
    def _publishing(self, destination: Path) -> Iterator[Path]:
        """An empty folder that is renamed to `destination` if the block succeeds. The first writer wins."""
        folder = self._scratch()
        try:
            yield folder
            destination.parent.mkdir(parents=True, exist_ok=True)
            try:
                folder.rename(destination)
            except OSError:
                if not destination.is_dir():
                    raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def discard(self, path: Path) -> None:
        """Remove an entry or a workspace in one step, so that nobody sees half of it."""
        bin_folder = self._scratch()
        path.rename(bin_folder / path.name)
        shutil.rmtree(bin_folder)

    def remember_input(self, checksum: str, path: Path) -> None:
        """Note where a user's file is. Run folders are shared, so they do not hold that path."""
        if self.input_location(checksum) != path:
            with suppress(OSError):  # only a hint, and a finished run may lie in a read-only folder
                (self.root / "inputs").mkdir(parents=True, exist_ok=True)
                (self.root / "inputs" / checksum).write_text(str(path), encoding="utf-8")

    def input_location(self, checksum: str) -> Path | None:
        """Where the file with this checksum was last seen. It may since have moved or changed."""
        note = self.root / "inputs" / checksum
        return Path(note.read_text(encoding="utf-8", errors="replace")) if note.is_file() else None

    def _scratch(self) -> Path:
        folder = self.root / "partial" / uuid.uuid4().hex
        require_writable(folder)
        folder.mkdir(parents=True)
        return folder
