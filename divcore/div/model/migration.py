"""DIV's part of model format 1, rewritten as format 2. Each outcome becomes a mixture of one member."""

from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

RENAMED = {"tilt": "rank_shift", "hinge": "absolute", "sigmoid": "erf"}
# What format 1 left to the code.
TAIL_RANKS = np.r_[0, np.geomspace(1e-6, 0.02, 47)]
ADDED: dict[str, dict[str, Any]] = {
    "Equation": {"offset": [], "offset_weights": {"tensor": "nothing"}, "most_skew": 0.9},
    "Grid": {"stretch": 0.0},
    "Term": {"spline": None},
}


def from_format_1(arrays: Arrays, values: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    if any(np.isnan(array).any() for array in arrays.values()):
        raise ValueError("NaN weights")
    arrays = arrays | {"nothing": np.zeros(0)}
    values = {name: _part(value, arrays) for name, value in values.items()}
    values["scalers"] = {name: _part(scaler, arrays) for name, scaler in values["scalers"].items()}
    values["refits"] = [
        _replicate(refit["tensor"], values["refit_form"], arrays) for refit in values["refits"]
    ]
    none = {
        "part": "moment_part",
        "offset_covariance": None,
        "correction": None,
        "extrapolation_errors": None,
    }
    return arrays, values | {"moment_parts": [[none] for _ in values["generator"]["outcomes"]]}


def _part(stored: Any, arrays: Arrays) -> Any:
    if isinstance(stored, list):
        return [_part(item, arrays) for item in stored]
    if not isinstance(stored, dict) or "fields" not in stored:
        return RENAMED.get(stored, stored) if isinstance(stored, str) else stored
    name, part = stored["part"], {key: _part(value, arrays) for key, value in stored["fields"].items()}
    if name == "Treatment":
        part["recentring"] = part.pop("drift")
    elif name == "Scaler":
        part["order"] = list(range(len(arrays[part["centres"]["tensor"]])))
    elif name == "Generator":
        pairs = zip(part["outcomes"], part.pop("calibrations"), strict=True)
        part["outcomes"] = [_outcome(equation, table["tensor"], arrays) for equation, table in pairs]
        part |= {"order": list(range(len(part["outcomes"]))), "mixed": False}
    return {"part": name.lower()} | part | ADDED.get(name, {})


def _outcome(equation: dict[str, Any], table: str, arrays: Arrays) -> dict[str, Any]:
    axis, linked = equation["axis"], any(term["head"] == "link" for term in equation["terms"])
    matched = axis["long_tailed"] or (linked and not axis["discrete"])
    if not matched:
        arrays[table] = np.vstack([TAIL_RANKS, arrays[table]])
    calibration = {"part": "calibration", "matched": matched, "table": {"tensor": table}}
    member = {
        "part": "member",
        "structure": "sparse",
        "equation": equation,
        "calibration": calibration,
        "weight": 1.0,
        "extrapolation": None,
    }
    return {"part": "outcome", "members": [member], "limits": None}


def _replicate(name: str, form: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Format 1 has all weights and then all tables; format 2 has each outcome's table after its weights."""
    members, rest = [outcome["members"][0] for outcome in form["outcomes"]], arrays[name]
    parts = []
    for owner in (*form["treatments"], *members):
        weights, rest = np.split(rest, [len(arrays[owner["equation"]["weights"]["tensor"]])])
        parts.append(weights)
    for place, member in enumerate(members, len(form["treatments"])):
        ranks = TAIL_RANKS[: 0 if member["calibration"]["matched"] else None]
        table, rest = np.split(rest, [arrays[member["calibration"]["table"]["tensor"]].size - len(ranks)])
        parts[place] = np.r_[parts[place], ranks, table]
    arrays[name] = np.concatenate(parts)
    return {"part": "replicate", "members": [0] * len(members), "parameters": {"tensor": name}}
