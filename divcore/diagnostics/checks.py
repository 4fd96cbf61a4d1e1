"""Every diagnostic that needs no fit, each with a sentence on what it means for the result."""

import math
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Literal

import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import effective_clusters
from divcore.data.sample import Sample
from divcore.diagnostics import linear_iv
from divcore.diagnostics.effective_f import effective_f_findings
from divcore.diagnostics.finding import Finding, as_table, not_computed
from divcore.diagnostics.relevance import LEVEL, Relevance, instrument_relevance
from divcore.diagnostics.support import Support, treatment_support

STRONG_F = 10
FEW_CLUSTERS = 30
FAR_OUTSIDE = 0.2


def diagnose(sample: Sample) -> dict[str, pd.DataFrame]:
    """The tables "diagnostics" (one row a check), "support" and "weak_instrument_sets"."""
    relevance, data = instrument_relevance(sample), linear_iv.Partialled.of(sample)
    findings = [*_relevance(relevance), *_first_stage(data, relevance), *effective_f_findings(data)]
    findings += _counts(sample, data)
    for name, meaning in sample.capped.items():
        findings.append(Finding("extreme value", name, math.nan, math.nan, "warning", meaning))
    treatments, supports = Columns.of(sample.x), []
    if relevance.identified:
        for name, kind in zip(treatments.names, sample.shape.treatments, strict=True):
            if kind == "binary" or name not in treatments.levels:
                support = treatment_support(sample, name)
                findings.append(_support(support, kind == "binary"))
                supports += [] if name in treatments.levels else [support]
    spare = data.instruments.width - len(data.columns)
    pieces = linear_iv.weak_instrument_sets(data) if spare >= 0 else []
    sets = pd.DataFrame(pieces, columns=linear_iv.SET_COLUMNS)
    for _, rows in sets.groupby(["outcome", "treatment"], sort=False):
        findings.append(_confidence_set(rows, several=len(data.columns) > 1))
    if spare > 0:
        findings += [_overidentification(data, *outcome) for outcome in enumerate(data.outcomes)]
    return {
        "diagnostics": as_table(findings),
        "support": pd.DataFrame(map(asdict, supports), columns=[field.name for field in fields(Support)]),
        "weak_instrument_sets": sets,
    }


def _relevance(relevance: Relevance) -> Iterator[Finding]:
    for found in relevance.treatments:
        name, moved = found.treatment, found.p_value < LEVEL
        if not moved:
            meaning = (
                f"The instrument shows no effect on the distribution of {name}, "
                "so its effect is not identified."
            )
        elif found.moves == "mean":
            meaning = f"The instrument moves {name}, as it must for any effect to be identified."
        else:
            meaning = (
                f"The instrument moves the {found.moves} of the distribution of {name}, though not clearly "
                "its mean. DIV can use that, and 2SLS cannot."
            )
        yield Finding(
            "instrument relevance", name, math.nan, found.p_value, "ok" if moved else "warning", meaning
        )


def _first_stage(data: linear_iv.Partialled, relevance: Relevance) -> Iterator[Finding]:
    wald = data.instruments
    unmoved = [found.treatment for found in relevance.treatments if found.p_value >= LEVEL]
    for place, name in enumerate(data.columns):
        statistic, p_value = linear_iv.first_stage_f(data, place)
        if math.isnan(statistic):
            yield not_computed(
                "first-stage F", name, "Too few clusters or rows a level to compute a robust F."
            )
            continue
        strong, meaning = False, f"The robust F is {statistic:,.1f}, "
        if statistic < STRONG_F:
            meaning += (
                f"below the usual bar of {STRONG_F}: the instrument moves the mean of {name} weakly at best, "
                "so estimates that rest on that may lean toward OLS, with intervals that are too narrow."
            )
        elif not p_value < LEVEL:
            units = "rows" if wald.clusters is None else "clusters"
            meaning += f"but so few {units} carry the instrument that it is no evidence by itself."
        else:
            strong = name not in unmoved
            meaning += f"above the usual bar of {STRONG_F}" + (
                f": the instrument clearly moves the mean of {name}." if strong else "."
            )
        if p_value < LEVEL and name in unmoved:
            meaning += " It is not valid here: curves or products of the covariates account for it."
        if strong and len(data.columns) > 1:
            meaning += (
                " With several treatments it must also move them differently, which their weak-instrument "
                "sets show."
            )
        yield Finding("first-stage F", name, statistic, p_value, "ok" if strong else "warning", meaning)


