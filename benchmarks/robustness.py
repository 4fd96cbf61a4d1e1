"""The figures of docs/robustness.md.

python -m benchmarks.robustness bounds|checks|influence|direct_2sls|direct_div [COUNT] [FIRST SEED]
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.harness import FIRST_SEED, show
from benchmarks.random_functions import FAMILIES
from benchmarks.worlds import OUTCOMES, ClassicalWorld, MonotoneWorld, Traits
from divcore import DIV, rests_on
from divcore.data.sample import make_sample
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.robustness import names, refutation
from divcore.robustness.design import Design
from divcore.robustness.examination import examine, refit
from divcore.study.questions import Questions


class DefiantWorld(MonotoneWorld):
    """The instrument moves a third of the units the other way."""

    def treatment(self, z, w, v, a):
        return super().treatment(np.where(0.6 * v + 0.8 * a > 0.45, -z, z), w, v, a)


class StrongWorld(MonotoneWorld):
    """The instrument reaches nearly everyone, so that the bounds are close and sampling error decides."""

    def treatment(self, z, w, v, a):
        return super().treatment(z, w, (0.3 if self.traits.treatment == "continuous" else 0.7) * v, a)


def _world(seed):
    """A world, and the rungs whose assumptions it meets."""
    rng, traits = np.random.default_rng(seed), replace(Traits.drawn(seed), copies=1)
    family = str(rng.choice(list(FAMILIES)))
    match seed % 5:
        case 0:
            return ClassicalWorld(seed, family, "binary treatment"), [names.VALID]
        case 1:
            traits = replace(traits, treatment="binary", outcome=str(rng.choice(["binary", *OUTCOMES])))
            return DefiantWorld(seed, family, traits), [names.VALID]
    kind = StrongWorld if seed % 5 == 2 else MonotoneWorld
    return kind(seed, family, traits), [names.VALID, names.MONOTONE, names.ONE_RANK]


def bounds(seeds):
    rows, refuted = [], 0
    for seed in seeds:
        world, rungs = _world(seed)
        tables = examine(world.sample(), Questions())
        checks = tables["diagnostics"].query("status == 'warning'")["check"]
        refuted += (checks == names.INEQUALITY).any()
        if "bounds" not in tables:
            continue
        found = tables["bounds"][tables["bounds"]["assumptions"].isin(rungs)]
        start, end = world.intervene(found[["x0", "x1"]].iloc[0].to_numpy(dtype=float))
        for row in found.itertuples():
            truth = end.mean() - start.mean()
            if row.estimand == "qte":
                truth = np.subtract(*np.quantile([end, start], row.level, axis=1, method="inverted_cdf"))
            if np.isfinite([row.lower, row.upper]).any():
                covered = row.lower - 1e-9 <= truth <= row.upper + 1e-9
                rows.append((type(world).__name__, row.assumptions, seed, covered))
    table = pd.DataFrame(rows, columns=["world", "rung", "seed", "covered"])
    summary = table.groupby(["world", "rung"], as_index=False).agg(
        worlds=("seed", "nunique"), intervals=("covered", "size"), coverage=("covered", "mean")
    )
    show("Coverage of intervals with a finite end", summary.to_dict("records"))
    print(f"The inequality wrongly failed in {refuted} of {len(seeds)} worlds.")


def trial(rng, design, flaw=None, rows=2000):
    """A sample and its placebo. Without a `flaw` the instrument is valid, and few units comply."""
    clusters = np.arange(rows) // 50 if design == "40 clusters" else None
    own, v, e, noise, *w = rng.standard_normal((7, rows))
    if clusters is not None:
        own, v, e, noise, *w = (
            0.8 * np.array([own, v, e, noise, *w]) + 0.6 * rng.normal(size=(7, 40))[:, clusters]
        )
        own = rng.standard_normal(40)[clusters]
    groups = rng.integers(0, rows // 10, rows)
    shared = rng.standard_normal(rows // 10)[groups] * (design == "fixed effects")
    confounder = (w[0] + 0.5 * w[1] ** 2 - 0.5) * (design == "valid given covariates") + shared
    own = own + 0.5 * confounder + (flaw == "balance") * 0.5 * w[2]
    z = own if design == "continuous instrument" else 1.0 * (own > 0)
    # The instrument moves no one with v below zero, so that many inequalities bind.
    x = 1.0 * (v + 0.5 * confounder + 0.5 * z * (v > -0.5) > 0.5)
    y = x + v + e + confounder + (flaw == "direct") * 1.5 * z
    placebo = v + noise + confounder + (flaw == "placebo") * 0.8 * z
    more = {"clusters": clusters, "weights": rng.lognormal(0, 0.7, rows) if design == "weights" else None}
    more |= {"fixed_effects": groups} if design == "fixed effects" else {}
    return [make_sample(outcome, x, z, np.transpose(w), **more) for outcome in (y, placebo)]


DESIGNS = (
    "plain",
    "weights",
    "40 clusters",
    "continuous instrument",
    "fixed effects",
    "valid given covariates",
)


def checks(seeds):
    tests = {
        "direct": lambda sample, _: refutation.kitagawa(Design(sample), sample.y.columns[0]),
        "balance": lambda sample, _: refutation.balance(Design(sample)),
        "placebo": lambda _, placebo: refutation.placebo(placebo, 1),
    }
    rows = []
    for number, design in enumerate(DESIGNS):
        valid = [trial(np.random.default_rng([seed, number]), design) for seed in seeds]
        for flaw, test in tests.items():
            flawed = [
                trial(np.random.default_rng([s, number]), design, flaw) for s in seeds[: len(seeds) // 4]
            ]
            alarms, power = (
                np.mean([test(*t).status == "warning" for t in side]) for side in (valid, flawed)
            )
            rows.append({"design": design, "check": test(*valid[0]).check, "alarms": alarms, "power": power})
    show("Rejections at 5%", sorted(rows, key=lambda row: row["check"]))


def influence(seeds):
    rows = []
    for seed in seeds:
        tables = examine(_world(seed)[0].sample(), Questions(levels=[0.5]))
        if names.OMISSION in tables:
            row = tables[names.OMISSION].iloc[0]
            rows.append((row.check, abs(row.approximation - row.estimate) / abs(row.estimate - row.before)))
    errors = pd.DataFrame(rows, columns=["check", "error"]).groupby("check")["error"]
    show("Error as a share of the move", errors.describe([0.5, 0.9]).reset_index().to_dict("records"))


def _planted(seed):
    """The effect is 1 for each unit of x. The direct effect is half the instrument's effect through x."""
    rng, treatment = np.random.default_rng(seed), ("continuous", "binary")[seed % 2]
    z, v, e = rng.standard_normal((3, 1500))
    z = np.sign(z) if seed % 4 > 1 else z
    x = 1.0 * (z + v > 0) if treatment == "binary" else z + v
    planted = rng.choice([-0.5, 0.5]) * np.cov(x, z)[0, 1] / z.var()
    return treatment, planted, (x + 0.7 * v + 0.7 * e + planted * z, x, z)


