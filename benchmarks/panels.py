"""DIV and the linear methods on short panels, many instruments and two-way clusters.

python -m benchmarks.panels [continuous binary thin many two_way ivqr] [--count N]
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import FIRST_SEED, show
from divcore import DIV
from divcore.methods.ivqr import IVQR
from divcore.methods.liml import LIML
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.methods.ujive import UJIVE

REPLICATES = 20
# The arguments of `fit`, and each row's outcome without treatment. The effect of a unit is always 1.
World = tuple[dict[str, Any], np.ndarray]


def panel(rng: np.random.Generator, binary: bool, units: int = 1500) -> World:
    """Four rows a unit. The laws of the units' level and of the instrument, and all loadings, are drawn."""
    unit = np.repeat(np.arange(units), 4)
    level = rng.gamma(rng.uniform(1, 4), size=units) if rng.random() < 0.5 else rng.lognormal(0, 0.6, units)
    level = ((level - level.mean()) / level.std())[unit]
    on_z, on_x, on_y = rng.uniform(0.5, 1.5, 3)
    own, hidden, first, second = rng.normal(size=(4, len(unit)))
    forms = own, rng.exponential(size=len(unit)) - 1, own * np.exp(0.7 * np.tanh(level))
    z = on_z * level + forms[rng.integers(3)]
    z = 1.0 * (z > 0) if (switch := rng.random() < 0.3) else z
    x = rng.uniform(0.8, 1.3) * (2 * z - 1 if switch else z) + on_x * level + 0.8 * hidden + 0.6 * first
    x = 1.0 * (x > 0) if binary else x
    untreated = 1.3 * on_y * level + rng.choice([-0.8, 0.8]) * hidden + 0.6 * second
    return {"y": x + untreated, "x": x, "z": z, "fixed_effects": unit, "clusters": unit}, untreated


def thin(rng: np.random.Generator) -> World:
    """The units as a plain categorical covariate."""
    columns, untreated = panel(rng, binary=True, units=480)
    del columns["clusters"]
    return columns | {
        "w": pd.Series(columns.pop("fixed_effects"), dtype="category"),
        "fixed_effects": None,
    }, untreated


def many(rng: np.random.Generator) -> World:
    """200 instruments on 5,000 rows, with a first-stage F near 2.5."""
    z, (hidden, noise) = rng.normal(size=(5000, 200)), rng.normal(size=(2, 5000))
    x = z @ rng.normal(0, (1.5 / 5000) ** 0.5, 200) + hidden
    untreated = 0.8 * hidden + 0.6 * noise
    return {"y": x + untreated, "x": x, "z": z}, untreated


def two_way(rng: np.random.Generator) -> World:
    """Instrument and noise each have a part from 40 firms and from 30 markets."""
    firm, market = np.indices((40, 30)).reshape(2, -1).repeat(2, axis=1)
    z, noise = (rng.normal(size=40)[firm] + rng.normal(size=30)[market] + rng.normal(size=2400) for _ in "zn")
    x = z + (hidden := rng.normal(size=2400))
    untreated = hidden + noise
    return {"y": x + untreated, "x": x, "z": z, "clusters": np.c_[firm, market]}, untreated


def plain(rng: np.random.Generator) -> World:
    z, hidden, noise, w = rng.normal(size=(4, 1500))
    x, untreated = z + hidden, hidden + noise + w
    return {"y": x + untreated, "x": x, "z": z, "w": w}, untreated


def div() -> DIV:
    return DIV(replicates=REPLICATES)


DESIGNS: dict[str, tuple[Any, list[Any]]] = {
    "continuous": (lambda rng: panel(rng, False), [div, TwoStageLeastSquares]),
    "binary": (lambda rng: panel(rng, True), [div, TwoStageLeastSquares]),
    "thin": (thin, [div, TwoStageLeastSquares]),
    "many": (many, [div, TwoStageLeastSquares, LIML, UJIVE]),
    "two_way": (two_way, [div, TwoStageLeastSquares]),
    "ivqr": (plain, [IVQR]),
}


def measure(model: Any, columns: dict[str, Any], untreated: np.ndarray) -> dict[str, Any]:
    model.fit(**columns)
    low, high = (0, 1) if len(np.unique(columns["x"])) == 2 else np.quantile(columns["x"], [0.25, 0.75])
    lower, upper = model.interval("ate", high, low)
    row = {"method": model.name, "bias": float(model.ate(high, low)) / (high - low) - 1}
    row |= {"covered": lower <= high - low <= upper, "half_width": (upper - lower) / (high - low) / 2}
    if model.distributional and model.identified:
        row["sd_error"] = max(
            model.sample([low, high], draws=40_000).std(axis=1) / untreated.std() - 1, key=abs
        )
        lower, upper = model.interval("qte", high, low, [0.1, 0.5, 0.9])
        row["qte_covered"] = np.mean((lower <= high - low) & (high - low <= upper))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.designs:
        world, methods = DESIGNS[name]
        seeds = range(options.first_seed, options.first_seed + options.count)
        worlds = (world(np.random.default_rng([seed, list(DESIGNS).index(name)])) for seed in seeds)
        rows = pd.DataFrame([measure(method(), *drawn) for drawn in worlds for method in methods])
        groups = rows.astype({"covered": float, "half_width": float}).groupby("method", sort=False)
        table = groups.mean().assign(bias_error=groups["bias"].sem(), spread=groups["bias"].std())
        if "sd_error" in rows:
            table["worst_sd_error"] = groups["sd_error"].agg(lambda errors: errors.abs().max())
        show(f"{name}: means over {options.count} data sets", table.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
