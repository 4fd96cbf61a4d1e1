"""How often the relevance test calls an instrument informative, and how often 2SLS covers in clusters.

python -m benchmarks.identification [DATA SETS, default 200] [WORDS IN A DESIGN'S NAME]
"""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from divcore.data.sample import Sample, make_sample
from divcore.diagnostics.relevance import instrument_relevance
from divcore.methods.two_stage import TwoStageLeastSquares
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


SIX = (1_400, 300, 150, 80, 40, 30)
SIX_VALUES = "6 uneven clusters, assigned whole"
FORTY = tuple(600 // rank for rank in range(1, 41))


def line(
    strength: float,
    sizes: tuple[int, ...] = (),
    shared: float = 0.0,
    shared_z: float | None = None,
    rows: int = 200,
    instruments: int = 1,
    covariates: int = 0,
    wild: str = "",
    weight_spread: float = 0.0,
    tails: float = 0.0,
) -> Design:
    """X = strength Z + H + eX and Y = 2X - 2H + eY, with any covariates' first added to Z and X.

    `shared` is the part of each variance that is common to a cluster. One row of each column named in
    `wild` is set to a million. `tails` gives Z Student's law with that many degrees of freedom.
    """

    def design(rng: np.random.Generator) -> Sample:
        clusters = np.repeat(np.arange(len(sizes)), sizes) if sizes else np.arange(rows)

        def normal(width: int, share: float) -> np.ndarray:
            common, own = rng.normal(size=(2, len(clusters), width))
            return np.sqrt(share) * common[clusters] + np.sqrt(1 - share) * own

        z, w = normal(instruments, shared if shared_z is None else shared_z), normal(covariates, shared)
        z = rng.standard_t(tails, z.shape) if tails else z
        (h, a, e), drift = normal(3, shared).T, w[:, :1].sum(axis=1)
        x = strength * z.sum(axis=1) / np.sqrt(instruments) + drift + h + a
        columns = {"y": 2 * x - 2 * h + e, "x": x, "z": z + drift[:, None], "w": w}
        for name in wild:
            columns[name][rng.integers(len(x))] = 1e6
        weights = rng.lognormal(0, weight_spread, len(x)) if weight_spread else None
        with warnings.catch_warnings(action="ignore"):
            sample = make_sample(**columns, weights=weights, clusters=clusters if sizes else None)
        # The test is given the instrument as it was, although the boundary caps such a value.
        return replace(sample, z=sample.z.assign(z=columns["z"][:, 0])) if "z" in wild else sample

    return design


HARD: dict[str, dict[str, Any]] = {
    "200 rows": {},
    "one z of a million": {"wild": "z"},
    "one x and one z of a million": {"wild": "xz"},
    "one z of a million, covariates": {"wild": "z", "covariates": 3},
    "one w of a million": {"wild": "w", "covariates": 1},
    "Cauchy instrument": {"tails": 1},
    "lognormal weights": {"rows": 2_000, "weight_spread": 2},
    "6 uneven clusters": {"sizes": SIX},
    "6 uneven clusters with shocks": {"sizes": SIX, "shared": 0.5},
    "6 uneven clusters with shocks, covariates": {"sizes": SIX, "shared": 0.5, "covariates": 3},
    "6 uneven clusters, one z of a million": {"sizes": SIX, "shared": 0.2, "wild": "z"},
    "6 uneven clusters, 10 instruments": {"sizes": SIX, "shared": 0.2, "instruments": 10},
    SIX_VALUES: {"sizes": SIX, "shared_z": 1},
    "6 even clusters with shocks": {"sizes": (100,) * 6, "shared": 0.5},
    "40 uneven clusters with shocks": {"sizes": FORTY, "shared": 0.5},
    "40 uneven clusters, assigned whole": {"sizes": FORTY, "shared": 0.2, "shared_z": 1},
    "100 instruments, 1,000 rows": {"rows": 1_000, "instruments": 100, "covariates": 3},
}
DESIGNS: list[tuple[str, str, Design]] = [
    ("irrelevant instrument", "at most 8%", IrrelevantInstrument().simulate),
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
    *((f"irrelevant, {name}", "at most 8%", line(0, **settings)) for name, settings in HARD.items()),
    *(
        (f"strong, {name}", "often" if name == SIX_VALUES else "at least 98%", line(1, **settings))
        for name, settings in HARD.items()
    ),
]


def main(count: int, words: str = "") -> None:
    print(f"| Design | Called informative, of {count} | Should be | CPU ms a test |\n|---|---|---|---|")
    for name, target, design in DESIGNS:
        if words not in name:
            continue
        passed, seconds = 0, 0.0
        for seed in range(count):
            sample = design(np.random.default_rng(derive_seed("identification", name, seed)))
            start = time.process_time()
            passed += instrument_relevance(sample).identified
            seconds += time.process_time() - start
        print(f"| {name} | {passed} | {target} | {1000 * seconds / count:.0f} |")
    print("\n| Design | 2SLS intervals that hold the slope | Weak-instrument sets |\n|---|---|---|")
    for name, settings in HARD.items():
        if words in name and "sizes" in settings and "wild" not in settings:
            print("| {} | {} | {} |".format(name, *coverage(name, line(1, **settings), count)))


def coverage(name: str, design: Design, count: int) -> np.ndarray:
    held = np.zeros(2, dtype=int)
    for seed in range(count):
        sample = design(np.random.default_rng(derive_seed("coverage", name, seed)))
        with warnings.catch_warnings(action="ignore"):
            model = TwoStageLeastSquares().fit_sample(sample, test_instrument=False)
            lower, upper = model.interval("ate", 1, 0)
        held += [lower <= 2 <= upper, len(model.weak_instrument_sets.query("lower <= 2 <= upper"))]
    return held


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200, *sys.argv[2:])
