"""What the tables of a run are made from."""

from dataclasses import dataclass, field

import pandas as pd

from divcore.estimate.record import Estimate


@dataclass(frozen=True)
class LabelledEstimate:
    """An estimate with its labels in the study and the keys that trace it."""

    dataset: str
    method: str
    seed: int
    fit_key: str
    data_key: str
    fit_seconds: float
    estimate: Estimate


@dataclass(frozen=True)
class DatasetNotes:
    """One data set at one instrument setting.

    `family` is its name in the study, shared by the values of a sweep; `setting` tells those apart, as in
    "alpha=1". `tables` holds what is known without a fit (how the file was read, diagnostics): each is
    stacked over data sets into `tables/NAME.csv`.
    """

    dataset: str
    family: str
    setting: str
    source: str
    simulated: bool
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Skipped:
    """A method that was not run on a data set. An empty `method` stands for all of them."""

    dataset: str
    method: str
    reason: str
