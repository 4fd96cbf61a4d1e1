"""Answers for compliers, the treated, ranks and shifts, and every population's statistics and tests.

They have tables of their own, so that no reader of effects.csv takes them for everyone's.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.errors import InputError
from divcore.estimate.asking import CONTRAST, along, ask, long
from divcore.estimate.layout import Layout, shift_layout
from divcore.estimate.record import AT_RANK, COMPLIERS, EVERYONE, SHIFTED, WHOLE, Estimate
from divcore.estimate.subjects import Subject, binary_pair, subjects
from divcore.methods.base import Method
from divcore.methods.complier_weights import ComplierWeights
from divcore.queries import hypotheses
from divcore.study.questions import Questions

MODEL_FREE_REPLICATES = 40
_OUTCOME_POINTS = 81
_FEWEST_DESCRIBED = 20  # the means of fewer rows would come close to a record

Functions = Mapping[str, Callable[[np.ndarray], float]]


class PopulationAsker:
    """Adds to an estimate. A question that this fit cannot answer becomes a row of "unanswered"."""

    def __init__(
        self, estimate: Estimate, layout: Layout, questions: Questions, functions: Functions
    ) -> None:
        self.estimate, self.layout, self.questions, self.functions = estimate, layout, questions, functions
        self.labels: dict[str, Any] = {}

    def everyone(self, method: Method, group: str) -> None:
        self.labels = {"group": group, **Subject(WHOLE, "", lambda model: model).labels}
        self._statistics(method, self.layout)
        self._tests(method, self.layout)

    def subject(self, method: Method, group: str, subject: Subject) -> None:
        self.labels = {"group": group, **subject.labels}
        with self._question("effects"):
            model, layout = subject.select(method), self.layout
            if subject.shifts:
                layout = shift_layout(self.questions, method.treatments, method.margins, subject.shifts)
            self._effects(model, layout, traced=subject.population != AT_RANK)
            if subject.population != AT_RANK:
                self._description(model, layout, subject)
                for part in (self._probabilities, self._statistics, self._distributions, self._tests):
                    part(model, layout)

    def _effects(self, model: Method, layout: Layout, traced: bool) -> None:
        labels, x1, x0 = layout.end.labels, layout.end.x, layout.start.x
        asked = np.array(self.questions.levels)
        levels = np.union1d(asked, hypotheses.LEVELS) if traced else asked
        means = ask(model, "ate", labels, x1, x0).assign(estimand="ate", level=np.nan)
        if not traced:
            # The curve along the ranks gets Bonferroni's band, since each rank is a model of its own.
            means["band_confidence"] = 1 - (1 - self.questions.confidence) / len(self.questions.ranks)
        band = (CONTRAST, self.questions.confidence) if traced else None
        quantiles = ask(model, "qte", along(labels, "level", levels), x1, x0, levels, band=band)
        self._add("population_effects", pd.concat([means, quantiles.assign(estimand="qte")]))

    def _description(self, model: Method, layout: Layout, subject: Subject) -> None:
        def rows(query: str, names: list[str], *args: Any) -> pd.DataFrame:
            labels = pd.DataFrame({"quantity": query, "subject": names})
            return ask(model, query, labels, *args, outcomes=[""]).drop(columns="outcome")

        if subject.population == SHIFTED:
            moves = [f"{row.treatment} by {row.x1}" for row in layout.end.labels.itertuples()]
            beyond = rows("beyond_reach", moves, layout.end.x)
            self._add("populations", beyond.join(layout.end.labels[["treatment", "x1"]]))
        if not subject.condition:
            return
        self._add("populations", rows("share", [""]).assign(everyone=1.0))
        if model.generates and model.covariate_labels and len(model.population) >= _FEWEST_DESCRIBED:
            means = rows("covariate_means", model.covariate_labels)
            self._add("populations", means.assign(everyone=model.unselected().covariate_means()))

    def _probabilities(self, model: Method, layout: Layout) -> None:
        for name, thresholds in layout.thresholds.items():
            y = np.array(thresholds)
            rows = ask(model, "cdf", along(layout.arms.labels, "threshold", y), layout.arms.x, y)
            self._add("population_probabilities", rows[rows["outcome"] == name])

    def _distributions(self, model: Method, layout: Layout) -> None:
        band = ["outcome", "treatment", "held", "x"], self.questions.confidence
        for name, (y, discrete) in layout.outcome_grids.items():
            y = y if discrete else y[:: max((len(y) - 1) // (_OUTCOME_POINTS - 1), 1)]
            rows = ask(model, "cdf", along(layout.arms.labels, "y", y), layout.arms.x, y, band=band)
            self._add("population_distributions", rows[rows["outcome"] == name].assign(discrete=discrete))

    def _statistics(self, model: Method, layout: Layout) -> None:
        labels, x1, x0 = layout.end.labels, layout.end.x, layout.start.x
        for name in dict.fromkeys(["mean"] * self.questions.ratios + self.questions.statistics):
            statistic = self.functions.get(name, name)
            with self._question(name):
                parts = {
                    "at_x0": ask(model, "statistic", labels, statistic, x0),
                    "at_x1": ask(model, "statistic", labels, statistic, x1),
                    "difference": ask(model, "effect", labels, statistic, x1, x0),
                }
                for estimand, rows in parts.items():
                    self._add("statistics", rows.assign(statistic=name, estimand=estimand))
                if self.questions.ratios:
                    with self._question(f"ratio of {name}"):
                        rows = ask(model, "effect", labels, statistic, x1, x0, None, True)
                        self._add("statistics", rows.assign(statistic=name, estimand="ratio"))

    def _tests(self, model: Method, layout: Layout) -> None:
        """The gaps and their replicates, which are pooled over seeds before they are judged."""
        asked = self.questions.tests
        if not (asked or (asked is None and model.distributional and model.freedom)):
            return
        ranges = [model.margins.ranges.get(name, hypotheses.NO_RANGE) for name in model.outcomes]
        with self._question("tests"):
            for place in range(len(layout.end.x)):
                gaps, replicates = model.gaps(layout.end.x.iloc[[place]], layout.start.x.iloc[[place]])
                rows = long(layout.end.labels.iloc[[place]], model.outcomes).assign(
                    gaps=gaps.tolist(),
                    replicates=replicates.swapaxes(0, 1).tolist(),
                    range=ranges,
                    tests=[list(asked or hypotheses.HYPOTHESES)] * len(ranges),
                    asked=asked is not None,
                )
                self._add("tests", rows)

    @contextmanager
    def _question(self, name: str) -> Iterator[None]:
        outer, self.labels = self.labels, self.labels | {"question": name}
        try:
            yield
        except InputError as error:
            self._add("unanswered", pd.DataFrame({"reason": [str(error)]}))
        self.labels = outer

    def _add(self, table: str, rows: pd.DataFrame) -> None:
        self.estimate.add(table, rows.drop(columns="truth", errors="ignore").assign(**self.labels))


def add_populations(
    estimate: Estimate,
    groups: Mapping[str, Method],
    sample: Sample,
    layout: Layout,
    questions: Questions,
    functions: Functions,
    by_default: bool,
) -> None:
    """`groups` has the model of each group. Compliers come `by_default` only from a model that generates."""
    asker, method = PopulationAsker(estimate, layout, questions, functions), groups[EVERYONE]
    chosen = list(subjects(questions, sample, by_default and method.generates))
    for name, group in groups.items():
        asker.everyone(group, name)
        for subject in chosen:
            asker.subject(group, name, subject)
    compliers = [subject for subject in chosen if subject.population == COMPLIERS]
    if compliers and method.generates and binary_pair(sample):
        estimate.beside = _model_free(estimate, method.seed, sample, compliers[0], asker)


def _model_free(
    estimate: Estimate, seed: int, sample: Sample, subject: Subject, asker: PopulationAsker
) -> Estimate:
    """It holds the outcome's order statistics, so it is fitted here and never saved."""
    model = ComplierWeights(seed, replicates=MODEL_FREE_REPLICATES)

    def fitted(model: ComplierWeights) -> Method:
        if reason := model.refusal(sample.shape, model.settings):
            raise InputError(f"There is no model-free estimate: {reason}.")
        return model.fit_sample(sample, test_instrument=False)

    beside = replace(estimate, method=model.name, freedom=MODEL_FREE_REPLICATES - 1, tables={})
    questions = asker.questions.model_copy(update={"tests": [], "statistics": []})
    PopulationAsker(beside, asker.layout, questions, {}).subject(
        model, EVERYONE, replace(subject, select=fitted)
    )
    return beside
