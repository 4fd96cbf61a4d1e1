"""DIV with its defaults on fresh data from the stress, TabCF and quantile designs, and on unseen ones."""

import argparse
import itertools
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import FIRST_SEED, geometric_mean, samples, scenario, show
from benchmarks.unseen import UNSEEN
from divcore import DIV
from divcore.data.sample import Sample
from divcore.methods.control_spline import ControlSpline
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.paper.published import QUANTILE_EFFECT_ERRORS
from divcore.scenarios.base import Scenario

Fits = Callable[[Scenario, int], Iterator[tuple[Sample, DIV]]]

# GepingChen/TabCF at 76e0d3e (arXiv:2605.05993), the better of its two back ends.
TABCF = {
    ("linear", "log"): 0.0237,
    ("linear", "sine"): 0.177,
    ("linear", "interaction"): 0.239,
    ("quadratic", "log"): 0.0024,
    ("quadratic", "sine"): 0.0747,
    ("quadratic", "interaction"): 0.137,
}
LEVELS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99]


def treatments(sample: Sample, trim: float = 0.0) -> np.ndarray:
    """300 evenly spaced quantiles of the observed treatment, between `trim` and 1 - `trim`."""
    levels = trim + (1 - 2 * trim) * (np.arange(300) + 0.5) / 300
    return np.quantile(sample.x.to_numpy()[:, 0], levels, method="nearest")


def rms(errors: list) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def slopes(fits: Fits) -> None:
    rows = []
    for name, n, sets in [
        ("many_covariates", 2000, 20),
        ("many_covariates", 10_000, 10),
        ("small_sample", 64, 40),
        ("small_sample", 200, 40),
        ("heavy_tails", 5000, 10),
    ]:
        errors = []
        for sample, model in fits(scenario(name, n=n), sets):
            low, high = np.quantile(sample.x, [0.25, 0.75])
            if model.identified:
                both = model, TwoStageLeastSquares().fit_sample(sample)
                errors.append([method.ate(high, low) / (high - low) - 1 for method in both])
        div, classical = map(rms, np.transpose(errors))
        row = {"design": name, "n": n, "sets": sets, "identified": len(errors), "div": div, "2sls": classical}
        rows.append(row | {"ratio": div / classical})
    show("RMSE of the slope between the treatment's quartiles", rows)


def conditional(fits: Fits) -> None:
    design, errors = scenario("varying_effect"), []
    for sample, model in fits(design, 10):
        w, (low, high) = sample.w[:200], np.quantile(sample.x, [0.25, 0.75])
        truth = (design.true_mean([high], w) - design.true_mean([low], w))[:, 0]
        both = model, TwoStageLeastSquares().fit_sample(sample)
        errors.append([(method.ate([high] * 200, [low] * 200, w) - truth) / (high - low) for method in both])
    div, classical = map(rms, np.swapaxes(errors, 0, 1))
    show("RMSE of the effect given covariates", [{"div": div, "2sls": classical, "ratio": div / classical}])


def curve_error(design: Scenario, x: np.ndarray, method: DIV | ControlSpline) -> float:
    return float(np.mean((method.mean(x) - design.true_mean(x)[:, 0]) ** 2))


def tabcf(fits: Fits) -> None:
    rows = []
    for (first_stage, outcome), published in TABCF.items():
        design = scenario("tabcf", first_stage=first_stage, outcome=outcome)
        error = np.mean([curve_error(design, treatments(s, 0.05), model) for s, model in fits(design, 10)])
        row = {"first stage": first_stage, "outcome": outcome, "div": error, "tabcf": published}
        rows.append(row | {"times lower": published / error})
    table = show("Squared error of the mean curve, 5th to 95th percentile", rows)
    print(f"Geometric mean: {geometric_mean(table['times lower']):.1f} times lower")


def unseen(fits: Fits) -> None:
    rows = []
    for design in UNSEEN:
        errors = [
            [curve_error(design, treatments(s), method) for method in (model, ControlSpline().fit_sample(s))]
            for s, model in fits(design, 10)
        ]
        div, spline = np.mean(errors, 0)
        rows.append(
            {"design": design.name, "div": div, "control_spline": spline, "times lower": spline / div}
        )
    table = show("Squared error of the mean curve, whole observed range", rows)
    print(f"Geometric mean: {geometric_mean(table['times lower']):.1f} times lower")


