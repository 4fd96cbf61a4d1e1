"""The baselines' CPU time and memory at 10,000 rows, and their error on the authors' nine files.

Targets: at most 20 s and 1 GiB a fit, and at most 1.5 times the published error (geometric mean).
`divcore run paper` measures the errors over ten seeds, those of IVQR and DIVE included.
"""

import argparse
import multiprocessing
import resource
import time
import warnings

import numpy as np
import pandas as pd

from divcore.data import public
from divcore.errors import NotIdentifiedWarning
from divcore.paper.means import error_on_test_file
from divcore.paper.published import MEAN_ERRORS, public_file
from divcore.study.registry import METHODS, SCENARIOS, load_class

ROWS = 10_000


def cost(name: str) -> dict[str, object]:
    method = load_class(METHODS[name])()
    design = load_class(SCENARIOS["weak_instrument"])(n=ROWS, alpha=5)  # HSIC-X uses all its attempts here
    if method.refusal(design.shape, method.settings):
        design = load_class(SCENARIOS["quantile_effects"])(n=ROWS)
    sample = design.simulate(np.random.default_rng(0))
    start = time.process_time()
    method.fit_sample(sample)
    return {
        "method": name,
        "cpu_seconds_with_imports": round(time.process_time() - start, 1),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def error_ratios(name: str) -> pd.Series:
    ratios = {}
    for design, published in MEAN_ERRORS.items():
        train, test = (public.public_file(public_file(design, part)).fetch() for part in ("train", "test"))
        rows = pd.read_csv(train)
        model = load_class(METHODS[name])().fit(rows["Y"], rows["X"], rows["Z"])
        ratios[design] = error_on_test_file(model, test) / published[name]
    return pd.Series(ratios | {"geometric mean": np.exp(np.log(list(ratios.values())).mean())})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--errors", action="store_true", help="also fit the nine files, with seed 0")
    options = parser.parse_args()
    names = [name for name in METHODS if not name.startswith("div_") and name != "div"]
    # A fresh process for each method, so that each has its own peak memory.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        print(pd.DataFrame(pool.map(cost, names, chunksize=1)).to_string(index=False))
    if options.errors:
        warnings.simplefilter("ignore", NotIdentifiedWarning)
        published = [name for name in names if name in next(iter(MEAN_ERRORS.values()))]
        print("\nOur error over the published one")
        print(pd.DataFrame({name: error_ratios(name) for name in published}).round(3).to_string())


if __name__ == "__main__":
    main()
