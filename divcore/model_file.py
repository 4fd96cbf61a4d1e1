"""A fitted method as one safetensors file: arrays, and one JSON description in the header.

The array "checksum" is the SHA-256 of all the rest. Format 1 had none, and laid out DIV's state differently.
"""

import dataclasses
import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.values import is_categorical
from divcore.div.model.migration import from_format_1
from divcore.errors import InputError
from divcore.queries import arguments
from divcore.queries.populations import Population
from divcore.queries.selection import Selection

FORMAT_VERSION = 2
HEADER_KEY = "divcore"
STATE = "state."
CHECKSUM = "checksum"


def write(path: Path, model: Any, state: tuple[dict[str, np.ndarray], dict[str, Any]]) -> None:
    from safetensors.numpy import save

    arrays = {STATE + name: array for name, array in state[0].items()}
    arrays["population.members"] = model.population.members
    if model.population.weights is not None:
        arrays["population.weights"] = model.population.weights
    description = {
        "format": FORMAT_VERSION,
        "method": type(model).__name__,
        "seed": model.seed,
        "settings": dataclasses.asdict(model.settings),
        "treatments": model.treatments.to_json(),
        "covariates": model.covariates.to_json(),
        "population": _pack(model.population.rows, arrays, "population"),
        "margins": dataclasses.asdict(model.margins),
        "outcomes": model.outcomes,
        "identified": model.identified,
        "clusters": model.clusters,
        "history": model.history,
        "state": state[1],
    }
    if model.population.instruments is not None:
        description["instrument_rows"] = _pack(model.population.instruments, arrays, "instruments")
        description["rows_a_member"] = model.population.rows_a_member
    if model.selection:
        description["selection"] = dataclasses.asdict(model.selection)
    header = {HEADER_KEY: json.dumps(description, default=lambda number: number.item())}
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = save(arrays | {CHECKSUM: _checksum(header[HEADER_KEY], arrays)}, header)
    if not path.parent.is_dir():
        raise InputError(f"Cannot save the model: the folder {path.parent} does not exist. Create it first.")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path, cls: Any, device: str) -> tuple[Any, tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """The model with everything that `Method` holds, and the state that its subclass still has to restore."""
    description, arrays = _open(path)
    if description["method"] != cls.__name__:
        saved = description["method"]
        raise InputError(f"{path} holds a {saved} model, not a {cls.__name__}. Open it with {saved}.load.")
    arguments.require_device(device if cls.uses_torch else "cpu")
    model = cls(seed=description["seed"], device=device, **description["settings"])
    model.treatments = Columns.from_json(description["treatments"])
    model.covariates = Columns.from_json(description["covariates"])
    model.outcomes, model.identified = description["outcomes"], description["identified"]
    model.history, model.clusters = description["history"], description["clusters"]
    model.margins = Margins(**description["margins"])
    members, z = arrays["population.members"], description.get("instrument_rows")
    model.population = Population(
        _unpack(description["population"], arrays, "population", len(members)),
        arrays.get("population.weights"),
        members,
        z and _unpack(z, arrays, "instruments", len(members)),
        description.get("rows_a_member", 1.0),
    )
    model.selection = Selection(**description.get("selection", {}))
    state = {name.removeprefix(STATE): array for name, array in arrays.items() if name.startswith(STATE)}
    if description["format"] == 1 and "generator" in description["state"]:
        return model, from_format_1(state, description["state"])
    return model, (state, description["state"])


def _pack(frame: pd.DataFrame, arrays: dict[str, np.ndarray], prefix: str) -> dict[str, Any]:
    """Add the frame's values to `arrays`, and return each column's levels, or None for numbers."""
    layout: dict[str, Any] = dict.fromkeys(frame.columns)
    for position, name in enumerate(frame.columns):
        column = frame[name]
        if is_categorical(column):
            layout[name] = {"categories": list(column.cat.categories), "ordered": column.cat.ordered}
            column = column.cat.codes
        arrays[f"{prefix}.{position}"] = column.to_numpy()
    return layout


def _unpack(layout: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str, rows: int) -> pd.DataFrame:
    columns = {}
    for position, (name, levels) in enumerate(layout.items()):
        values = arrays[f"{prefix}.{position}"]
        columns[name] = pd.Categorical.from_codes(values, **levels) if levels else values
    return pd.DataFrame(columns, index=None if columns else pd.RangeIndex(rows), copy=False)


def _open(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    from safetensors import safe_open

    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Check the path.")
    with safe_open(path, framework="numpy") as file:
        header = (file.metadata() or {})[HEADER_KEY]
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    description = json.loads(header)
    if (version := int(description["format"])) > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {version}; this divcore reads up to {FORMAT_VERSION}. Upgrade divcore."
        )
    stored = arrays.pop(CHECKSUM, None)
    if (version != 1 or stored is not None) and not np.array_equal(stored, _checksum(header, arrays)):
        raise InputError(f"{path} is damaged: it does not match its checksum. Save or copy the model again.")
    return description, arrays


def _checksum(header: str, arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except InputError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged or is not a divcore model. Give a file from save().") from error
