"""A fitted generator as plain arrays and JSON. Field names are part of the stored model format."""

import dataclasses
from typing import Any

import numpy as np
import torch

from divcore.div.axis import Axis
from divcore.div.encoding import Scaler
from divcore.div.equation import Equation
from divcore.div.generator import Generator
from divcore.div.layers import Layer, Term
from divcore.div.splits import Splits
from divcore.div.treatment import Flip, Treatment
from divcore.div.warp import Grid

PARTS = {
    part.__name__: part
    for part in (Axis, Equation, Flip, Generator, Grid, Layer, Scaler, Splits, Term, Treatment)
}


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `value`, whose tensors go into `arrays`."""
    if isinstance(value, torch.Tensor):
        name = f"tensor{len(arrays)}"
        arrays[name] = value.cpu().numpy().copy()
        return {"tensor": name}
    if dataclasses.is_dataclass(value):
        fields = {field.name: pack(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return {"part": type(value).__name__, "fields": fields}
    return [pack(item, arrays) for item in value] if isinstance(value, tuple) else value


def unpack(stored: Any, arrays: dict[str, np.ndarray], device: str) -> Any:
    if isinstance(stored, list):
        return tuple(unpack(item, arrays, device) for item in stored)
    if not isinstance(stored, dict):
        return stored
    if "tensor" in stored:
        return torch.tensor(arrays[stored["tensor"]], device=device)
    return PARTS[stored["part"]](**{name: unpack(v, arrays, device) for name, v in stored["fields"].items()})
