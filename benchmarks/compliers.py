"""DIV's compliers beside DoubleML's and the model-free ones, and the time of each new query.

`peers` needs `pip install DoubleML lightgbm`, and `real` the public data in DIVCORE_DATA.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.gains_worlds import GainsWorld
from benchmarks.harness import FIRST_SEED, geometric_mean, show
from benchmarks.random_worlds import family
from benchmarks.worlds import Traits
from divcore import DIV
from divcore.data.sample import Sample, make_sample
from divcore.methods.complier_weights import ComplierWeights

LEVELS = np.array([0.25, 0.5, 0.75])
PENSION_COVARIATES = ["inc", "age", "fsize", "educ", "marr", "twoearn", "db", "pira", "hown"]


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return call(), time.process_time() - start


def worlds(first_seed: int, rows: int) -> Iterator[GainsWorld]:
    """Those with a binary instrument and covariates."""
    drawn = (GainsWorld(seed, family(seed), Traits(rows, "binary")) for seed in count(first_seed))
    return (world for world in drawn if world.binary_instrument and world.covariates)


def double_ml(sample: Sample, boosted: bool) -> np.ndarray:
    """Local quantile effects, with five folds. The boosting is that of DoubleML's own example."""
    from doubleml import DoubleMLData, DoubleMLQTE
    from lightgbm import LGBMClassifier
    from sklearn.linear_model import LogisticRegression

    learner = LogisticRegression()
    if boosted:
        learner = LGBMClassifier(n_estimators=300, learning_rate=0.05, num_leaves=10, n_jobs=1, verbose=-1)
    y, x, z, w = (sample.matrix(role) for role in "yxzw")
    np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global state)
    data = DoubleMLData.from_arrays(w, y[:, 0], x[:, 0], 1.0 * (z[:, 0] > 0))
    try:
        return DoubleMLQTE(data, learner, learner, quantiles=LEVELS, score="LPQ", n_folds=5).fit().coef
    except ValueError:  # a fold in which a target has one class
        return np.full(len(LEVELS), np.nan)


def peers(options: argparse.Namespace) -> None:
    estimators: dict[str, Callable[[Sample], np.ndarray]] = {
        "DIV": lambda sample: DIV().fit_sample(sample).compliers(1, -1).qte(1, 0, LEVELS),
        "model-free": lambda sample: ComplierWeights(replicates=0).fit_sample(sample).qte(1, 0, LEVELS),
        "DoubleML, boosting": partial(double_ml, boosted=True),
        "DoubleML, logit": partial(double_ml, boosted=False),
    }
    found = []
    for number, world in enumerate(islice(worlds(options.first_seed, 2000), options.worlds)):
        sample, moved = world.sample(), world.taken(1) != world.taken(-1)
        truth = np.quantile(world.under(1)[moved], LEVELS) - np.quantile(world.under(0)[moved], LEVELS)
        for name, estimator in estimators.items():
            if not number and name in ("DIV", "DoubleML, logit"):
                estimator(sample)  # so that imports are not timed
            estimate, seconds = timed(partial(estimator, sample))
            found.append({"method": name, "error": np.mean((estimate - truth) ** 2), "seconds": seconds})
        print(
            world.seed, [f"{r['error'] ** 0.5:.3f} in {r['seconds']:.1f} s" for r in found[-4:]], flush=True
        )
    table = pd.DataFrame(found)
    own = table.query("method == 'DIV'")["error"].to_numpy()
    rows = [
        {
            "method": name,
            "worlds answered": part["error"].count(),
            "rmse": part["error"].mean() ** 0.5,
            "DIV's over it, by world": geometric_mean((own / part["error"]).dropna()) ** 0.5,
            "cpu seconds": part["seconds"].mean(),
        }
        for name, part in table.groupby("method", sort=False)
    ]
    show(f"Compliers' quantile effects in {options.worlds} worlds", rows)


def real(options: argparse.Namespace) -> None:
    folder, rows = Path(os.environ["DIVCORE_DATA"]), []
    pension, census = (pd.read_csv(folder / name) for name in ("pension401k.csv", "angrist_evans.csv.gz"))
    samples = {
        "pension401k": make_sample(
            *(pension[name] for name in ("net_tfa", "p401", "e401", PENSION_COVARIATES))
        ),
        "angrist_evans, worked": make_sample(census["worked"], census["morekids"], census["samesex"]),
        "angrist_evans, hours": make_sample(census["hours"], census["morekids"], census["samesex"]),
    }
    for name, sample in samples.items():
        model, free = DIV().fit_sample(sample).compliers(1, 0), ComplierWeights().fit_sample(sample)
        y = np.unique(np.quantile(sample.y, np.arange(1, 50) / 50, method="lower"))
        cdfs, (lower, upper) = model.cdf([0, 1], y), free.interval("cdf", [0, 1], y, simultaneous=True)
        outside = np.maximum(lower - cdfs, cdfs - upper)
        row = {"data": name, "DIV": float(model.ate(1, 0)), "model-free": float(free.ate(1, 0))}
        row |= {
            "its error": float(free.standard_error("ate", 1, 0)),
            "shares": f"{model.share():.3f} {free.share():.3f}",
        }
        row["furthest at"] = y[outside.max(axis=0).argmax()]
        rows.append(row | {"outside": f"{(outside > 0).sum()} of {cdfs.size}", "by": max(outside.max(), 0)})
    show("Compliers' mean effect, and the points of their CDFs outside the model-free band", rows)


def speed(options: argparse.Namespace) -> None:
    seed, rows = next(world.seed for world in worlds(options.first_seed, 100) if world.covariates == 6), []
    binary, continuous = (
        DIV(replicates=options.replicates).fit_sample(
            GainsWorld(seed, family(seed), Traits(10_000, kind)).sample()
        )
        for kind in ("binary", "continuous")
    )
    levels = np.arange(1, 20) / 20
    asked = {
        "compliers": (lambda: binary.compliers(1, -1), "qte", 1, 0, levels),
        "treated": (lambda: binary.treated(1), "qte", 1, 0, levels),
        "at_rank": (lambda: binary.at_rank(0.3), "qte", 1, 0, levels),
        "shifted": (continuous.shifted, "qte", 0.5, 0, levels),
        "statistic": (lambda: binary, "effect", "sd", 1, 0),
    }
    for name, (select, query, *args) in asked.items():
        model, selecting = timed(select)
        alone = timed(partial(getattr(model, query), *args))[1]
        band = timed(partial(model.interval, query, *args, simultaneous=True))[1]
        test = timed(partial(model.test, "constant_effect", *args[:2] if query == "qte" else args[1:]))[1]
        rows.append(
            {"query": name, "alone": selecting + alone, "band": selecting + band, "test": selecting + test}
        )
    show(f"CPU seconds on 10,000 rows with {options.replicates} replicates", rows)


PARTS = {"peers": peers, "real": real, "speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--worlds", type=int, default=12)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    PARTS[options.part](options)


if __name__ == "__main__":
    main()
