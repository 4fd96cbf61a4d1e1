"""Completes the bounds and the sensitivity tables with the estimates, and says what they show."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from divcore.diagnostics.finding import Finding
from divcore.estimate.record import EVERYONE, IDENTIFIED, WEAK
from divcore.robustness import names
from divcore.tables import robustness_text, text
from divcore.tables.files import select

SENSITIVITY_COLUMNS = [
    *("dataset", "method", "outcome", "estimand", "level", "x0", "x1", "estimate", "lower", "upper"),
    *("check", "value", "computed", "std_error", "confidence", "status", "treatment", "held", "group"),
    *("instrument", "share"),
]
PARTS = (names.RESPONSE, names.GRID, names.OMISSION, names.REFITS)
# The default grid, in multiples of the instrument's whole effect.
STEPS = np.arange(-4, 5) / 4
LINEAR = "2sls"

Tables = dict[str, pd.DataFrame]
Row = dict[str, Any]


def completed(tables: Tables, leads: dict[str, str]) -> Tables:
    """`tables` without the parts, and with what is made of them. `leads` names the refitted methods."""
    made: dict[str, list[pd.DataFrame]] = {}
    parts = {name: tables.get(name, pd.DataFrame()) for name in (*PARTS, "bounds")}
    for dataset in dict.fromkeys(name for part in parts.values() if len(part) for name in part["dataset"]):
        effects = select(tables["effects"], dataset=dataset)
        lead = select(effects, method=leads.get(dataset), group=EVERYONE, status=IDENTIFIED)
        own = {name: select(part, dataset=dataset) for name, part in parts.items()}
        for name, table in _of_dataset(own, lead, effects["confidence"].iloc[0]).items():
            made.setdefault(name, []).extend([table.assign(dataset=dataset)] if len(table) else [])
    done = {name: table for name, table in tables.items() if name not in parts}
    for name, frames in made.items():
        if frames:
            table = pd.concat([done[name], *frames] if name in done else frames, ignore_index=True)
            done[name] = table[["dataset", *table.columns.drop("dataset")]]
    return done


def _of_dataset(parts: Tables, lead: pd.DataFrame, confidence: float) -> Tables:
    rows: list[Row] = []
    points: list[Row] = []
    findings: list[Finding] = []
    refits = parts[names.REFITS]
    for _, linear in parts[names.RESPONSE].iterrows():
        grid = parts[names.GRID].get("value", pd.Series())
        values = np.unique([0.0, *(grid if len(grid) else STEPS * linear.reach)]) + 0.0
        for line in _lines(linear, lead, select(refits, check=names.DIRECT_EFFECT)):
            rows += line.rows(values)
            points += [line.tipping_point()] if linear.strong and line.holds else []
    tipping = pd.DataFrame(points)
    if len(parts[names.RESPONSE]):
        findings += robustness_text.direct_effect(parts[names.RESPONSE], tipping)
    for _, linear in parts[names.OMISSION].iterrows():
        again = select(refits, check=linear.check) if len(lead) else refits.iloc[:0]
        rows += [row | {"method": lead["method"].iloc[0]} for row in _records(again)]
        fitted = linear.to_dict() | {"method": LINEAR}
        guess = {"estimate": linear.approximation, "computed": names.APPROXIMATION}
        rows += [fitted | guess | dict.fromkeys(("lower", "upper", "std_error"), math.nan), fitted]
        findings.append(robustness_text.influence(linear, lead, again))
    sensitivity = pd.DataFrame(rows, columns=SENSITIVITY_COLUMNS).assign(
        group=EVERYONE, confidence=confidence
    )
    ladder = _ladder(parts["bounds"], lead)
    findings += robustness_text.beyond_bounds(ladder)
    return {
        "bounds": ladder,
        "sensitivity": sensitivity,
        "tipping_points": tipping,
        "diagnostics": pd.DataFrame(map(asdict, findings)),
    }


def _records(table: pd.DataFrame) -> list[Row]:
    return [row.to_dict() for _, row in table.iterrows()]


def _ladder(bounds: pd.DataFrame, lead: pd.DataFrame) -> pd.DataFrame:
    """Each effect's rungs together, with the point estimate last."""
    rows = []
    keys = ["outcome", "x0", "x1", "estimand", "level"]
    for _, rungs in bounds.groupby(keys, sort=False, dropna=False) if len(bounds) else ():
        rows += _records(rungs)
        for _, top in same_effect(lead, rungs.iloc[0]).iterrows():
            ends = {"least": top.estimate, "most": top.estimate, "lower": top.lower, "upper": top.upper}
            rows.append(rows[-1] | ends | {"assumptions": f"{text.method_title(top.method)}'s model"})
    return pd.DataFrame(rows, columns=names.BOUND_COLUMNS)


