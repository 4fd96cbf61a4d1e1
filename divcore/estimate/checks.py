"""Refuses, before any fit, the questions that the rows alone rule out."""

from typing import Any

import numpy as np

from divcore.data.columns import Columns
from divcore.data.margins import Margins
from divcore.data.sample import Sample
from divcore.data.values import as_numbers
from divcore.errors import InputError
from divcore.estimate.layout import Layout, lay_out, shift_layout
from divcore.estimate.record import AT_RANK, COMPLIERS, EVERYONE, SHIFTED, TREATED
from divcore.estimate.subjects import described, subjects
from divcore.queries import selection, statistics
from divcore.queries.populations import Population
from divcore.study.questions import Questions

MAX_ESTIMATE_VALUES = 2_000_000


def check_questions(questions: Questions, sample: Sample) -> None:
    margins = Margins.of(sample)
    layout = lay_out(questions, Columns.of(sample.x), margins)
    _check_subjects(questions, sample, margins, layout)
    for name, group in questions.groups.items():
        if name == EVERYONE:
            raise InputError(f"questions.groups: {EVERYONE!r} labels the whole sample. Choose another name.")
        try:
            conditions = group.model_dump()
            Population.of(sample).among(conditions["among"]).at(conditions["at"])
        except InputError as error:
            raise InputError(f"questions.groups.{name}: {error}") from error
    each = len(layout.curve.x) * (1 + len(questions.levels)) + len(layout.arms.x) * questions.draws
    if (values := each * sample.y.shape[1] * (1 + len(questions.groups))) > MAX_ESTIMATE_VALUES:
        raise InputError(
            f"questions: they ask for {values:,} numbers from each fit, over the limit of "
            f"{MAX_ESTIMATE_VALUES:,}. Use fewer draws, levels or groups, or a smaller grid."
        )


class _Checker:
    """Stands in for a model, and refuses what the rows alone rule out."""

    def __init__(self, sample: Sample, margins: Margins) -> None:
        self.sample, self.margins, self.columns = sample, margins, Columns.of(sample.x)

    def compliers(self, z1: Any, z0: Any) -> None:
        selection.complier_pair(Columns.of(self.sample.z), self.sample.z, self.sample.w, z1, z0)

    def treated(self, condition: Any) -> "_Checker":
        checked = selection.treatment_condition(self.columns, self.margins, condition)
        x = np.column_stack([as_numbers(column) for _, column in self.sample.x.items()])
        if not selection.meets(checked, self.columns.names, x).any():
            raise InputError(
                f"The population is empty: no row has {described(condition, self.columns.names[0])}."
            )
        return self

    def at_rank(self, u: Any) -> None:
        selection.noise_ranks(self.columns, u)

    def shifted(self) -> None:
        selection.shiftable(self.columns)


def _check_subjects(questions: Questions, sample: Sample, margins: Margins, layout: Layout) -> None:
    keys = {COMPLIERS: "compliers", TREATED: "treated", AT_RANK: "ranks", SHIFTED: "shifts"}
    checker, key = _Checker(sample, margins), "statistics"
    try:
        for name in set(questions.statistics) & set(statistics.NAMED):
            statistics.reducer(name, margins)
        key = "ratios"
        for _, start in layout.start.x.iterrows() if questions.ratios else ():
            there = (sample.x == start).all(axis=1).to_numpy() & (not margins.spans)
            if there.any() and not sample.y[there].any().all():
                raise InputError(statistics.over_zero("mean", "is zero in every row with that treatment"))
        for subject in subjects(questions, sample, by_default=False):
            key = keys[subject.population]
            subject.select(checker)
            if subject.shifts:
                shift_layout(questions, checker.columns, margins, subject.shifts)
    except InputError as error:
        raise InputError(f"questions.{key}: {error}") from error