def _counts(sample: Sample, data: linear_iv.Partialled) -> Iterator[Finding]:
    wald = data.instruments
    if wald.width < data.x.shape[1]:
        meaning = (
            "There are fewer instruments than treatments, so 2SLS is not identified. DIV's answer then rests "
            "on the instrument changing the treatments' joint distribution, and on the form of the outcome "
            "equation: set `linear: true` if you can assume that it is linear."
        )
        yield Finding(
            "instrument count", ", ".join(sample.x.columns), wald.width, math.nan, "warning", meaning
        )
    if wald.clusters is not None and (even := effective_clusters(sample)) < FEW_CLUSTERS:
        uneven = f", so uneven that they count as {even:.1f}" if even < wald.units else ""
        meaning = (
            f"There are only {wald.units} clusters{uneven}. Intervals are widened for that, and are rough."
        )
        yield Finding("cluster count", "clusters", wald.units, math.nan, "warning", meaning)


def _support(support: Support, binary: bool) -> Finding:
    name = support.treatment
    if binary:
        meaning = (
            f"The instrument changes {name} for about {support.reach:.0%} of people. For the others, the "
            "effect is carried over by the model."
        )
    else:
        meaning = (
            f"The data inform the curve for {name} from {support.lower:.4g} to {support.upper:.4g}, where "
            f"the instrument can move up to {support.reach:.0%} of people across a given value. Beyond that "
            f"range ({support.outside:.0%} of rows) the curve is an extrapolation."
        )
    far = support.outside > FAR_OUTSIDE
    return Finding("support", name, support.reach, math.nan, "warning" if far else "info", meaning)


def _confidence_set(rows: pd.DataFrame, several: bool) -> Finding:
    subject, pieces = "{} on {}".format(*rows.iloc[0]), list(zip(rows["lower"], rows["upper"], strict=True))
    bounded = all(map(math.isfinite, pieces[0] + pieces[-1]))
    meaning = f"The 95% Anderson-Rubin set for the 2SLS slope is {linear_iv.set_text(pieces)}"
    if bounded:
        meaning += ", and stays valid however weak the instrument is"
        meaning += " for this treatment, if it is strong for the others." if several else "."
    elif rows["lower"].notna().all():
        meaning += ": unbounded, so the instrument's effect on the mean cannot pin a linear effect down."
    else:
        meaning += ": no single linear effect agrees with all the instruments."
    status: Literal["info", "warning"] = "info" if bounded else "warning"
    return Finding("weak-instrument set", subject, math.nan, math.nan, status, meaning)


def _overidentification(data: linear_iv.Partialled, place: int, outcome: str) -> Finding:
    check = "over-identification"
    if data.instruments.second is not None:
        return not_computed(check, outcome, "Hansen's J is not computed with two-way clusters.")
    enough = data.instruments.units > data.instruments.width
    statistic, p_value = linear_iv.hansen_j(data, place) if enough else (math.nan,) * 2
    if math.isnan(statistic):
        return not_computed(check, outcome, "Too few clusters or rows a level to compute Hansen's J.")
    if p_value < LEVEL:
        meaning = (
            f"The instruments imply different linear effects on {outcome} (Hansen's J). Either one of them "
            "is invalid, or the effect is not the same line for everyone."
        )
        return Finding(check, outcome, statistic, p_value, "warning", meaning)
    meaning = "The instruments agree on the linear effect (Hansen's J). That cannot show that they are valid."
    return Finding(check, outcome, statistic, p_value, "ok", meaning)
