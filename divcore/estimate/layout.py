"""Turns questions into the treatment values at which a fit is queried, and the labels of those values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.errors import InputError
from divcore.queries.selection import by_treatment, shiftable
from divcore.study.questions import Contrast, Questions

Setting = dict[str, Any]


@dataclass(frozen=True)
class Points:
    """Values of every treatment, with one row of table labels for each."""

    x: pd.DataFrame
    labels: pd.DataFrame


@dataclass(frozen=True)
class Layout:
    """`curve` runs along each treatment; `start` and `end` are the contrasts; `arms` get distributions."""

    curve: Points
    start: Points
    end: Points
    arms: Points
    outcome_grids: dict[str, tuple[np.ndarray, bool]]
    thresholds: dict[str, list[float]]


def lay_out(questions: Questions, columns: Columns, margins: Margins) -> Layout:
    """`columns` are the treatments. What the questions leave open comes from `margins`."""
    typical = margins.typical
    asked = [_resolve(contrast, typical, columns) for contrast in questions.contrasts]
    pairs = _distinct(asked) or [
        ({name: low}, {name: high}) for name in columns.names for low, high in margins.contrasts[name]
    ]
    arms = [side for pair in pairs for side in pair]
    if not questions.contrasts and len(typical) == 1 and margins.spans:
        arms.insert(1, typical)

    def points(moved: list[Setting]) -> Points:
        return _points(moved, margins, columns)

    curve = points(_curve(margins, questions.grid))
    curve.labels["continuous"] = curve.labels["treatment"].isin(list(margins.spans))
    start = points([low for low, _ in pairs])
    end = points([high for _, high in pairs])
    contrasts = start.labels.rename(columns={"x": "x0"}).assign(x1=end.labels["x"])
    grids = {name: (np.array(values), name in margins.discrete) for name, values in margins.grids.items()}
    return Layout(
        curve,
        Points(start.x, contrasts),
        Points(end.x, contrasts),
        points(_distinct(arms)),
        grids,
        _thresholds(questions, margins),
    )


def shift_layout(
    questions: Questions, columns: Columns, margins: Margins, shifts: Sequence[Any] = ()
) -> Layout:
    """For a shifted model: from 0 to each of `shifts`, or else the contrasts asked, by default 0 to 1."""
    names, contrasts = shiftable(columns), []
    for shift in shifts:
        sizes = dict(by_treatment(columns, shift, "a shift", "1"))
        if fixed := [name for name in sizes if name not in names]:
            raise InputError(f"The treatment {fixed[0]!r} has only fixed levels, so it cannot be shifted.")
        if not any(sizes.values()):
            raise InputError("A shift of 0 changes nothing. Give another size.")
        contrasts.append(Contrast(x0=dict.fromkeys(sizes, 0.0), x1=sizes))
    reach = {name: float(np.ptp(margins.contrasts[name][0])) for name in names}
    margins = replace(
        margins,
        typical=dict.fromkeys(names, 0.0),
        contrasts={name: [[0.0, 1.0]] for name in names},
        levels={},
        spans={name: [-reach[name], reach[name]] for name in names},
    )
    asked = questions.model_copy(update={"contrasts": contrasts or questions.contrasts})
    return lay_out(asked, Columns(tuple(names)), margins)


def _distinct(items: list[Any]) -> list[Any]:
    return [item for position, item in enumerate(items) if item not in items[:position]]


def _curve(margins: Margins, grid: int) -> list[Setting]:
    grids = {name: np.linspace(low, high, grid).tolist() for name, (low, high) in margins.spans.items()}
    return [{name: value} for name in margins.typical for value in (margins.levels | grids)[name]]


def _resolve(contrast: Contrast, typical: Setting, columns: Columns) -> tuple[Setting, Setting]:
    """Both sides of a contrast, over the same treatments and in the data's own coding."""
    names = list(typical)
    sides: list[Mapping[str, Any]] = []
    for side in (contrast.x0, contrast.x1):
        if not isinstance(side, dict) and len(names) > 1:
            raise InputError(
                f"questions.contrasts: there are several treatments, so say which one takes the value "
                f"{side!r}, as in x1: {{{names[0]}: {side}}}."
            )
        sides.append(side if isinstance(side, dict) else {names[0]: side})
        if unknown := [name for name in sides[-1] if name not in names]:
            raise InputError(f"questions.contrasts: {unknown[0]!r} is not a treatment. Choose from {names}.")
    try:
        coded = [columns.frame({**typical, **side}).to_dict("records")[0] for side in sides]
    except InputError as error:
        raise InputError(f"questions.contrasts: {error}") from error
    if coded[0] == coded[1]:
        raise InputError(
            f"questions.contrasts: x0 and x1 are both {contrast.x0!r}. Give two different values."
        )
    named = [name for name in names if name in sides[0] or name in sides[1]]
    return {name: coded[0][name] for name in named}, {name: coded[1][name] for name in named}


def _points(moved: list[Setting], margins: Margins, columns: Columns) -> Points:
    def shown(setting: Setting) -> Setting:
        return {name: margins.aliases.get(name, {}).get(value, value) for name, value in setting.items()}

    typical, held = margins.typical, shown(margins.typical)

    def label(setting: Setting) -> Setting:
        values = list(shown(setting).values())
        return {
            "treatment": ", ".join(setting),
            "x": values[0] if len(values) == 1 else ", ".join(map(_text, values)),
            "held": ", ".join(f"{n} = {_text(value)}" for n, value in held.items() if n not in setting),
        }

    x = columns.frame(pd.DataFrame([{**typical, **setting} for setting in moved]))
    return Points(x, pd.DataFrame(map(label, moved)))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.12g}" if abs(value) >= 1e6 else f"{value:.6g}"


def _thresholds(questions: Questions, margins: Margins) -> dict[str, list[float]]:
    asked, outcomes = questions.thresholds, list(margins.grids)
    by_outcome = asked if isinstance(asked, dict) else dict.fromkeys(outcomes, asked)
    if unknown := [name for name in by_outcome if name not in outcomes]:
        raise InputError(f"questions.thresholds: {unknown[0]!r} is not an outcome. Choose from {outcomes}.")
    return {name: sorted(set(margins.positions(some, name))) for name, some in by_outcome.items() if some}
