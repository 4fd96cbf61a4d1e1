"""What a DIV fit costs on many covariates, instruments and levels of the treatment."""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.harness import show, timed_fit
from divcore import DIV
from divcore.data.sample import make_sample

ROWS = 5000
CASES = {"covariates": [1500], "instruments": [400], "levels": [5, 10, 20]}


def measure(what: str, count: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    z, h, a, e = rng.standard_normal((4, ROWS))
    x, w = z + h + a, None
    y = x - h + e
    if what == "covariates":
        w = rng.standard_normal((ROWS, count))
    elif what == "instruments":
        z = np.c_[z, rng.standard_normal((ROWS, count - 1))]
    else:
        z = rng.integers(0, count, ROWS)
        chosen = np.where(h + a > 0.5, rng.integers(0, count, ROWS), z)
        y, x, z = chosen % 3 + h + e, np.char.add("x", chosen.astype(str)), np.char.add("z", z.astype(str))
    seconds = timed_fit(DIV(), make_sample(y, x, z, w))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"what": what, "count": count, "cpu seconds": seconds, "peak GiB": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append")
    cases = [(what, count) for what in parser.parse_args().case or CASES for count in CASES[what]]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        show(f"{ROWS:,} rows", list(pool.map(measure, *zip(*cases, strict=True))))


if __name__ == "__main__":
    main()
