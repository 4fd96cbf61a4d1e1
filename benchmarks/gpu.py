"""DIV on one GPU against two CPU cores, and the authors' recipe on the same card.

Each side gets two worker processes, as under `--cores 2`, and the same ten data sets. The time is that of the
slower worker. It covers all of `fit_sample`, but not the imports, the simulation or a first small fit.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch

from benchmarks import features
from benchmarks.harness import FIRST_SEED, samples, scenario, show
from divcore import DIV
from divcore.data.sample import Sample
from divcore.methods.base import Method
from divcore.methods.div_reference import DIVReference

DESIGNS = {
    "linear": lambda rows: scenario("small_sample", n=rows),
    "sine": lambda rows: scenario("tabcf", n=rows, first_stage="linear", outcome="sine"),
    "covariates": lambda rows: features.design(rows, 20),
}
WORKERS = 2
GRID = np.linspace(-1, 2, 30)


def wall_seconds(model: Method, sample: Sample) -> float:
    """A fit ends by reading its weights back, so the card has finished."""
    start = time.perf_counter()
    model.fit_sample(sample)
    return time.perf_counter() - start


def work(options: argparse.Namespace, design: str, device: str, start: object, worker: int) -> np.ndarray:
    """Seconds and squared error of the mean curve, for each of this worker's data sets."""
    truth, count = DESIGNS[design](options.rows), options.seeds // WORKERS
    data = list(samples(truth, count, FIRST_SEED + worker * count))
    DIV(device=device).fit_sample(data[0].take(slice(0, 5000)))
    models = [DIV(worker * count + number, device, replicates=options.replicates) for number in range(count)]
    start.wait()
    seconds = [wall_seconds(*pair) for pair in zip(models, data, strict=True)]
    start.wait()
    means = truth.true_mean(GRID)[:, 0]
    return np.array([seconds, [np.mean((model.mean(GRID) - means) ** 2) for model in models]])


def race(options: argparse.Namespace, design: str) -> dict[str, object]:
    row: dict = {"design": design}
    context = multiprocessing.get_context("spawn")
    for device in ("cuda", "cpu"):
        with context.Manager() as manager, ProcessPoolExecutor(WORKERS, context) as pool:
            task = partial(work, options, design, device, manager.Barrier(WORKERS))
            seconds, errors = np.stack(list(pool.map(task, range(WORKERS))), 1)
        row |= {f"{device} seconds": seconds.sum(1).max(), f"{device} error": errors.mean()}
    return row | {"times faster": row["cpu seconds"] / row["cuda seconds"]}


def beside_the_recipe(rows: int, epochs: int) -> dict[str, object]:
    """Every epoch costs the same, so some are timed and scaled up to the paper's 10,000."""
    (sample,) = samples(DESIGNS["sine"](rows), 1)
    *shorts, long = (
        wall_seconds(DIVReference(device="cuda", blocks=4, epochs=count), sample)
        for count in (2, 2, 2 + epochs)
    )
    recipe = (long - min(shorts)) / epochs * 10_000
    ours = min(wall_seconds(DIV(device="cuda"), sample) for _ in range(2))
    return {"rows": rows, "div_reference seconds": recipe, "div seconds": ours, "times faster": recipe / ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(DESIGNS)} and recipe; default: all")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--replicates", type=int, default=0)
    options = parser.parse_args()
    card = torch.cuda.get_device_name()
    for part in options.parts or [*DESIGNS, "recipe"]:
        if part == "recipe":
            show(f"One fit on {card}", [beside_the_recipe(10_000, 500), beside_the_recipe(options.rows, 20)])
        else:
            show(f"{options.seeds} seeds of {options.rows:,} rows on {card}", [race(options, part)])


if __name__ == "__main__":
    main()
