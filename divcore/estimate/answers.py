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
from divcore.estimate.asking import CONTRAST, along, ask, long
from divcore.estimate.layout import Layout, lay_out
from divcore.estimate.populations import Functions, add_populations
from divcore.estimate.record import ASSOCIATION, EVERYONE, IDENTIFIED, NOT_IDENTIFIED, WEAK, Estimate
from divcore.estimate.truth import Truth
from divcore.methods.base import Method
from divcore.queries import hypotheses
from divcore.scenarios.base import Scenario
from divcore.study.questions import Questions

PARTS = ("curves", "effects", "probabilities", "distributions", "draws")
# Quantile effects are also traced along these levels, for the figure.
PROFILE_LEVELS = hypotheses.LEVELS
OUTCOME_VALUES = {"curves": "value", "draws": "value", "probabilities": "threshold", "distributions": "y"}
HISTORY_POINTS = 200
SCATTER_POINTS = 600
SCATTER_DRAWS = 60

Rows = Iterator[tuple[str, pd.DataFrame]]


def estimate_fit(
    method: Method,
    sample: Sample,
    questions: Questions,
    truth: Scenario | None = None,
    functions: Functions | None = None,
    curves: pd.DataFrame | None = None,
) -> Estimate:
    """Every answer of one fit, with scores when `truth` is the design that made the data.

    `functions` are the study's own statistics, by name. `curves` are everyone's, if they are known already.
    """
    method = method.remembering()
    known = None if truth is None else Truth(truth, sample)
    columns, margins = method.treatments, method.margins
    if known is not None:
        # Each seed of a simulation has its own rows, yet all seeds must be asked about the same contrast.
        columns, shared = Columns.of(known.reference.x), Margins.of(known.reference)
        margins = replace(shared, levels=margins.levels, spans=margins.spans, aliases=margins.aliases)
    layout = lay_out(questions, columns, margins)
    groups = _groups(method, questions)
    estimate = _answer(groups, layout, questions, known, PARTS, curves)
    if estimate.status in (IDENTIFIED, ASSOCIATION):
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
            add_populations(estimate, groups, sample, layout, questions, functions or {}, known is None)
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
    return _answer(_groups(method.remembering(), questions), layout, questions, truth, parts)


def _groups(method: Method, questions: Questions) -> dict[str, Method]:
    conditions = {name: group.model_dump() for name, group in questions.groups.items()}
    return {EVERYONE: method} | {name: method.among(c["among"]).at(c["at"]) for name, c in conditions.items()}


def _answer(
    groups: dict[str, Method],
    layout: Layout,
    questions: Questions,
    truth: Truth | None,
    parts: Sequence[str],
    curves: pd.DataFrame | None = None,
) -> Estimate:
    method = groups[EVERYONE]
    estimate = Estimate(
        method.name, _status(method), questions.confidence, method.freedom, method.effective_clusters
    )
    askers = {
        name: _Asker(group, layout, questions, truth if name == EVERYONE else None)
        for name, group in groups.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotIdentifiedWarning)  # the status says it
        warnings.simplefilter("ignore", ExtrapolationWarning)  # and the support this
        for (name, asker), part in product(askers.items(), parts):
            if curves is not None and (name, part) == (EVERYONE, "curves"):
                estimate.add("curves", curves)
                continue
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
        self.confidence = questions.confidence

    def curves(self) -> Rows:
        curve = self.layout.curve
        band = ["outcome", "treatment"]
        quantiles = []
        if self.method.distributional:  # first, since a model then has the mean of the same draws
            labels = along(curve.labels, "level", self.levels)
            rows = self._ask("quantile", labels, curve.x, self.levels, band=[*band, "level"])
            quantiles = [("curves", rows.assign(statistic="quantile"))]
        rows = self._ask("mean", curve.labels, curve.x, band=band)
        yield "curves", rows.assign(statistic="mean", level=np.nan)
        yield from quantiles

    def effects(self) -> Rows:
        labels, x1, x0 = self.layout.end.labels, self.layout.end.x, self.layout.start.x
        yield "effects", self._ask("ate", labels, x1, x0).assign(estimand="ate", level=np.nan)
        if self.method.distributional:
            dense = np.union1d(self.levels, PROFILE_LEVELS)
            rows = self._ask("qte", along(labels, "level", dense), x1, x0, dense, band=CONTRAST)
            asked = rows[rows["level"].isin(self.levels)].drop(columns="band_confidence", errors="ignore")
            yield "effects", asked.assign(estimand="qte")
            yield "quantile_effects", rows

    def probabilities(self) -> Rows:
        arms, asked = self.layout.arms, self.layout.thresholds
        if asked and self.method.distributional:
            y = np.unique(np.concatenate(list(asked.values())))
            rows = self._ask("cdf", along(arms.labels, "threshold", y), arms.x, y)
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
                long(along(arms.labels, "y", y), [name], **columns).assign(discrete=discrete),
            )

    def draws(self) -> Rows:
        if self.draw_count and self.method.distributional and self.method.identified:
            labels = along(self.layout.arms.labels, "draw", np.arange(self.draw_count))
            values = self.method.sample(self.layout.arms.x, draws=self.draw_count)
            yield "draws", long(labels, self.method.outcomes, value=values)

    def _ask(
        self, query: str, labels: pd.DataFrame, *args: Any, band: list[str] | None = None
    ) -> pd.DataFrame:
        rows = ask(self.method, query, labels, *args, band=(band, self.confidence) if band else None)
        if self.truth is not None:
            rows["truth"] = long(labels, self.method.outcomes, truth=getattr(self.truth, query)(*args))[
                "truth"
            ]
        return rows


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
    return long(labels, method.outcomes, value=value, truth=true)
