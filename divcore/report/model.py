"""`model.summary()` and `model.plot()`: the tables and figures of the report, for one model in Python."""

import warnings
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import ValidationError

from divcore.diagnostics.support import warn_if_beyond
from divcore.errors import InputError, NotIdentifiedWarning
from divcore.estimate.answers import answer
from divcore.estimate.layout import Layout, lay_out
from divcore.estimate.record import NOT_IDENTIFIED, WEAK
from divcore.methods.base import Method
from divcore.study.questions import Questions
from divcore.tables.inputs import LabelledEstimate
from divcore.tables.write import pooled_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUMMARY_COLUMNS = [
    *("outcome", "treatment", "x0", "x1", "held", "group", "estimand", "level"),
    *("estimate", "std_error", "lower", "upper", "status", "extrapolated"),
]
PLOTS = ("effects", "curves", "distributions")


def summarise(method: Method, **questions: Any) -> pd.DataFrame:
    """Average and quantile effects with their intervals, one a row."""
    tables, layout = _tables(method, questions, "effects")
    if tables["effects"]["status"].isin([NOT_IDENTIFIED, WEAK]).any():
        message = "The instrument shows no effect on the treatment, so no effect is identified."
        warnings.warn(message, NotIdentifiedWarning, stacklevel=3)
    beyond = method.extrapolates(layout.start.x) | method.extrapolates(layout.end.x)
    flags = layout.end.labels.assign(extrapolated=beyond).drop_duplicates(list(layout.end.labels))
    effects = tables["effects"].merge(flags, how="left")
    return effects[SUMMARY_COLUMNS]


def plot(method: Method, kind: str = "effects", **questions: Any) -> "Figure":
    from divcore.report import effect_figures, style

    if kind not in PLOTS:
        raise InputError(f"Unknown plot {kind!r}. Choose from {', '.join(PLOTS)}.")
    if not method.identified:
        raise InputError(
            "The effect is not identified, so there is nothing to plot. Find another instrument."
        )
    if kind == "distributions" and not method.distributional:
        raise InputError(
            f"{type(method).__name__} estimates means and gives no distribution. Use DIV for that."
        )
    tables, _ = _tables(method, questions, kind)
    support = pd.DataFrame(
        [("", name, *ends) for name, ends in method.margins.informed.items()],
        columns=["dataset", "treatment", "lower", "upper"],
    )
    with style.paper_style():
        if kind == "curves":
            figure = effect_figures.curves(tables["pooled_curves"], support)
        elif kind == "distributions":
            figure = effect_figures.distributions(tables["distributions"])
        elif method.distributional:
            figure = effect_figures.quantile_effects(tables["quantile_effects"], tables["effects"])
        else:
            figure = effect_figures.average_effects(tables["effects"])
        figure.draw_without_rendering()  # ticks are made on first drawing, and must be made in this style
    return figure


def _tables(method: Method, asked: dict[str, Any], part: str) -> tuple[dict[str, pd.DataFrame], Layout]:
    questions = checked_questions(asked)
    layout = lay_out(questions, method.treatments, method.margins)
    if part != "curves" and method.answers:  # curves are shaded instead
        warn_if_beyond(method.margins, layout.arms.x)
    estimate = answer(method, layout, questions, parts=[part])
    return pooled_tables([LabelledEstimate("", method.name, method.seed, "", "", 0.0, estimate)], []), layout


def checked_questions(asked: dict[str, Any]) -> Questions:
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in asked.items()}
    try:
        return Questions(**plain)
    except ValidationError as error:
        problem = error.errors()[0]
        place, known = ".".join(map(str, problem["loc"])), ", ".join(Questions.model_fields)
        raise InputError(f"{place}: {problem['msg']}. The questions are: {known}.") from None
