"""A fitted generator as JSON and named arrays: DIV's part of model format 2."""

import dataclasses
from typing import Any

import numpy as np
import torch

from divcore.div.model.axis import Axis
from divcore.div.model.equation import Equation
from divcore.div.model.generator import Generator, Replicate
from divcore.div.model.layers import Layer, Term
from divcore.div.model.moment_parts import Correction, MomentPart
from divcore.div.model.outcome import Calibration, Limits, Member, Outcome
from divcore.div.model.scaler import Scaler
from divcore.div.model.splines import Basis, TensorSpline
from divcore.div.model.splits import Splits
from divcore.div.model.treatment import Flip, Treatment
from divcore.div.model.warp import Grid

FORMAT: dict[str, tuple[type, str]] = {
    "axis": (Axis, "centre scale atoms lower upper gaps discrete whole floor unusual long_tailed"),
    "basis": (Basis, "source columns loadings knots values"),
    "calibration": (Calibration, "matched table"),
    "correction": (Correction, "directions gaps errors tolerances efficient"),
    "equation": (Equation, "axis link_grid noise_grid terms weights offset offset_weights most_skew"),
    "flip": (Flip, "column cut"),
    "generator": (Generator, "treatments outcomes order mixed"),
    "grid": (Grid, "knots shares inputs pivot stretch"),
    "layer": (Layer, "source columns activation centres width"),
    "limits": (Limits, "least most low high slopes"),
    "member": (Member, "structure equation calibration weight extrapolation"),
    "moment_part": (MomentPart, "offset_covariance correction extrapolation_errors"),
    "outcome": (Outcome, "members limits"),
    "replicate": (Replicate, "members parameters"),
    "scaler": (Scaler, "order centres scales"),
    "spline": (TensorSpline, "bases degrees spreads"),
    "splits": (Splits, "orders"),
    "term": (Term, "head layers penalty tuned cost pool spline"),
    "treatment": (Treatment, "equation reference shares flip recentring"),
}
"""The stored name of each part and of its fields, in its class's order, whatever the code calls them."""

_NAMES = {part: (name, fields.split()) for name, (part, fields) in FORMAT.items()}


class Packer:
    """Turns parts into JSON. Each array goes into `arrays` once, named by where it first stands."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._paths: dict[tuple[object, ...], str] = {}

    def __call__(self, value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            self.arrays[path] = value
            return {"array": path}
        if isinstance(value, torch.Tensor):
            array = value.cpu().numpy().copy()
            first = self._paths.setdefault((array.shape, array.tobytes()), path)
            self.arrays[first] = array
            return {"tensor": first}
        if isinstance(value, tuple):
            return [self(item, f"{path}.{place}") for place, item in enumerate(value)]
        if type(value) not in _NAMES:
            return value
        name, keys = _NAMES[type(value)]
        pairs = zip(keys, dataclasses.fields(value), strict=True)
        return {"part": name} | {
            key: self(getattr(value, field.name), f"{path}.{key}") for key, field in pairs
        }


def unpack(stored: Any, arrays: dict[str, np.ndarray], device: str) -> Any:
    if isinstance(stored, list):
        return tuple(unpack(item, arrays, device) for item in stored)
    if not isinstance(stored, dict):
        return stored
    if "array" in stored:
        return arrays[stored["array"]]
    if "tensor" in stored:
        return torch.tensor(arrays[stored["tensor"]], device=device)
    part, fields = FORMAT[stored["part"]]
    return part(*(unpack(stored[key], arrays, device) for key in fields.split()))