def direct_2sls(seeds):
    covered = []
    for seed in seeds:
        _, planted, columns = _planted(seed)
        table = rests_on(TwoStageLeastSquares().fit(*columns), *columns, direct_effects=planted)[
            "sensitivity"
        ]
        row = table[table["value"] == planted].iloc[0]
        covered.append(row.lower <= row.x1 - row.x0 <= row.upper)
    print(f"2SLS covers the effect in {np.mean(covered):.1%} of {len(seeds)} samples.")


def direct_div(seeds):
    rows = []
    for seed in seeds:
        treatment, planted, columns = _planted(seed)
        model = DIV(seed=seed, replicates=20).fit(*columns)
        table = rests_on(model, *columns, direct_effects=planted, refits=False)["sensitivity"]
        again = refit(DIV(seed=seed, replicates=20), make_sample(*columns), Questions(), planted)[
            names.REFITS
        ]
        for row in pd.concat(
            [table[(table["value"] == planted) & (table["method"] == "div")], again]
        ).itertuples():
            truth = row.x1 - row.x0
            covered, error = row.lower <= truth <= row.upper, abs(row.estimate / truth - 1)
            rows.append((row.computed, treatment, row.estimand, covered, error))
    table = pd.DataFrame(rows, columns=["computed", "treatment", "estimand", "covered", "error"])
    summary = table.groupby(["computed", "treatment", "estimand"], as_index=False).agg(
        intervals=("covered", "size"), coverage=("covered", "mean"), relative_error=("error", "mean")
    )
    show("DIV at the planted direct effect", summary.to_dict("records"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    part, count, first = [*sys.argv[1:], *["bounds", 400, FIRST_SEED][len(sys.argv) - 1 :]]
    globals()[part](range(int(first), int(first) + int(count)))
