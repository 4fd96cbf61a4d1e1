"""Asks a fitted method a study's questions, in few large queries, and labels the answers."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.sample import Sample
from divcore.errors import ExtrapolationWarning, NotIdentifiedWarning
from divcore.estimate import scores
from divcore.estimate.layout import Layout, lay_out
from divcore.estimate.record import ASSOCIATION, EVERYONE, IDENTIFIED, NOT_IDENTIFIED, WEAK, Estimate
from divcore.estimate.truth import Truth
from divcore.methods.base import Method
from divcore.queries.intervals import limits_of
from divcore.scenarios.base import Scenario
from divcore.study.questions import Questions

PARTS = ("curves", "effects", "probabilities", "distributions", "draws")
# Quantile effects are also traced along these levels, for the figure.
PROFILE_LEVELS = np.arange(1, 20) / 20
OUTCOME_VALUES = {"curves": "value", "draws": "value", "probabilities": "threshold", "distributions": "y"}
HISTORY_POINTS = 200
SCATTER_POINTS = 600
SCATTER_DRAWS = 60

Rows = Iterator[tuple[str, pd.DataFrame]]


def estimate_fit(
    method: Method, sample: Sample, questions: Questions, truth: Scenario | None = None
) -> Estimate:
    """Every answer of one fit, with scores when `truth` is the design that made the data."""
    known = None if truth is None else Truth(truth, sample)
    columns, margins = method.treatments, method.margins
    if known is not None:
        # Each seed of a simulation has its own rows, yet all seeds must be asked about the same contrast.
        columns, shared = Columns.of(known.reference.x), Margins.of(known.reference)
        margins = replace(shared, levels=margins.levels, spans=margins.spans, aliases=margins.aliases)
    layout = lay_out(questions, columns, margins)
    estimate = answer(method, layout, questions, known)
    if known is not None and method.identified:
        scores.add_scores(estimate, method, known, layout, questions.levels)
        if method.distributional and len(sample.x.columns) == 1 and layout.curve.labels["continuous"].all():
            estimate.add("samples", _scatter(method, known))
    if estimate.status == NOT_IDENTIFIED:
        # A control function still answers when its first stage sees nothing. It is scored, but not shown.
        for name in ("curves", "effects"):
            estimate.tables[name][["value", "std_error"]] = np.nan
    if known is None and hasattr(method, "coefficients"):
        estimate.add("coefficients", method.coefficients())
    if method.history:
        windows = np.array_split(np.arange(len(method.history)), min(HISTORY_POINTS, len(method.history)))
        loss = np.asarray(method.history, dtype=float)
        history = {"step": [int(w[-1]) + 1 for w in windows], "loss": [loss[w].mean() for w in windows]}
        estimate.add("training", pd.DataFrame(history))
    return estimate


def answer(
    method: Method,
    layout: Layout,
    questions: Questions,
    truth: Truth | None = None,
    parts: Sequence[str] = PARTS,
) -> Estimate:
    """The chosen parts of an estimate, for everyone and for each group."""
    estimate = Estimate(
        method.name, _status(method), questions.confidence, method.freedom, method.effective_clusters
    )
    askers = {EVERYONE: _Asker(method, layout, questions, truth)}
    for name, group in questions.groups.items():
        conditions = group.model_dump()
        askers[name] = _Asker(method.among(conditions["among"]).at(conditions["at"]), layout, questions, None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotIdentifiedWarning)  # the status says it
        warnings.simplefilter("ignore", ExtrapolationWarning)  # and the support this
        for (name, asker), part in product(askers.items(), parts):
            for table, rows in getattr(asker, part)():
                estimate.add(table, _with_level_names(table, rows.assign(group=name), method.margins))
    return estimate


def _with_level_names(table: str, rows: pd.DataFrame, margins: Margins) -> pd.DataFrame:
    """Beside a value of an ordered outcome, the name of the level that it stands for."""
    ordered = {name: levels for name, levels in margins.outcome_levels.items() if len(levels) > 2}
    column = OUTCOME_VALUES.get(table)
    if not (ordered and column) or ("statistic" in rows and (rows["statistic"] == "mean").all()):
        return rows
    names = {
        (name, code): margins.aliases.get(name, {}).get(level, level)
        for name in ordered
        for code, level in enumerate(ordered[name])
    }
    return rows.assign(outcome_level=list(map(names.get, zip(rows["outcome"], rows[column], strict=True))))


def _status(method: Method) -> str:
    if not method.uses_instrument:
        return ASSOCIATION
    if method.answers and not method.identified:
        return WEAK
    return (
        IDENTIFIED
        if method.identified and getattr(method, "first_stage_identified", True)
        else NOT_IDENTIFIED
    )


class _Asker:
    """The answers for one population. Each part yields (table name, rows)."""

    def __init__(self, method: Method, layout: Layout, questions: Questions, truth: Truth | None) -> None:
        self.method, self.layout, self.truth = method, layout, truth
        self.levels, self.draw_count = np.array(questions.levels), questions.draws
        self.has_errors = method.has_intervals and getattr(method.settings, "replicates", None) != 0

    def curves(self) -> Rows:
        curve = self.layout.curve
        yield "curves", self._ask("mean", curve.labels, curve.x).assign(statistic="mean", level=np.nan)
        if self.method.distributional:
            rows = self._ask("quantile", _along(curve.labels, "level", self.levels), curve.x, self.levels)
            yield "curves", rows.assign(statistic="quantile")

    def effects(self) -> Rows:
        labels, x1, x0 = self.layout.end.labels, self.layout.end.x, self.layout.start.x
        yield "effects", self._ask("ate", labels, x1, x0).assign(estimand="ate", level=np.nan)
        if self.method.distributional:
            dense = np.union1d(self.levels, PROFILE_LEVELS)
            rows = self._ask("qte", _along(labels, "level", dense), x1, x0, dense)
            yield "effects", rows[rows["level"].isin(self.levels)].assign(estimand="qte")
            yield "quantile_effects", rows

    def probabilities(self) -> Rows:
        arms, asked = self.layout.arms, self.layout.thresholds
        if asked and self.method.distributional:
            y = np.unique(np.concatenate(list(asked.values())))
            rows = self._ask("cdf", _along(arms.labels, "threshold", y), arms.x, y)
            pairs = zip(rows["outcome"], rows["threshold"], strict=True)
            yield "probabilities", rows[[threshold in asked.get(name, ()) for name, threshold in pairs]]

    def distributions(self) -> Rows:
        arms = self.layout.arms
        if not (self.method.distributional and self.method.identified):
            return
        for position, (name, (y, discrete)) in enumerate(self.layout.outcome_grids.items()):
            cdf = self.method.cdf(arms.x, y).reshape(len(arms.x), len(y), -1)[..., position]
            columns = {"cdf": cdf, "density": density(cdf, y, discrete)}
            if self.truth is not None:
                true = self.truth.cdf(arms.x, y)[..., position]
                columns |= {"true_cdf": true, "true_density": density(true, y, discrete)}
            yield (
                "distributions",
                _long(_along(arms.labels, "y", y), [name], **columns).assign(discrete=discrete),
            )

    def draws(self) -> Rows:
        if self.draw_count and self.method.distributional and self.method.identified:
            labels = _along(self.layout.arms.labels, "draw", np.arange(self.draw_count))
            values = self.method.sample(self.layout.arms.x, draws=self.draw_count)
            yield "draws", _long(labels, self.method.outcomes, value=values)

    def _ask(self, query: str, labels: pd.DataFrame, *args: Any) -> pd.DataFrame:
        value = getattr(self.method, query)(*args)
        error = self.method.standard_error(query, *args) if self.has_errors else None
        truth = None if self.truth is None else getattr(self.truth, query)(*args)
        given = self.method.named(query, *args)
        limits = {} if error is None else limits_of(self.method.margins, query, error, given)._asdict()
        return _long(labels, self.method.outcomes, value=value, std_error=error, truth=truth, **limits)


def density(cdf: np.ndarray, y: np.ndarray, discrete: bool) -> np.ndarray:
    """For each row of CDF values: the masses, or a density smoothed over a tenth of its quartile range."""
    from scipy.ndimage import gaussian_filter1d

    if discrete:
        return np.diff(cdf, axis=1, prepend=0)
    widths = (cdf < 0.75).sum(axis=1) - (cdf < 0.25).sum(axis=1)
    slopes = np.gradient(cdf, y, axis=1)
    return np.array(
        [gaussian_filter1d(s, max(1.0, width / 10)) for s, width in zip(slopes, widths, strict=True)]
    )


def _scatter(method: Method, truth: Truth) -> pd.DataFrame:
    """One true and one estimated draw at evenly spaced quantiles of the treatment."""
    x, order = truth.reference.x, np.arange(SCATTER_POINTS)
    points = x.quantile((order + 0.5) / SCATTER_POINTS).reset_index(drop=True)
    # Points may share their noise, so each takes a different one of its draws.
    picked = np.random.default_rng(0).permutation(SCATTER_POINTS)
    value = method.sample(points, draws=SCATTER_DRAWS)[order, picked % SCATTER_DRAWS]
    true = truth.sample(points, SCATTER_POINTS)[order, picked]
    labels = pd.DataFrame({"treatment": x.columns[0], "x": points.iloc[:, 0]})
    return _long(labels, method.outcomes, value=value, truth=true)


def _along(labels: pd.DataFrame, name: str, values: np.ndarray) -> pd.DataFrame:
    return labels.merge(pd.DataFrame({name: values}), how="cross")


def _long(labels: pd.DataFrame, outcomes: list[str], **arrays: np.ndarray | None) -> pd.DataFrame:
    """One row for each outcome and label, from arrays whose last axis runs over outcomes."""
    rows = pd.DataFrame({"outcome": outcomes}).merge(labels, how="cross")
    for name, array in arrays.items():
        rows[name] = np.nan if array is None else np.reshape(array, (len(labels), len(outcomes))).T.ravel()
    return rows
