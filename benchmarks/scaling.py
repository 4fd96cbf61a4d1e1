"""What ten times the rows, replicates, draws or query points cost. `benchmarks.workflow seeds` has the seeds.

Each line runs in a fresh process. Memory is what it adds to the peak of that process.
"""

import multiprocessing
import resource
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.features import design
from benchmarks.harness import show
from divcore import DIV

SIZES = {
    "rows": (1_000, 10_000, 100_000, 1_000_000),
    "replicates": (10, 100),
    "draws": (10_000, 100_000),
    "points": (2_000, 20_000),
}


def prepared(what: str, size: int) -> Callable[[], object]:
    sample = design(size if what == "rows" else 2_000, 5).simulate(np.random.default_rng(0))
    if what == "rows":
        DIV().fit_sample(sample.take(slice(0, 200)))  # pays for the imports
        return partial(DIV().fit_sample, sample)
    model = DIV().fit_sample(sample)
    if what == "replicates":
        return partial(DIV(replicates=size).fit_from, model, sample)
    if what == "draws":
        return partial(model.sample, np.linspace(-2, 2, 200), draws=size)
    return partial(model.quantile, np.linspace(-2, 2, size), [0.1, 0.5, 0.9])


def measure(what: str, size: int) -> dict[str, object]:
    call = prepared(what, size)
    seconds, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call()
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) // 1024
    return {"what": what, "size": size, "cpu seconds": time.process_time() - seconds, "added MiB": added}


def main() -> None:
    cases = [(what, size) for what, sizes in SIZES.items() for size in sizes]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        show("A design with five covariates", pool.starmap(measure, cases, chunksize=1))


if __name__ == "__main__":
    main()
