"""`model.summary()` and `model.plot()`: the tables and figures of the report, for one model in Python."""

import warnings
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import ValidationError

from divcore.errors import InputError, NotIdentifiedWarning
from divcore.estimate.answers import answer
from divcore.estimate.layout import Layout, lay_out, shift_layout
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
STUDY_ONLY = {
    "compliers": "compliers(z1, z0)",
    "treated": "treated(condition)",
    "ranks": "at_rank(u)",
    "shifts": "shifted()",
    "statistics": "effect(statistic, x1, x0)",
    "ratios": "effect(statistic, x1, x0, ratio=True)",
    "tests": "test(hypothesis, x1, x0)",
}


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
    if name := next((name for name in STUDY_ONLY if name in asked), None):
        raise InputError(f"{name} is a question of a study. In Python use `model.{STUDY_ONLY[name]}`.")
    layout = (shift_layout if method.selection.shifted else lay_out)(
        questions, method.treatments, method.margins
    )
    for labels in (layout.curve.labels, layout.end.labels, layout.arms.labels) * method.selection.shifted:
        labels["treatment"] = "shift of " + labels["treatment"]
    if part != "curves" and method.answers:  # curves are shaded instead
        method._points(layout.arms.x, None)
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