def quantile_effects(fits: Fits) -> None:
    rows = []
    for number, published in QUANTILE_EFFECT_ERRORS.items():
        design = scenario("quantile_effects", scenario=number)
        draws = design.intervene([0, 1], 2_000_000, np.random.default_rng(0))[..., 0]
        truth = np.diff(np.quantile(draws, LEVELS, axis=1))[:, 0]
        error = np.mean([np.abs(model.qte(1, 0, LEVELS) - truth) for _, model in fits(design, 50)])
        rows.append({"scenario": number, "div": error, "published": published["div"]})
    show("Mean absolute error of quantile effects, 50 data sets", rows)


def shares(fits: Fits) -> None:
    rows = []
    for name in ("zeros", "binary_outcome"):
        design, errors = scenario(name), []
        for sample, model in fits(design, 10):
            x = np.unique(treatments(sample)[5::10])
            truth = (design.intervene(x, 100_000, np.random.default_rng(0))[..., 0] == 0).mean(1)
            errors.append(np.abs(model.cdf(x, [0])[:, 0] - truth).mean())
        rows.append({"design": name, "error": np.mean(errors)})
    show("Absolute error of the interventional share of zeros", rows)


def two_by_two(fits: Fits) -> None:
    design, errors = scenario("two_by_two"), []
    for sample, model in fits(design, 10):
        x, origin = sample.x[:300], [[0, 0]]
        drawn = model.sample(origin, draws=8192), design.intervene(origin, 10**6, np.random.default_rng(0))
        gap = np.diff([np.corrcoef(draws[0].T)[0, 1] for draws in drawn])
        errors.append([*np.mean((model.mean(x) - design.true_mean(x)) ** 2, 0), *np.abs(gap)])
    names = "squared error, Y1", "squared error, Y2", "correlation error"
    show("Two treatments and two outcomes", [dict(zip(names, np.mean(errors, 0), strict=True))])


def demand(fits: Fits) -> None:
    """Published: the best medians of shaodaqian/DML-IV at 196ac9e, read from its figure."""
    grid = itertools.product(np.linspace(10, 25, 20), np.linspace(0, 10, 20), "1234567")
    points, rows = pd.DataFrame(grid, columns=["X", "W1", "W2"]), []
    x, w = points["X"], points[["W1", "W2"]]
    for n, published in ((2000, 0.13), (10_000, 0.037)):
        design = scenario("demand", n=n)
        truth = design.true_mean(x, w)[:, 0]
        errors = [np.mean((model.mean(x, w) - truth) ** 2) for _, model in fits(design, 5)]
        rows.append({"n": n, "median": np.median(errors), "worst": max(errors), "published": published})
    show("Squared error of the mean given price, time and type, 5 data sets", rows)


def two_treatments(fits: Fits) -> None:
    """Beside a Wald estimate of the second coefficient that is told the first."""
    rows = []
    for n in (1000, 10_000):
        errors = []
        for sample in samples(scenario("two_treatments", n=n), 20):
            y, (first, second), z = sample.y.squeeze(), sample.x.to_numpy().T, sample.z.squeeze()
            means = DIV(linear=True).fit_sample(sample).mean([[0, 2], [1, 2], [0, 2.1]])
            slopes = (means[1:] - means[0]) / [1, 0.1]
            errors.append(
                [np.hypot(*(slopes - [1, 2])), np.cov(y - first, z)[0, 1] / np.cov(second, z)[0, 1] - 2]
            )
        rows.append({"n": n, **dict(zip(("div", "told Wald"), map(rms, np.transpose(errors)), strict=True))})
    show("RMSE of the two coefficients, 20 data sets", rows)


PARTS = {
    part.__name__: part
    for part in (
        slopes,
        conditional,
        tabcf,
        quantile_effects,
        shares,
        two_by_two,
        unseen,
        demand,
        two_treatments,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()

    def fits(design: Scenario, count: int) -> Iterator[tuple[Sample, DIV]]:
        return ((sample, DIV().fit_sample(sample)) for sample in samples(design, count, options.first_seed))

    for name in options.part or PARTS:
        PARTS[name](fits)


if __name__ == "__main__":
    main()
