"""DIV on random worlds that nothing was tuned to: accuracy, intervals, and sanity."""

import argparse
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import FIRST_SEED, geometric_mean, show, timed_fit
from benchmarks.random_functions import FAMILIES
from benchmarks.worlds import CLASSICAL_KINDS, ClassicalWorld, MonotoneWorld, Traits
from divcore import DIV
from divcore.data.sample import Sample
from divcore.errors import InputError
from divcore.methods.control_spline import ControlSpline
from divcore.methods.two_stage import TwoStageLeastSquares

LEVELS = [0.1, 0.5, 0.9]
REPLICATES = 20


def family(seed: int) -> str:
    return list(FAMILIES)[seed % len(FAMILIES)]


def grid(sample: Sample) -> np.ndarray:
    return np.unique(np.quantile(sample.x, np.linspace(0.05, 0.95, 11), method="nearest"))


def covered(model: DIV, truth: np.ndarray, *query: Any) -> tuple[float, float, float]:
    """Coverage, and the mean squares of the half-width and of the error."""
    low, high = model.interval(*query)
    errors = getattr(model, query[0])(*query[1:]) - truth
    return np.mean((low <= truth) & (truth <= high)), np.mean((high - low) ** 2) / 4, np.mean(errors**2)


def monotone(seed: int) -> dict[str, Any]:
    world = MonotoneWorld(seed, family(seed))
    sample, model = world.sample(), DIV(replicates=REPLICATES)
    x, seconds = grid(sample), timed_fit(model, sample)
    draws = world.intervene(x)
    means = covered(model, draws.mean(1), "mean", x)
    quantiles = covered(model, np.quantile(draws, LEVELS, axis=1).T, "quantile", x, LEVELS)
    spline = np.mean((ControlSpline().fit_sample(sample).mean(x) - draws.mean(1)) ** 2)
    return {
        "family": world.family,
        "instrument": "binary" if world.binary_instrument else "continuous",
        "times lower": spline / means[2],
        "means covered": means[0],
        "quantiles covered": quantiles[0],
        "width": np.sqrt(means[1] / means[2]) / 1.96,
        "quantile width": np.sqrt(quantiles[1] / quantiles[2]) / 1.96,
        "cpu seconds": seconds,
    }


def summarise_monotone(worlds: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for name, own in [("all", worlds), *worlds.groupby("family"), *worlds.groupby("instrument")]:
        yield {
            "worlds": f"{name} ({len(own)})",
            **{key: geometric_mean(own[key]) for key in ("times lower", "width", "quantile width")},
            "higher in": (own["times lower"] < 1).mean(),
            **own[["means covered", "quantiles covered", "cpu seconds"]].mean(),
        }


def classical(seed: int) -> dict[str, Any]:
    kind = CLASSICAL_KINDS[seed % len(CLASSICAL_KINDS)]
    world = ClassicalWorld(seed, family(seed), kind)
    sample = world.sample()
    low, high = (0, 1) if kind == "binary treatment" else np.quantile(sample.x, [0.25, 0.75])
    truth = np.diff(world.intervene(np.array([low, high])).mean(1))[0]
    coverage, width, error = covered(DIV(replicates=REPLICATES).fit_sample(sample), truth, "ate", high, low)
    theirs = (TwoStageLeastSquares().fit_sample(sample).ate(high, low) - truth) ** 2
    span = (high - low) ** 2
    return {
        "kind": kind,
        "div": error / span,
        "2sls": theirs / span,
        "width": width / span,
        "covered": coverage,
    }


def summarise_classical(worlds: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for kind, own in worlds.groupby("kind"):
        div, theirs, width = own[["div", "2sls", "width"]].mean() ** 0.5
        yield {
            "kind": f"{kind} ({len(own)})",
            "slope rmse": div,
            "over 2sls": div / theirs,
            "covered": own["covered"].mean(),
            "width": width / div / 1.96,
        }


def sane(seed: int) -> dict[str, Any]:
    world = MonotoneWorld(seed, family(seed), Traits.drawn(seed))
    found = {"seed": seed, "outcome": world.traits.outcome, "refused": False, "crashed": False}
    try:
        sample = world.sample()
        model = DIV().fit_sample(sample)
    except InputError:
        return found | {"refused": True}
    except Exception:
        return found | {"crashed": True}
    if not model.identified:
        return found | {"refused": True}
    x, y = grid(sample), sample.y.to_numpy()
    draws = model.sample(np.r_[x, sample.x.min(), sample.x.max()], draws=2000)
    return found | {
        "crashed": not np.isfinite(draws).all(),
        "mean off": np.abs(model.mean(x) - world.intervene(x).mean(1)).max() / y.std(),
        "beyond": max(y.min() - draws.min(), draws.max() - y.max(), 0) / np.ptp(y),
    }


def summarise_sane(worlds: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for outcome, own in worlds.groupby("outcome"):
        yield {
            "outcome": f"{outcome} ({len(own)})",
            "refused": own["refused"].sum(),
            "crashed": own.loc[own["crashed"], "seed"].tolist(),
            "means off by 0.5 sd": (own["mean off"] > 0.5).sum(),
            "worst mean, in sd": own["mean off"].max(),
            "its seed": own.sort_values("mean off", na_position="first")["seed"].iloc[-1],
            "furthest draw, in ranges": own["beyond"].max(),
        }


PARTS = {
    "monotone": (monotone, summarise_monotone, 60),
    "classical": (classical, summarise_classical, 100),
    "sane": (sane, summarise_sane, 300),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--worlds", type=int)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    judge, summarise, count = PARTS[options.part]
    with ProcessPoolExecutor(options.cores, initializer=warnings.simplefilter, initargs=("ignore",)) as pool:
        worlds = list(pool.map(judge, options.first_seed + np.arange(options.worlds or count, dtype=object)))
    show(options.part, list(summarise(pd.DataFrame(worlds))))


if __name__ == "__main__":
    main()
