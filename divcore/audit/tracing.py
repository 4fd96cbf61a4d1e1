"""From a row of a table back to the fits, seeds, settings and data behind it."""

import csv
import itertools
from pathlib import Path
from typing import Any

from divcore.audit.integrity import Manifest, intact_manifest
from divcore.errors import InputError
from divcore.tables.text import spreadsheet_safe


def trace(run: Path, table: str, row: int) -> dict[str, Any]:
    """`row` counts as a spreadsheet does, with the header as row 1."""
    manifest = intact_manifest(run)
    cells = _cells(run, manifest, table, row)
    fits = manifest["fits"]
    labels = [name for name in ("dataset", "method", "seed") if cells.get(name)]
    fits = [fit for fit in fits if all(spreadsheet_safe(str(fit[name])) == cells[name] for name in labels)]
    if keys := (cells.get("fit_keys") or cells.get("fit_key") or "").split():
        fits = [fit for fit in fits if fit["fit_key"] in keys]
    return {
        "row": {name: cell for name, cell in cells.items() if cell},
        "fits": [_fit(manifest, f) for f in fits],
    }


def _cells(run: Path, manifest: Manifest, table: str, row: int) -> dict[str, str]:
    tables = {Path(name).stem: name for name in manifest["files"] if Path(name).match("tables/*.csv")}
    if Path(table).stem not in tables:
        raise InputError(f"{run} has no table {table!r}. Choose from {', '.join(tables)}.")
    with (run / tables[Path(table).stem]).open(newline="", encoding="utf-8") as stream:
        cells = next(itertools.islice(csv.DictReader(stream), row - 2, None), None) if row >= 2 else None
    if cells is None:
        raise InputError(f"Table {table!r} has no data in row {row}. The header is row 1.")
    return cells


def _fit(manifest: Manifest, fit: dict[str, Any]) -> dict[str, Any]:
    recipe, data = (manifest["entries"][fit[key]]["recipe"] for key in ("fit_key", "data_key"))
    if "scenario" in data:
        source = {
            "simulator": data["scenario"]["class"],
            **data["scenario"]["settings"],
            "seed": data["seed"],
        }
    else:
        name = next(row["name"] for row in manifest["inputs"] if row["sha256"] == data["checksum"])
        roles = {role: value for role, value in data["reading"].items() if value}
        source = {"file": name, "sha256": data["checksum"], **roles}
    rows = manifest["entries"][fit["data_key"]]["files"]["sample.safetensors"]
    return {
        **{name: fit[name] for name in ("dataset", "method", "seed", "fit_key")},
        **{name: recipe["method"][name] for name in ("class", "settings")},
        **{name: recipe[name] for name in ("device", "code", "libraries")},
        "data": {"key": fit["data_key"], **source, "rows_sha256": rows},
        "model": fit["model"] if fit["model"] in manifest["files"] else None,
    }
