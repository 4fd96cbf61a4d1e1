"""How often the relevance test calls an instrument informative, over fresh data sets.

python -m benchmarks.identification [DATA SETS, default 100]
"""

import sys
import time
from collections.abc import Callable

import numpy as np

from divcore.data.sample import Sample, make_sample
from divcore.diagnostics.relevance import instrument_relevance
from divcore.scenarios.clustered import Clustered
from divcore.scenarios.irrelevant_instrument import IrrelevantInstrument
from divcore.scenarios.many_covariates import ManyCovariates
from divcore.scenarios.small_sample import SmallSample
from divcore.scenarios.two_treatments import TwoTreatments
from divcore.scenarios.weak_instrument import WeakInstrument
from divcore.seeds import derive_seed

Design = Callable[[np.random.Generator], Sample]


def through_covariates(link: Callable[[np.ndarray], np.ndarray], own_noise: float = 1.0) -> Design:
    """Instrument and treatment both follow link(W), and have nothing else in common."""

    def design(rng: np.random.Generator) -> Sample:
        w, (y, x, z) = rng.normal(size=(5, 2_000)), rng.normal(size=(3, 2_000))
        return make_sample(y, link(w) + x, link(w) + own_noise * z, w.T)

    return design


def irrelevant_in_clusters(rng: np.random.Generator) -> Sample:
    one, other = Clustered().simulate(rng), Clustered().simulate(rng)
    return make_sample(one.y, one.x, other.z, clusters=one.clusters)


DESIGNS: list[tuple[str, str, Design]] = [
    ("irrelevant instrument", "at most 10%", IrrelevantInstrument().simulate),
    ("irrelevant, 64 rows", "rarely", IrrelevantInstrument(n=64).simulate),
    ("irrelevant, clustered", "rarely", irrelevant_in_clusters),
    ("irrelevant given sin(2 W1)", "rarely", through_covariates(lambda w: 2 * np.sin(2 * w[0]))),
    ("irrelevant given W1 W2", "rarely", through_covariates(lambda w: w[0] * w[1])),
    ("irrelevant given tanh(sum W)", "rarely", through_covariates(lambda w: 2 * np.tanh(w.sum(axis=0)))),
    ("instrument is |W1|", "rarely", through_covariates(lambda w: np.abs(w[0]), own_noise=0)),
    ("weak instrument, alpha 0", "at least 95%", WeakInstrument(alpha=0).simulate),
    ("small sample, 64 rows", "mostly", SmallSample(n=64).simulate),
    ("two treatments, 1,000 rows", "mostly", TwoTreatments(n=1_000).simulate),
    ("clustered", "mostly", Clustered().simulate),
    ("twenty covariates", "mostly", ManyCovariates().simulate),
]


def main(count: int) -> None:
    print(f"| Design | Called informative, of {count} | Should be | CPU ms a test |\n|---|---|---|---|")
    for name, target, design in DESIGNS:
        passed, seconds = 0, 0.0
        for seed in range(count):
            sample = design(np.random.default_rng(derive_seed("identification", name, seed)))
            start = time.process_time()
            passed += instrument_relevance(sample).identified
            seconds += time.process_time() - start
        print(f"| {name} | {passed} | {target} | {1000 * seconds / count:.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
