"""Coverage and width of DIV's 95% intervals over fresh data sets."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.harness import FIRST_SEED, samples, scenario
from divcore import DIV
from divcore.methods.two_stage import TwoStageLeastSquares

LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]
DESIGNS = {
    "linear": ("small_sample", {}),
    "nonlinear": ("tabcf", {"first_stage": "linear", "outcome": "sine"}),
    "nonlinear, skewed": ("illustration", {}),
    "binary treatment": ("quantile_effects", {"scenario": 2}),
    "clustered": ("clustered", {}),
}


def measure(design: str, rows: int, count: int, first_seed: int, replicates: int) -> dict[str, object]:
    name, settings = DESIGNS[design]
    truth = scenario(name, n=rows, **settings)
    treatments = scenario(name, n=100_000, **settings).simulate(np.random.default_rng(0)).x.to_numpy()
    x0, x1 = (0, 1) if truth.treatments == ("binary",) else np.quantile(treatments, [0.25, 0.75])
    draws = truth.intervene([x0, x1], 2_000_000, np.random.default_rng(0))[..., 0]
    effects = np.r_[np.diff(draws.mean(1)), np.diff(np.quantile(draws, LEVELS, axis=1))[:, 0]]
    covered, widths = [], []
    for seed, sample in enumerate(samples(truth, count, first_seed)):
        model = DIV(seed, replicates=replicates).fit_sample(sample)
        lower, upper = np.column_stack([model.interval("ate", x1, x0), model.interval("qte", x1, x0, LEVELS)])
        classical = np.diff(TwoStageLeastSquares().fit_sample(sample).interval("ate", x1, x0))[0]
        covered.append((lower <= effects) & (effects <= upper))
        widths.append((upper - lower) / classical)
    shares, ratios = np.mean(covered, 0), np.nanmean(widths, 0)
    return {
        "design": design,
        "ate": shares[0],
        "qte, all levels": shares[1:].mean(),
        "qte, worst level": shares[1:].min(),
        "ate width / 2sls": ratios[0],
        "qte width / 2sls": ratios[1:].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--design", choices=DESIGNS, action="append")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--replicates", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    for design in options.design or DESIGNS:
        row = measure(design, options.rows, options.sets, options.first_seed, options.replicates)
        print(pd.DataFrame([row]).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
