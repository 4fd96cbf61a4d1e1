"""From a formula and a table to a Sample whose derived columns follow their raw ones."""

import difflib
import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.derived import check_derived
from divcore.data.expressions import Expression, Recipe, made
from divcore.data.formula import FORM, Formula, label, parse_formula
from divcore.data.frames import ROLES, as_table, check_names
from divcore.data.limits import MAX_ENCODED_CELLS, MAX_ENCODED_COLUMNS
from divcore.data.rare_levels import column_aliases
from divcore.data.rows import Rows, usable_rows
from divcore.data.sample import Sample, checked_sample, described
from divcore.data.values import is_categorical, typed
from divcore.errors import InputError

Raw = Mapping[str, pd.Series]


def formula_sample(text: str, data: Any, **extras: Any) -> Sample:
    """`extras` name columns of `data` as weights, clusters, fixed_effects and frequencies."""
    if not isinstance(text, str):
        raise InputError(f"the formula must be text, as in {FORM!r}. Give it first, then the data.")
    formula, table = parse_formula(text), as_table(data)
    named = {role: _names(role, names) for role, names in extras.items() if names is not None}
    formula = formula.with_fixed_effects(named.pop("fixed_effects", []))
    sets = formula.fixed_effects
    named |= {"raw": formula.names(), "fixed_effects": list(dict.fromkeys(itertools.chain(*sets)))}
    frames = {role: _columns(table, names) for role, names in named.items() if names}
    for role, most in (("weights", 1), ("frequencies", 1), ("clusters", 2)):
        if len(named.get(role, ())) > most:
            raise InputError(
                f"{role} names {len(named[role])} columns. Give {('one', 'one or two')[most - 1]}."
            )
    for name in formula.categories:
        frames["raw"][name] = frames["raw"][name].astype("category")
    rows = usable_rows(frames, sets)
    raw = dict(rows.frames.pop("raw").set_axis(rows.labels).items())
    return _sample(formula, raw, rows)


def _names(role: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"with a formula, {role} names columns of the data. Give a name, or a list of them.")
    return list(names)


