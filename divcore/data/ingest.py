"""From a file and its column roles to a checked Sample, with a record of how it was read."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from divcore.data.columns import Columns
from divcore.data.files.table import Table, read_table
from divcore.data.formula import parse_formula
from divcore.data.frames import ROLES
from divcore.data.rare_levels import FEWEST_NAMED, aliases, column_aliases
from divcore.data.rows import GROUPINGS
from divcore.data.sample import Sample, make_sample
from divcore.data.selection import selected
from divcore.data.terms import formula_sample
from divcore.data.values import first_row, is_categorical, kind_of, level_text, missing_codes
from divcore.errors import InputError

_SHOWN_LEVELS = 6


@dataclass(frozen=True)
class Ingested:
    """`tables` holds "reading" (row counts and format) and "columns" (how each was read), and no rows."""

    sample: Sample
    tables: dict[str, pd.DataFrame]


def ingest(
    path: str | Path,
    *,
    outcome: Sequence[str] | None = None,
    treatment: Sequence[str] | None = None,
    instrument: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    weights: str | None = None,
    clusters: str | Sequence[str] | None = None,
    formula: str | None = None,
    fixed_effects: Sequence[str] | None = None,
    frequencies: str | None = None,
    categorical: Sequence[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    rows: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Sequence[str] | None = None,
) -> Ingested:
    """Read the named columns, select `rows`, drop incomplete ones and check the rest.

    Columns keep the names given here, whatever their letter case in the file. A `formula` takes the place
    of the four roles. Every problem is an InputError that starts with the file's path.
    """
    rows, ordered = rows or {}, ordered or {}
    declared = [*categorical, *ordered]
    roles = dict(zip(ROLES, (outcome or (), treatment or (), instrument or (), covariates), strict=True))
    given = {
        "weights": weights,
        "clusters": clusters,
        "fixed_effects": fixed_effects,
        "frequencies": frequencies,
    }
    extras = {
        role: [names] if isinstance(names, str) else list(names) for role, names in given.items() if names
    }
    used = [name for names in roles.values() for name in names]
    groupings = [name for role in GROUPINGS for name in extras.get(role, ())]
    if formula:
        parsed = parse_formula(formula)
        used, groupings = parsed.names(), groupings + parsed.groupings
        categorical = [*categorical, *(name for name in parsed.categories if name not in declared)]
        declared = [*categorical, *ordered]
    wanted = list(dict.fromkeys([*used, *itertools.chain(*extras.values()), *groupings, *declared, *rows]))
    labels = {*declared, *(set(groupings) - {*used, *rows, weights, frequencies})}
    try:
        table = read_table(Path(path), wanted, labels, declared, sheet, encoding, missing)
        frame = _declared(table.frame, categorical)
        if rows:
            frame = frame[selected(_with_numbers(frame, rows), rows)]
        for name, levels in ordered.items():
            frame[name] = _in_order(frame[name], levels)
        with warnings.catch_warnings():
            # What make_sample warns of goes into the record.
            warnings.simplefilter("ignore", UserWarning)
            if formula:
                sample = formula_sample(formula, frame, **extras)
                roles = {role: _terms(sample, role) for role in ROLES}
            else:
                sample = make_sample(**{role: frame[list(names)] for role, names in (roles | extras).items()})
        doubts = _doubts(sample, weights)
        if doubts and missing is None:
            name, doubt = next(iter(doubts.items()))
            raise InputError(
                f"column {name!r}: {doubt}. If it is one, name it with --missing (`missing:` in a study); if "
                "it is a real value, say --missing '' (`missing: []`)."
            )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    reading: dict[str, Any] = {
        "rows_in_file": len(table.frame),
        "rows_selected": len(frame),
        "rows_used": sample.given_rows,
    }
    reading |= {"singletons": sample.singletons} if sample.fixed_effects else {}
    reading |= {"formula": formula} if formula else {}
    reading |= {"observations": len(sample)} if frequencies else {}
    return Ingested(
        sample,
        {
            "reading": pd.DataFrame([reading | {"format": table.format}]),
            "columns": pd.DataFrame(_column_records(sample, table, roles, extras, doubts)),
        },
    )


def _terms(sample: Sample, role: str) -> list[str]:
    """Those that a formula gave this role, left out or not, and the raw columns kept beside them."""
    columns = Columns.of(getattr(sample, role))
    return list(dict.fromkeys([*columns.given, *columns.names]))


def _doubts(sample: Sample, weights: str | None) -> dict[str, str]:
    frames = [getattr(sample, role) for role in ROLES]
    return missing_codes([*frames, pd.DataFrame({weights: sample.weights} if weights else {})])


def _numeric_codes(column: pd.Series) -> pd.Series:
    """The column as numbers if every cell is one and no two codes, such as 1.1 and 1.10, then merge."""
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    return numbers if (numbers.count(), numbers.nunique()) == (column.count(), column.nunique()) else column


def _declared(frame: pd.DataFrame, categorical: Sequence[str]) -> pd.DataFrame:
    """Codes sort as numbers, so that 2 comes before 10 in every file format."""
    frame = frame.copy(deep=False)
    for name in categorical:
        if not is_categorical(frame[name]):
            column = frame[name] if is_numeric_dtype(frame[name]) else frame[name].astype("string")
            frame[name] = _numeric_codes(column).astype("category")
    return frame


def _in_order(column: pd.Series, levels: Sequence[str]) -> pd.Series:
    text = column.map({value: level_text(value) for value in column.dropna().unique()}).astype(object)
    order = pd.Index(dict.fromkeys(map(level_text, levels)))
    if (stray := text.notna() & ~text.isin([*order, ""])).any():
        raise InputError(
            f"{first_row(text, stray)}: {text[stray].iloc[0]!r} is not a level that `ordered` lists. "
            "Add it in its place, or name it under `missing`."
        )
    values = pd.Categorical.from_codes(order.get_indexer(text), order, ordered=True)
    return pd.Series(values, index=column.index)


def _with_numbers(frame: pd.DataFrame, names: Mapping[str, Any]) -> pd.DataFrame:
    """The columns that select rows, with categorical codes as the numbers that they are."""
    columns = {name: frame[name] for name in names}
    return pd.DataFrame({name: _numeric_codes(c) if is_categorical(c) else c for name, c in columns.items()})


def _column_records(
    sample: Sample,
    table: Table,
    roles: Mapping[str, Sequence[str]],
    extras: dict[str, list[str]],
    doubts: dict[str, str],
) -> list[dict[str, Any]]:
    read_as = {
        (name, ROLES[role]): "left out" if name in sample.dropped else _read_as(sample, role, name)
        for role, names in roles.items()
        for name in names
    }
    if sample.weights is not None:
        read_as[extras["weights"][0], "weights"] = "sampling weights; zero counts as missing"
    for name in extras.get("frequencies", ()):
        read_as[name, "frequencies"] = f"counts that add up to {len(sample):,} rows"
    for name, codes in sample.fixed_effects.items():
        read_as[name, "fixed effects"] = f"{codes.max() + 1:,} levels, absorbed"
    for name in extras.get("clusters", ()):
        read_as[name, "clusters"] = f"{sample.cluster_counts[name]:,} clusters"

    def hint(name: str, text: str) -> str | None:
        is_code = name in table.labelled and text.endswith("number")
        return (
            "it has value labels: if they name groups, declare it categorical"
            if is_code
            else doubts.get(name)
        )

    return [
        {
            "column": name,
            "role": role,
            "read_as": text,
            "missing": sample.missing.get(name, 0),
            "note": "; ".join(
                filter(None, (sample.dropped.get(name), table.notes.get(name), hint(name, text)))
            ),
        }
        for (name, role), text in read_as.items()
    ]


def _read_as(sample: Sample, role: str, name: str) -> str:
    column = getattr(sample, role)[name]
    kind = kind_of(column)
    if name in Columns.of(getattr(sample, role)).unencoded:
        return "only through the formula's terms"
    if name in sample.outcome_levels:
        hidden = aliases(levels := sample.outcome_levels[name], column)
        coding = ", ".join(f"{hidden.get(level, repr(level))} as {code}" for code, level in enumerate(levels))
        return f"{'binary' if kind == 'binary' else 'ordered'}: {coding}"
    if is_categorical(column):
        levels = list(column.cat.categories)
        hidden = column_aliases(column)
        listed = [repr(level) for level in levels if level not in hidden and len(levels) <= _SHOWN_LEVELS]
        listed += [f"{len(hidden)} with under {FEWEST_NAMED} rows"] if hidden else []
        shown = f": {', '.join(listed)}" if listed else ""
        return f"binary{shown}" if kind == "binary" else f"{kind}, {len(levels)} levels{shown}"
    if kind == "binary":
        return f"binary: {level_text(column.min())}, {level_text(column.max())}"
    return "whole number" if kind == "count" else "number"