def same_effect(table: pd.DataFrame, row: pd.Series) -> pd.DataFrame:
    found = select(table, **row[["outcome", "treatment", "x0", "x1", "estimand"]])
    return found if row.estimand == "ate" else select(found, level=row.level)


def _lines(linear: pd.Series, lead: pd.DataFrame, refits: pd.DataFrame) -> Iterator["_Line"]:
    for _, effect in select(lead, **linear[["outcome", "x0", "x1"]]).iterrows():
        holds = linear.strong and (effect.estimand == "ate" or linear.shifts)
        yield _Line(linear, effect, _records(same_effect(refits, effect)), holds)
    error = math.sqrt(linear.variance)
    own = {"method": LINEAR, "estimand": "ate", "level": math.nan, "std_error": error}
    own |= {
        "lower": linear.estimate - linear.critical * error,
        "upper": linear.estimate + linear.critical * error,
    }
    own["status"] = IDENTIFIED if linear.strong else WEAK
    yield _Line(linear, pd.Series(linear.to_dict() | own), [], True)


@dataclass(frozen=True)
class _Line:
    """One effect as the direct effect g varies: a refit where there is one, or else a line, if it `holds`.

    The line has the slope of 2SLS, and its margin changes in proportion to that of 2SLS. With a first stage
    X = p Z + V, Y - g Z is Y - (g / p) X + (g / p) V, so every method's mean curve tilts by that same -g / p.
    """

    linear: pd.Series
    effect: pd.Series
    refits: list[Row]
    holds: bool

    def rows(self, values: np.ndarray) -> Iterator[Row]:
        effect, fits = self.effect, {row["value"]: row for row in self.refits}
        labels = effect[["method", *names.EFFECT, "status"]].to_dict()
        labels |= {"check": names.DIRECT_EFFECT, "instrument": self.linear.instrument}
        for value in values:
            if value in fits or self.holds or value == 0:
                exact = value == 0 or effect.method == LINEAR
                row = self._at(value) | {"computed": names.FIT if exact else names.APPROXIMATION}
                yield labels | fits.get(value, row) | {"value": value, "share": self._share(value)}

    def tipping_point(self) -> Row:
        """The least direct effects at which the line's interval holds zero, and at which the line is zero."""
        effect, linear = self.effect, self.linear
        zero, unsure = -effect.estimate / linear.slope, 0.0 if pd.notna(effect.lower) else math.nan
        if effect.lower > 0 or effect.upper < 0:
            # (estimate + slope g)^2 = margin^2 variance(g) / variance(0) is a quadratic in g.
            near = effect.lower if effect.lower > 0 else effect.upper
            line = np.polynomial.Polynomial([effect.estimate, linear.slope * zero])
            variance = np.polynomial.Polynomial(
                [linear.variance, linear.cross * zero, linear.curvature * zero**2]
            )
            roots = (line**2 - (effect.estimate - near) ** 2 / linear.variance * variance).roots()
            unsure = zero * min(roots.real, key=abs)
        departures = [abs(row["estimate"] - self._at(row["value"])["estimate"]) for row in self.refits]
        return effect[["method", *names.EFFECT]].to_dict() | {
            "instrument": linear.instrument,
            "whole_effect": linear.whole,
            "overturned_at": unsure,
            "overturned_share": self._share(unsure),
            "reversed_at": zero,
            "reversed_share": self._share(zero),
            "computed": names.FIT if effect.method == LINEAR else names.APPROXIMATION,
            "refit_gap": max(departures, default=math.nan),
        }

    def _share(self, value: float) -> float:
        return value / self.linear.whole + 0.0 if self.linear.whole else math.nan

    def _at(self, value: float) -> Row:
        effect, linear = self.effect, self.linear
        growth = (value * linear.cross + value**2 * linear.curvature) / linear.variance
        ratio, estimate = math.sqrt(max(1 + growth, 0)), effect.estimate + linear.slope * value
        ends = {end: estimate + (effect[end] - effect.estimate) * ratio for end in ("lower", "upper")}
        return {"estimate": estimate, **ends, "std_error": effect.std_error * ratio}
