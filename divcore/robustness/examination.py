"""Runs the checks on one sample, and refits a method to altered copies of it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.sample import Sample
from divcore.diagnostics.finding import Finding, as_table, not_computed
from divcore.diagnostics.relevance import instrument_relevance
from divcore.errors import FitError, NotIdentifiedWarning
from divcore.estimate.answers import answer
from divcore.estimate.layout import Layout, lay_out
from divcore.methods.base import Method
from divcore.methods.families.baseline import moves_every_mean
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.queries.intervals import standard_errors_wide
from divcore.robustness import names, refutation
from divcore.robustness.bounds import Ladder, bounds_table
from divcore.robustness.design import Design, NotApplicable
from divcore.robustness.direct_effect import linear_response, without_direct_effect
from divcore.robustness.influence import Omission, most_influential
from divcore.study.questions import Questions

Tables = dict[str, pd.DataFrame]
_WEAK = "It is measured through 2SLS, and the instrument does not clearly move the treatment's mean."


def examine(
    sample: Sample,
    questions: Questions,
    placebos: Sequence[Sample] = (),
    direct_effects: Sequence[float] = (),
) -> Tables:
    """All that needs no fit but 2SLS. Each of `placebos` is the sample with a placebo for its outcome.

    `divcore.tables.robustness` completes these tables with the estimates.
    """
    design, layout = Design(sample), _layout(sample, questions)
    findings: list[Finding] = []
    tables: Tables = {}

    @contextmanager
    def applying(check: str, subject: str = "") -> Iterator[None]:
        try:
            yield
        except NotApplicable as reason:
            findings.append(not_computed(check, subject, f"Left out. {reason}"))

    with applying(names.KITAGAWA):
        findings += [refutation.kitagawa(design, outcome) for outcome in sample.y]
    with applying(names.BOUNDS):
        ladder, refuted = (
            Ladder(design, layout, questions),
            [f.subject for f in findings if f.status == "warning"],
        )
        for outcome in sample.y:
            ladder.add(outcome, outcome in refuted)
        findings += ladder.findings
        tables["bounds"] = bounds_table(ladder.rows)
    with applying(names.BALANCE):
        findings.append(refutation.balance(design))
    for placebo in placebos:
        with applying(names.PLACEBO, placebo.y.columns[0]):
            findings.append(refutation.placebo(placebo, len(placebos)))
    if not placebos:
        reason = (
            "Left out. None was named: an outcome that the treatment cannot affect would test the instrument."
        )
        findings.append(not_computed(names.PLACEBO, "", reason))

    strong = moves_every_mean(instrument_relevance(sample))
    with applying(names.DIRECT):
        if not (strong or direct_effects):
            raise NotApplicable(_WEAK)
        tables[names.RESPONSE] = linear_response(sample, layout, questions.confidence).assign(strong=strong)
        tables[names.GRID] = pd.DataFrame({"value": list(direct_effects)}, dtype=float)
    with applying(names.INFLUENCE):
        if not strong:
            raise NotApplicable(_WEAK)
        tables[names.OMISSION] = _linear_influence(sample, layout, questions)
    return {name: table for name, table in tables.items() if len(table)} | {"diagnostics": as_table(findings)}


def refit(method: Method, sample: Sample, questions: Questions, direct_effect: float | None) -> Tables:
    """The effects of an unfitted `method` less a direct effect or, given none, less the influential rows."""
    layout = _layout(sample, questions)
    if direct_effect is not None:
        rows = _effects(method, without_direct_effect(sample, direct_effect), layout, questions)
        return {names.REFITS: rows.assign(check=names.DIRECT_EFFECT, value=direct_effect)}
    with suppress(NotApplicable, FitError):
        if moves_every_mean(instrument_relevance(sample)):
            omission = most_influential(sample, layout)
            return {names.REFITS: _without(method, sample, layout, questions, omission)}
    return {}


def _layout(sample: Sample, questions: Questions) -> Layout:
    return lay_out(questions, Columns.of(sample.x), Margins.of(sample))


def _effects(method: Method, sample: Sample, layout: Layout, questions: Questions) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=NotIdentifiedWarning):  # the status says it
        method.fit_sample(sample)
    found = answer(method, layout, questions.model_copy(update={"groups": {}}), parts=["effects"])
    rows = found.tables["effects"].rename(columns={"value": "estimate"})
    margin = rows["std_error"] * standard_errors_wide(found.confidence, found.freedom, found.clusters)
    rows = rows.assign(lower=rows["estimate"] - margin, upper=rows["estimate"] + margin, status=found.status)
    return rows[[*names.EFFECT, "estimate", "lower", "upper", "std_error", "status"]].assign(
        computed=names.FIT
    )


def _without(
    method: Method, sample: Sample, layout: Layout, questions: Questions, omission: Omission
) -> pd.DataFrame:
    if sample.clusters is not None and sample.clusters.max() < 3:
        raise NotApplicable("There are too few clusters to do without one.")
    rows = _effects(method, sample.take(omission.kept), layout, questions)
    return rows.assign(check=omission.check, value=omission.share)


def _linear_influence(sample: Sample, layout: Layout, questions: Questions) -> pd.DataFrame:
    """2SLS without the omitted rows, beside the estimate with them and the approximation."""
    omission = most_influential(sample, layout)
    try:
        rows = _without(TwoStageLeastSquares(), sample, layout, questions, omission).iloc[:1]
    except FitError:
        raise NotApplicable("2SLS cannot be fitted without the most influential rows.") from None
    whole = _effects(TwoStageLeastSquares(), sample, layout, questions).iloc[0]
    return rows.assign(approximation=omission.approximation, before=whole.estimate, error=whole.std_error)