def _columns(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    for name in names:
        if name not in table.columns:
            nearest = difflib.get_close_matches(name, list(table.columns), n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else "Check its name."
            raise InputError(f"the data have no column {name!r}. {hint}")
        if (table.columns == name).sum() > 1:
            raise InputError(f"the data have two columns named {name!r}. Rename one.")
    return table[names].copy(deep=False)


def _sample(formula: Formula, raw: Raw, rows: Rows) -> Sample:
    recipes = {role: _recipes(formula, role, raw) for role in ROLES}
    index = pd.RangeIndex(len(rows.labels))
    frames = {role: _frame(recipes[role], raw, index) for role in ROLES}
    check_names(frames)
    derived = {role: {n: r for n, r in recipes[role].items() if n not in raw} for role in ROLES}
    treatments = _raw_treatments(formula, raw) if derived["x"] else []
    sample = checked_sample(replace(rows, frames=rows.frames | frames), set(ROLES), bool(treatments))

    def table(names: list[str]) -> pd.DataFrame:
        return described(pd.DataFrame({name: raw[name].array for name in names}, index=index))

    moderators = [name for name in formula.names("x") if treatments and name not in treatments]
    if treatments:
        if any(map(is_categorical, (sample.x[name] for name in derived["x"]))):
            raise InputError("the formula has a treatment both as a number and in C(). Keep one.")
        x = table(treatments)
        check_derived(x, sample.z, sample.w)
        replace(Columns.of(x), terms=recipes["x"]).describe(x)
        sample = replace(sample, x=x)
    if derived["z"]:
        _follow(sample.z, derived["z"], table(formula.names("z")))
    if derived["w"] or moderators:
        sources = table(list(dict.fromkeys([*formula.names("w"), *moderators])))
        # One that is a term and was left out as redundant is kept only if another term reads it.
        read = {
            *moderators,
            *(n for t in formula.terms["w"] if label(t) not in raw for f in t for n in f.names),
        }
        sample = sample.with_covariates(
            sources[[n for n in sources if n in read - set(sample.w)]], encoded=False
        )
        _follow(sample.w, derived["w"], described(sources[[name for name in sources if name in sample.w]]))
    return sample


def _follow(frame: pd.DataFrame, recipes: dict[str, Recipe], sources: pd.DataFrame) -> None:
    kept = {name: recipe for name, recipe in recipes.items() if name in frame}
    replace(Columns.of(frame), derived=kept, sources=Columns.of(sources)).describe(frame)


def _frame(recipes: dict[str, Recipe], raw: Raw, index: pd.Index) -> pd.DataFrame:
    columns = {name: typed(made(recipe, raw).rename(name)).array for name, recipe in recipes.items()}
    return pd.DataFrame(columns, index=index)


def _recipes(formula: Formula, role: str, raw: Raw) -> dict[str, Recipe]:
    """The columns of each term. A category in an interaction gets a column for each level, as in R."""
    present = {frozenset(f.text for f in term) for part in {role, "w"} for term in formula.terms[part]}
    recipes: dict[str, Recipe] = {}
    for term in formula.terms[role]:
        if len(term) == 1:
            (factor,) = term
            is_raw = factor.column and (not factor.as_category or is_categorical(raw[factor.column]))
            recipes[str(factor.column) if is_raw else factor.text] = [(factor.text, None)]
            continue
        choices: list[list[str | None]] = []
        hidden: dict[str, dict[str, str]] = {}
        for factor in term:
            # Beside the term without this factor, its first level would add nothing.
            first = frozenset(other.text for other in term if other is not factor) in present
            values = factor.values(raw)
            hidden[factor.text] = column_aliases(values)
            choices.append(list(values.cat.categories[int(first) :]) if is_categorical(values) else [None])
        width = len(recipes) + math.prod(map(len, choices))
        if width > min(MAX_ENCODED_COLUMNS, MAX_ENCODED_CELLS // len(values)):
            raise InputError(
                f"{label(term)} brings the formula to {width:,} columns, over the limit. Absorb crossed "
                "categories as fixed effects (state^year), or merge levels."
            )
        for levels in itertools.product(*choices):
            pairs = list(zip(term, levels, strict=True))
            recipe = [(factor.text, level) for factor, level in pairs]
            if not any(levels) or made(recipe, raw).any():
                shown = [(f, hidden[f.text].get(level, level) if level else None) for f, level in pairs]
                recipes[":".join(label([f]) + (f"[{level}]" if level else "") for f, level in shown)] = recipe
    return recipes


def _raw_treatments(formula: Formula, raw: Raw) -> list[str]:
    """The columns that queries set, from which the treatments' terms follow.

    There are none where a term merges values or columns, as I(years > 12) and I(a / b) do. Such a term is
    itself the treatment.
    """
    exogenous = {*formula.names("wz"), *formula.groupings}
    names = [name for name in formula.names("x") if name not in exogenous]
    whole = {f.names[0] for f in formula.factors("x") if len(f.names) == 1 and _is_monotone(f, raw)}
    reading = [{name for f in term for name in f.names if name in names} for term in formula.terms["x"]]
    if all(reading) and whole.issuperset(names):
        return names
    if sum(map(len, reading)) > len(names) or any(len(term) > 1 for term in formula.terms["x"]):
        raise InputError(
            f"the formula's treatments ({', '.join(formula.labels('x'))}) cannot each be set by a column. "
            "Store the treatment as a column, and write its terms with that, as in x + x:g."
        )
    return []


def _is_monotone(factor: Expression, raw: Raw) -> bool:
    if factor.column:
        return True
    values, column = factor.values(raw), raw[factor.names[0]]
    if is_categorical(values) or is_categorical(column) or values.nunique() < 3:
        return False
    _, first = np.unique(column.to_numpy(), return_index=True)
    steps = np.diff(values.to_numpy()[first])
    # Neighbours in the last digit can share a logarithm.
    return bool(((steps >= 0).all() or (steps <= 0).all()) and np.mean(steps == 0) < 1e-3)
