"""2SLS with fixed effects against pyfixest, its growth with the levels, and a whole `fit` on bail judges.

python -m benchmarks.fixed_effects [agreement speed growth bail]
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import FIRST_SEED, show
from divcore.methods.ols import OLS
from divcore.methods.two_stage import TwoStageLeastSquares

FORMULA = "y ~ w | firm + year | x ~ z"
BAIL = "guilt ~ black + white | bailDate | jail3 ~ C(judge_pre)"


def panel(rows: int, firms: int, years: int, seed: int = FIRST_SEED) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    firm, year = rng.integers(firms, size=rows), rng.integers(years, size=rows)
    level = rng.gamma(2, size=firms)[firm] + rng.normal(size=years)[year]
    own, w, hidden, noise = rng.normal(size=(4, rows))
    x = level + own + w + hidden
    columns = {"y": x + w + 2 * level + hidden + noise, "x": x, "z": level + own, "w": w}
    return pd.DataFrame(columns | {"firm": firm, "year": year, "weight": rng.uniform(0.2, 3, rows)})


def agreement() -> None:
    import pyfixest

    gaps = []
    for seed in range(FIRST_SEED, FIRST_SEED + 30):
        data, clusters = panel(2000, 700, 15, seed), [[], ["firm"], ["firm", "year"]][seed % 3]
        weights, errors = (
            "weight" if seed % 2 else None,
            {"CRV1": "+".join(clusters)} if clusters else "hetero",
        )
        for method, theirs in ((OLS, "y ~ x + w | firm + year"), (TwoStageLeastSquares, FORMULA)):
            ours = method().fit_formula(FORMULA, data, weights=weights, clusters=clusters).coefficients()
            reference = pyfixest.feols(theirs, data, vcov=errors, weights=weights)
            gaps.append(
                ours[["estimate", "std_error"]].iloc[0] / [reference.coef()["x"], reference.se()["x"]] - 1
            )
    show("Largest relative gap to pyfixest in 30 panels", [pd.DataFrame(gaps).abs().max().to_dict()])


def best_seconds(*fits: Callable[[], Any]) -> list[float]:
    times = np.zeros((4, len(fits)))
    for turn, place in np.ndindex(times.shape):
        start = time.perf_counter()
        fits[place]()
        times[turn, place] = time.perf_counter() - start
    return times.min(axis=0).tolist()


def speed() -> None:
    import pyfixest

    data = panel(1_000_000, 50_000, 100)
    ours, theirs = best_seconds(
        lambda: TwoStageLeastSquares().fit_formula(FORMULA, data, clusters="firm"),
        lambda: pyfixest.feols(FORMULA, data, vcov={"CRV1": "firm"}),
    )
    show("Seconds for 1,000,000 rows, with 50,000 and 100 levels", [{"divcore": ours, "pyfixest": theirs}])


def growth() -> None:
    rows = []
    for size in ((100_000, 20_000, 100), (1_000_000, 20_000, 100), (1_000_000, 200_000, 1_000)):
        data = panel(*size)
        (seconds,) = best_seconds(fit := lambda data=data: TwoStageLeastSquares().fit_formula(FORMULA, data))
        tracemalloc.start()
        fit()
        rows.append(
            {"rows, levels": size, "seconds": seconds, "MiB": tracemalloc.get_traced_memory()[1] / 2**20}
        )
        tracemalloc.stop()
    show("Growth", rows)


def bail() -> None:
    file = Path(os.environ["DIVCORE_DATA"], "bail.csv.gz")
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-m", "divcore", "fit", str(file), "--formula", BAIL, "--cores", "2"]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*command, "--results", results], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children(True)]))
            time.sleep(0.5)
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4])
    show(
        "The whole fit", [{"status": process.returncode, "seconds": seconds, "CPU": cpu, "GiB": peak / 2**30}]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["agreement", "speed", "growth", "bail"]:
        globals()[name]()
