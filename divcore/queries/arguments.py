"""Checks of what users pass to a method's constructor and queries."""

import dataclasses
import difflib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.errors import InputError

MAX_DRAWS = 10_000_000
MAX_SAMPLE_SIZE = 250_000_000  # points times draws: 2 GB an outcome


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def seed(value: Any) -> int:
    if not _is_integer(value) or value < 0:
        raise InputError(f"The seed must be a whole number, 0 or more, not {value!r}.")
    return int(value)


def device(value: Any) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(value)):
        raise InputError(f"Unknown device {value!r}. Use 'cpu' or 'cuda'.")
    return str(value)


def require_device(name: str) -> None:
    if name != "cpu":
        import torch

        if not torch.cuda.is_available():
            raise InputError(f"Device {name!r} was asked for, but PyTorch sees no GPU. Use device 'cpu'.")


def settings(settings_class: Any, given: Mapping[str, Any], owner: str) -> Any:
    known = [field.name for field in dataclasses.fields(settings_class)]
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It has: {', '.join(known) or 'none'}."
            raise InputError(f"{owner} has no setting {name!r}. {hint}")
    # Lists arrive from YAML and JSON; tuples keep settings hashable and equal after a round trip.
    return settings_class(**{k: tuple(v) if isinstance(v, list) else v for k, v in given.items()})


def require_positive(settings: Any, *names: str) -> None:
    """For the `__post_init__` of a method's settings."""
    for name in names:
        value = getattr(settings, name)
        parts = value if isinstance(value, tuple) and value else [value]
        if not all(isinstance(part, int | float | np.number) and 0 < part < np.inf for part in parts):
            raise InputError(f"The setting {name!r} must be positive, not {value!r}.")


def draws(value: Any, points: int) -> int:
    if not _is_integer(value) or not 1 <= value <= MAX_DRAWS:
        raise InputError(f"draws must be a whole number from 1 to {MAX_DRAWS:,}, not {value!r}.")
    if points * int(value) > MAX_SAMPLE_SIZE:
        raise InputError(
            f"{points:,} points times {value:,} draws is over the limit of {MAX_SAMPLE_SIZE:,} values. "
            "Ask for fewer at a time."
        )
    return int(value)


def numbers(values: Any, name: str) -> np.ndarray:
    message = f"{name} must be a number or a flat list of numbers, none of them missing."
    try:
        array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(message) from error
    if array.ndim != 1 or not array.size or np.isnan(array).any():
        raise InputError(message)
    return array


def levels(values: Any) -> np.ndarray:
    array = numbers(values, "levels")
    if outside := array[(array <= 0) | (array >= 1)].tolist():
        raise InputError(f"A level must lie strictly between 0 and 1, not {outside[0]:g}. Use 0.9 for 90%.")
    return array


def points(
    treatments: Columns, covariates: Columns, xs: list[Any], w: Any
) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
    """Checked frames of one length; a single row is repeated to match the others."""
    frames = [treatments.frame(x) for x in xs]
    if w is not None and not covariates.asked:
        raise InputError("The model was fitted without covariates, or all were redundant. Leave w out.")
    if w is not None:
        frames.append(covariates.frame(w))
    lengths = {len(frame) for frame in frames}
    if 0 in lengths:
        raise InputError("The query has no rows. Give at least one treatment value.")
    if len(lengths - {1}) > 1:
        raise InputError(
            f"The query's parts have {' and '.join(map(str, sorted(lengths - {1})))} rows. "
            "Give each one row, or one row a point."
        )
    count = max(lengths)
    frames = [frame.iloc[np.arange(count) % len(frame)].reset_index(drop=True) for frame in frames]
    return frames[: len(xs)], None if w is None else frames[-1]


def without_point_axis(result: np.ndarray, treatments: Columns, *xs: Any) -> np.ndarray:
    """Drop the leading axis when the user named single treatment values rather than lists of them."""

    def is_single(x: Any) -> bool:
        if isinstance(x, Mapping):
            return all(np.ndim(value) == 0 for value in x.values())
        return np.ndim(x) <= (len(treatments.names) > 1)

    return result[0, ...] if len(result) == 1 and all(map(is_single, xs)) else result
