"""DIV on the authors' nine files: error beside the published one, CPU time beside their recipe's."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.harness import geometric_mean, show, timed_fit
from divcore import DIV
from divcore.data import public
from divcore.data.sample import Sample, make_sample
from divcore.methods.div_reference import DIVReference
from divcore.paper.means import error_on_test_file
from divcore.paper.published import MEAN_ERRORS, public_file

RECIPE_EPOCHS = 10_000


def training_rows(design: str) -> Sample:
    rows = pd.read_csv(public.public_file(public_file(design, "train")).fetch())
    return make_sample(rows["Y"], rows["X"], rows["Z"])


def recipe_seconds(sample: Sample, epochs: int) -> float:
    """Every epoch costs the same, so some are timed and scaled up, less the cost of setting up."""
    *shorts, long = (timed_fit(DIVReference(blocks=4, epochs=count), sample) for count in (2, 2, 2 + epochs))
    return (long - min(shorts)) / epochs * RECIPE_EPOCHS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--recipe-epochs", type=int, default=40)
    options = parser.parse_args()
    recipe = recipe_seconds(training_rows(next(iter(MEAN_ERRORS))), options.recipe_epochs)
    rows = []
    for design, published in MEAN_ERRORS.items():
        sample, test = training_rows(design), public.public_file(public_file(design, "test")).fetch()
        seconds = np.mean([timed_fit(shared := DIV(), sample) for _ in range(2)])
        errors = [
            error_on_test_file(DIV(seed).fit_from(shared, sample), test) for seed in range(options.seeds)
        ]
        rows.append(
            {
                "design": design,
                "error": np.mean(errors),
                "worst seed": max(errors),
                "published": published["div"],
                "times lower": published["div"] / np.mean(errors),
                "cpu seconds": seconds,
                "times faster": recipe / seconds,
            }
        )
    table = show("Mean squared error and CPU time of one fit", rows)
    print(f"\nError: {geometric_mean(table['times lower']):.1f} times lower than published (geometric mean)")
    print(f"Recipe: {recipe:.0f} CPU seconds, scaled up from {options.recipe_epochs} epochs")
    average = table["cpu seconds"].mean()
    print(f"DIV: {average:.2f} on average, {recipe / average:.0f} times less")


if __name__ == "__main__":
    main()
