"""Populations, shifts, statistics, bands and tests on random worlds with selection on gains."""

import argparse
import pickle
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.gains_worlds import GainsWorld, ShapeWorld
from benchmarks.harness import FIRST_SEED, show
from benchmarks.random_worlds import family, grid
from benchmarks.worlds import Traits
from divcore import DIV
from divcore.errors import InputError
from divcore.methods.complier_weights import ComplierWeights
from divcore.queries import hypotheses, statistics

ROWS, REPLICATES = 2000, 25
LEVELS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
SHAPES = {"no effect": (0, 0), "wider by half": (0, 0.5), "constant effect": (0.5, 0)}

Rows = Iterator[dict[str, Any]]


def judged(subject: str, what: str, model: Any, truth: Any, *query: Any, **options: Any) -> dict[str, Any]:
    row = {"subject": subject, "what": what}
    try:
        lower, upper = model.interval(*query, **options)
    except InputError:
        return row | {"covered": np.nan}
    inside = (lower <= truth + 1e-9) & (truth - 1e-9 <= upper)
    return row | {"covered": float(inside.all() if options.get("simultaneous") else inside.mean())}


def effects(name: str, model: Any, high: np.ndarray, low: np.ndarray, x1: float, x0: float) -> Rows:
    """`high` and `low` are the population's true outcomes."""

    def qte(levels: np.ndarray) -> np.ndarray:
        return np.quantile(high, levels) - np.quantile(low, levels)

    yield judged(name, "mean effect", model, high.mean() - low.mean(), "ate", x1, x0)
    yield judged(name, "quantile effects", model, qte(LEVELS), "qte", x1, x0, LEVELS)
    dense = hypotheses.LEVELS
    yield judged(name, "band", model, qte(dense), "qte", x1, x0, dense, simultaneous=True)


def spreads(model: DIV, high: np.ndarray, low: np.ndarray, x1: float, x0: float) -> Rows:
    laws, positive = np.array([high, low])[..., None], min(high.min(), low.min()) > 0
    for name in ["variance", "sd", "iqr"] + ["gini", "mean"] * int(positive):
        above, below = both = statistics.NAMED[name](laws)[:, 0]
        yield judged(name, "level", model, both, "statistic", name, [x1, x0])
        yield judged(name, "difference", model, above - below, "effect", name, x1, x0)
        yield judged(name, "ratio", model, above / below, "effect", name, x1, x0, ratio=True)


def coverage(seed: int) -> Rows:
    """Two worlds in three have a binary treatment, one in four a positive outcome, one in five clusters."""
    binary, outcome = seed // 3 % 3 > 0, "positive" if seed % 4 == 0 else "continuous"
    traits = Traits(ROWS, "binary" if binary else "continuous", outcome, 5 if seed % 5 == 0 else 1)
    world = GainsWorld(seed, family(seed), traits)
    sample = world.sample()
    model, own = DIV(replicates=REPLICATES).fit_sample(sample).remembering(), world.taken()
    x0, x1 = (0, 1) if binary else np.quantile(sample.x, [0.25, 0.75])
    high, low = world.under(x1), world.under(x0)
    yield from effects("everyone", model, high, low, x1, x0)
    yield from spreads(model, high, low, x1, x0)
    for rank in (0.25, 0.75):
        yield from effects(
            "at_rank", model.at_rank(rank), world.under(x1, rank), world.under(x0, rank), x1, x0
        )
    cut = (x0 + x1) / 2
    for condition, inside in [({"min": cut}, own >= cut), ({"max": cut}, own <= cut)]:
        yield from effects("treated", model.treated(condition), high[inside], low[inside], x1, x0)
    if binary:
        z0, z1 = (-1, 1) if world.binary_instrument else np.quantile(sample.z, [0.2, 0.8])
        moved, compliers = world.taken(z1) != world.taken(z0), model.compliers(z1, z0)
        yield from effects("compliers", compliers, high[moved], low[moved], 1, 0)
        yield judged("compliers", "share", compliers, moved.mean(), "share")
        if world.covariates:
            yield judged(
                "compliers", "covariates", compliers, world.units[1][moved].mean(0), "covariate_means"
            )
        if world.binary_instrument:
            yield from effects(
                "model-free", ComplierWeights().fit_sample(sample), high[moved], low[moved], 1, 0
            )
    else:
        shift, x = (x1 - x0) / 4, grid(sample)
        yield from effects("shifted", model.shifted(), world.under(own + shift), world.under(own), shift, 0)
        yield judged("mean curve", "band", model, world.intervene(x).mean(1), "mean", x, simultaneous=True)


def tests(seed: int) -> Rows:
    shape = list(SHAPES)[seed // 3 % 3]
    world = ShapeWorld(seed, family(seed), ROWS, *SHAPES[shape])
    sample = world.sample()
    model = DIV(replicates=REPLICATES).fit_sample(sample).remembering()
    z0, z1 = (-1, 1) if world.binary_instrument else np.quantile(sample.z, [0.2, 0.8])
    for name, some in [("everyone", model), ("compliers", model.compliers(z1, z0))]:
        for test in hypotheses.HYPOTHESES:
            row = {"subject": f"{shape}, {name}", "what": test}
            yield row | {"rejected": float(some.test(test, 1, 0).p_value <= 0.05)}


PARTS = {"coverage": (coverage, "covered"), "tests": (tests, "rejected")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--worlds", type=int, default=90)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--keep", type=Path, help="A folder for each world's rows, from which a run resumes.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    (judge, measure), rows = PARTS[options.part], []
    for seed in range(options.first_seed, options.first_seed + options.worlds):
        kept = options.keep and options.keep / f"{options.part}{seed}.pickle"
        found = pickle.loads(kept.read_bytes()) if kept and kept.exists() else list(judge(seed))
        if kept:
            kept.write_bytes(pickle.dumps(found))
        rows += [row | {"seed": seed} for row in found]
    table = pd.DataFrame(rows).groupby(["subject", "what"], sort=False)
    summary = table.agg(
        share=(measure, "mean"), worlds=("seed", "nunique"), refused=(measure, lambda own: own.isna().sum())
    )
    show(f"{options.part}: share {measure}", summary.reset_index().to_dict("records"))
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
