"""Turns questions into the treatment values at which a fit is queried, and the labels of those values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.sample import Sample
from divcore.errors import InputError
from divcore.estimate.record import EVERYONE
from divcore.queries.populations import Population
from divcore.study.questions import Contrast, Questions

MAX_ESTIMATE_VALUES = 2_000_000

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


def check_questions(questions: Questions, sample: Sample) -> None:
    """Refuse, before any fit, questions that these data cannot answer."""
    layout = lay_out(questions, Columns.of(sample.x), Margins.of(sample))
    for name, group in questions.groups.items():
        if name == EVERYONE:
            raise InputError(f"questions.groups: {EVERYONE!r} labels the whole sample. Choose another name.")
        try:
            conditions = group.model_dump()
            Population.of(sample).among(conditions["among"]).at(conditions["at"])
        except InputError as error:
            raise InputError(f"questions.groups.{name}: {error}") from error
    each = len(layout.curve.x) * (1 + len(questions.levels)) + len(layout.arms.x) * questions.draws
    if (values := each * sample.y.shape[1] * (1 + len(questions.groups))) > MAX_ESTIMATE_VALUES:
        raise InputError(
            f"questions: they ask for {values:,} numbers from each fit, over the limit of "
            f"{MAX_ESTIMATE_VALUES:,}. Use fewer draws, levels or groups, or a smaller grid."
        )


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
