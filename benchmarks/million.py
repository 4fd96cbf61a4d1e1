"""1,000,000 rows: a fit, a curve, and 100 replicates with and without clusters of 100."""

import argparse
import resource
import time
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.gpu import DESIGNS
from benchmarks.harness import samples, show
from divcore import DIV

ROWS = 1_000_000


def seconds(*steps) -> float:
    start = time.process_time()
    for step in steps:
        step()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("design", choices=DESIGNS)
    design = DESIGNS[parser.parse_args().design](ROWS)
    (sample,), model, x = samples(design, 1), DIV(), np.linspace(-1, 2, 200)
    row = {"fit": seconds(partial(model.fit_sample, sample))}
    row["peak GiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    row["mean and quantiles"] = seconds(partial(model.mean, x), partial(model.quantile, x, [0.1, 0.5, 0.9]))
    for name, clusters in (("replicates", None), ("in clusters", np.arange(ROWS) // 100)):
        row[name] = seconds(partial(DIV(replicates=100).fit_from, model, replace(sample, clusters=clusters)))
    row["squared error"] = np.mean((model.mean(x[::20]) - design.true_mean(x[::20])[:, 0]) ** 2)
    show("CPU seconds at 1,000,000 rows", [row])


if __name__ == "__main__":
    main()
