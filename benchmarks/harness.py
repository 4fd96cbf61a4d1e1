"""What the estimator's benchmarks share: fresh data sets, timed fits and tables."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.methods.base import Method
from divcore.scenarios.base import Scenario
from divcore.seeds import derive_seed
from divcore.study import registry

FIRST_SEED = 2000
"""The defaults were tuned on lower data seeds."""


def scenario(name: str, **settings: Any) -> Scenario:
    return registry.load_class(registry.SCENARIOS[name])(**settings)


def samples(design: Scenario, count: int, first_seed: int = FIRST_SEED) -> Iterator[Sample]:
    """Each design has its own streams, so that one lucky seed cannot flatter them all."""
    stream = derive_seed(type(design).__name__, design.settings, getattr(design, "name", ""))
    return (
        design.simulate(np.random.default_rng([seed, stream]))
        for seed in range(first_seed, first_seed + count)
    )


def timed_fit(model: Method, sample: Sample) -> float:
    """CPU seconds."""
    start = time.process_time()
    model.fit_sample(sample)
    return time.process_time() - start


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def show(title: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
    return table
