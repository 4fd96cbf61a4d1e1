"""`divcore.rests_on`: the tables of the report's section "What this rests on", for one model in Python."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.formula import parse_formula
from divcore.data.frames import ROLES, as_pandas
from divcore.data.margins import Margins
from divcore.data.sample import Sample, make_sample
from divcore.data.terms import formula_sample
from divcore.data.values import as_numbers
from divcore.errors import InputError
from divcore.estimate.answers import answer
from divcore.estimate.layout import lay_out
from divcore.methods.base import Method
from divcore.report.model import checked_questions
from divcore.robustness.examination import examine, refit
from divcore.robustness.names import BOUND_COLUMNS, REFITS
from divcore.study import direct_effects as rules
from divcore.tables.inputs import DatasetNotes, LabelledEstimate
from divcore.tables.robustness import LINEAR, SENSITIVITY_COLUMNS, completed
from divcore.tables.write import pooled_tables


def rests_on(
    model: Method,
    y: Any,
    x: Any,
    z: Any = None,
    w: Any = None,
    *,
    placebos: Any = None,
    direct_effects: Any = None,
    refits: bool = True,
    contrasts: Any = (),
    levels: Any = None,
    confidence: float = 0.95,
    **rows: Any,
) -> dict[str, pd.DataFrame]:
    """The tables "bounds", "sensitivity", "tipping_points" and "diagnostics" of a fitted model.

    A model does not keep its data, so give what `fit` was given, or `fit_formula`'s formula and data in place
    of `y` and `x`. `rows` takes their weights, clusters, fixed effects and frequencies. `placebos` is a
    column or a frame, or with a formula their names. The model is refitted at each of `direct_effects`, and
    once without its most influential rows; `refits=False` makes none of those fits.
    """
    asked = {"contrasts": list(contrasts), "confidence": confidence}
    questions = checked_questions(asked if levels is None else asked | {"levels": levels})
    values = _values(direct_effects)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `fit` gave them
        if isinstance(y, str):
            sample = formula_sample(y, x, **rows)
            named = [placebos] if isinstance(placebos, str) else list(() if placebos is None else placebos)
            rules.require_own_placebos(
                list(map(str, named)), [parse_formula(y).names(role) for role in ROLES]
            )
            others = [formula_sample(rules.placebo_formula(y, name), x, **rows) for name in named]
        else:
            sample = make_sample(y, x, z, w, **rows)
            others = [make_sample(column, x, z, w, **rows) for column in _placebos(placebos, sample)]
    _require_same_data(model, sample)
    if values:
        rules.require_direct_effect(sample.shape)
    tables = examine(sample, questions, others, values)

    leads = {"": model.name} if model.uses_instrument and model.name != LINEAR else {}
    if leads and refits and model.identified:
        own = model.get_params()
        plain = own | (model.shared_settings(vars(model.settings)) or {})
        changes: list[Any] = [(own, value) for value in values if value and rules.refittable(sample.shape)]
        found = [refit(type(model)(**kept), sample, questions, g) for kept, g in [*changes, (plain, None)]]
        if parts := [each[REFITS] for each in found if each]:
            tables[REFITS] = pd.concat(parts, ignore_index=True)
    estimate = answer(
        model, lay_out(questions, model.treatments, model.margins), questions, parts=["effects"]
    )
    fit = LabelledEstimate("", model.name, model.seed, "", "", 0.0, estimate)
    done = completed(pooled_tables([fit], [DatasetNotes("", "", "", "", False, tables)]), leads)
    empty = {
        "bounds": BOUND_COLUMNS,
        "sensitivity": SENSITIVITY_COLUMNS,
        "tipping_points": [],
        "diagnostics": [],
    }
    return {
        name: done.get(name, pd.DataFrame(columns=columns)).drop(columns="dataset", errors="ignore")
        for name, columns in empty.items()
    }


def _values(direct_effects: Any) -> list[float]:
    try:
        values = np.unique(np.asarray(() if direct_effects is None else direct_effects, dtype=float))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all() or len(values) > rules.MAX_DIRECT_EFFECTS:
        raise InputError(f"direct_effects must be finite numbers, {rules.MAX_DIRECT_EFFECTS} at most.")
    return values.tolist()


def _require_same_data(model: Method, sample: Sample) -> None:
    model._require_fit()
    margins, fitted = Margins.of(sample), model.margins
    clusters = 0 if sample.clusters is None else sample.clusters.max() + 1
    # DIV absorbs a category of thin levels, and without clusters of its own takes such levels for them.
    absorbs = bool(sample.fixed_effects or model.covariates.absorbed)
    same = (
        (margins.grids, margins.contrasts) == (fitted.grids, fitted.contrasts)
        and fitted.rows in (0, len(sample))  # the oldest saved models have no count
        and Columns.of(sample.w).asked == model.covariates.asked
        and (clusters == model.clusters or (absorbs and not clusters))
        and (absorbs or not model.covariates.latent)
    )
    if not same:
        raise InputError(
            "these are not the data that the model was fitted to. Give rests_on the same columns, "
            "weights, clusters and fixed effects as fit."
        )
    if model.selection or (sample.w.size and len(model.population) != len(sample)):
        raise InputError("bounds and checks are for everyone, not a group. Give the model as it was fitted.")


def _placebos(placebos: Any, sample: Sample) -> list[pd.Series]:
    if placebos is None:
        return []
    if isinstance(placebos, str) or (np.ndim(placebos) == 0 and not isinstance(placebos, dict)):
        raise InputError("without a formula, placebos takes the columns themselves, as y does.")
    given = as_pandas(placebos)
    frame = pd.DataFrame(given.rename(given.name or "placebo") if isinstance(given, pd.Series) else given)
    columns = [
        part.rename(name if isinstance(name, str) else f"placebo {name}") for name, part in frame.items()
    ]
    roles = sample.y, sample.x, sample.z, sample.w
    rules.require_own_placebos([str(column.name) for column in columns], [list(role) for role in roles])
    for column in columns:
        if any(np.array_equal(column, as_numbers(outcome)) for _, outcome in sample.y.items()):
            rules.require_own_placebos([str(column.name)], [[str(column.name)], [], [], []])
    return columns
