"""Every diagnostic that needs no fit, each with a sentence on what it means for the result."""

import math
from collections.abc import Iterator
from dataclasses import asdict, fields

import pandas as pd

from divcore.data.columns import Columns
from divcore.data.sample import Sample
from divcore.diagnostics import linear_iv
from divcore.diagnostics.finding import Finding, as_table, not_computed
from divcore.diagnostics.relevance import LEVEL, Relevance, instrument_relevance
from divcore.diagnostics.support import Support, treatment_support

STRONG_F = 10
FEW_CLUSTERS = 30
FAR_OUTSIDE = 0.2


def diagnose(sample: Sample) -> dict[str, pd.DataFrame]:
    """The tables "diagnostics" (one row a check) and "support" (one row a numeric treatment)."""
    relevance, data = instrument_relevance(sample), linear_iv.Partialled.of(sample)
    treatments = Columns.of(sample.x)
    columns = [
        label
        for name in treatments.names
        for label in ([f"{name} = {level}" for level in treatments.levels.get(name, ())[1:]] or [name])
    ]
    findings = [*_relevance(relevance), *_first_stage(data, columns), *_counts(sample, data)]
    supports = []
    if relevance.identified:
        for name, kind in zip(treatments.names, sample.shape.treatments, strict=True):
            if kind == "binary" or name not in treatments.levels:
                support = treatment_support(sample, name)
                findings.append(_support(support, kind == "binary"))
                supports += [] if name in treatments.levels else [support]
    if data.z.shape[1] >= len(columns):
        for place, outcome in enumerate(sample.y.columns):
            findings += [_confidence_set(data, place, outcome, *column) for column in enumerate(columns)]
            if data.z.shape[1] > len(columns):
                findings.append(_overidentification(data, place, outcome))
    return {
        "diagnostics": as_table(findings),
        "support": pd.DataFrame(map(asdict, supports), columns=[field.name for field in fields(Support)]),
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


def _first_stage(data: linear_iv.Partialled, columns: list[str]) -> Iterator[Finding]:
    for place, name in enumerate(columns):
        statistic, p_value = linear_iv.first_stage_f(data, place)
        if math.isnan(statistic):
            yield not_computed(
                "first-stage F", name, "Too few clusters or rows a level to compute a robust F."
            )
            continue
        strong = statistic >= STRONG_F
        meaning = f"The robust F is {statistic:,.1f}, " + (
            f"above the usual bar of {STRONG_F}: the instrument clearly moves the mean of {name}."
            if strong
            else f"below the usual bar of {STRONG_F}: the instrument moves the mean of {name} weakly at "
            "best, so estimates that rest on that may lean toward OLS, with intervals that are too narrow."
        )
        if strong and len(columns) > 1:
            meaning += (
                " With several treatments it must also move them differently, which this does not test."
            )
        yield Finding("first-stage F", name, statistic, p_value, "ok" if strong else "warning", meaning)


def _counts(sample: Sample, data: linear_iv.Partialled) -> Iterator[Finding]:
    if data.z.shape[1] < data.x.shape[1]:
        meaning = (
            "There are fewer instruments than treatments, so 2SLS is not identified. DIV's answer then rests "
            "on the instrument changing the treatments' joint distribution, and on the form of the outcome "
            "equation: set `linear: true` if you can assume that it is linear."
        )
        yield Finding(
            "instrument count", ", ".join(sample.x.columns), data.z.shape[1], math.nan, "warning", meaning
        )
    if data.clusters is not None and data.units < FEW_CLUSTERS:
        meaning = f"With only {data.units} clusters, intervals and tests may be too confident."
        yield Finding("cluster count", "clusters", data.units, math.nan, "warning", meaning)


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


def _confidence_set(data: linear_iv.Partialled, place: int, outcome: str, column: int, name: str) -> Finding:
    check, subject = "weak-instrument set", f"{outcome} on {name}"
    if data.z.shape[1] == 1:
        parts, caveat = linear_iv.robust_anderson_rubin(data, place), ""
    elif data.weighted or data.clusters is not None:
        return not_computed(check, subject, "With weights or clusters this needs a single instrument.")
    else:
        parts, caveat = linear_iv.anderson_rubin(data, place, column), " It assumes equal error variances."
    bounded = bool(parts) and all(map(math.isfinite, parts[0] + parts[-1]))
    shown = " and ".join(f"[{low:.5g}, {high:.5g}]" for low, high in parts) or "empty"
    meaning = f"The 95% Anderson-Rubin set for the 2SLS slope is {shown}"
    if bounded:
        meaning += ", and stays valid however weak the instrument is."
    elif parts:
        meaning += ": unbounded, so the instrument's effect on the mean cannot pin a linear effect down."
    else:
        meaning += ": no single linear effect agrees with all the instruments."
    return Finding(check, subject, math.nan, math.nan, "info" if bounded else "warning", meaning + caveat)


def _overidentification(data: linear_iv.Partialled, place: int, outcome: str) -> Finding:
    check = "over-identification"
    statistic, p_value = linear_iv.hansen_j(data, place) if data.units > data.z.shape[1] else (math.nan,) * 2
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
