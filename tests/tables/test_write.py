"""Pooling and writing, on estimates whose numbers are set by the test."""

import copy

import numpy as np
import pandas as pd
import pytest
from linearmodels.iv import IV2SLS
from scipy import stats

from divcore.estimate.answers import estimate_fit
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.report.terminal import summary_text
from divcore.scenarios.small_sample import SmallSample
from divcore.study.questions import Questions
from divcore.tables.files import TIMED_TABLES
from divcore.tables.inputs import DatasetNotes, LabelledEstimate, Skipped
from divcore.tables.write import write_tables

DESIGN = SmallSample(n=200)
SAMPLES = [DESIGN.simulate(np.random.default_rng(seed)) for seed in (0, 1)]
FITS = [TwoStageLeastSquares().fit_sample(sample) for sample in SAMPLES]


@pytest.fixture(scope="module")
def unit_effect():
    return estimate_fit(FITS[0], SAMPLES[0], Questions(contrasts=[{"x0": 0, "x1": 1}]))


def labelled(estimate, seed=0, method="2sls", dataset="survey", seconds=1.0, status=None, mse=None, **effect):
    estimate = copy.deepcopy(estimate)
    estimate.method, estimate.status = method, status or estimate.status
    estimate.tables["effects"] = estimate.tables["effects"].assign(**effect)
    if mse:
        estimate.add_scores({"mean_mse": mse}, "Y")
    return LabelledEstimate(dataset, method, seed, f"{method}{seed}", "data", seconds, estimate)


def write(folder, estimates, skipped=(), **notes):
    names = dict.fromkeys(fit.dataset for fit in estimates)
    return write_tables(
        folder, estimates, [DatasetNotes(n, n, "", "a.csv", False, notes) for n in names], skipped
    )


def test_the_fixed_columns_and_the_interval_of_linearmodels(tmp_path, unit_effect):
    write(tmp_path, [labelled(unit_effect)])
    for name, columns in {
        "curves": "dataset,method,seed,outcome,x,statistic,level,value",
        "effects": "dataset,method,outcome,estimand,level,x0,x1,estimate,lower,upper",
        "scores": "dataset,method,seed,metric,value",
    }.items():
        assert (tmp_path / f"tables/{name}.csv").read_text().startswith(columns)
    sample = SAMPLES[0]
    expected = IV2SLS(sample.y, np.ones(200), sample.x, sample.z).fit().conf_int().loc["X"]
    effect = pd.read_csv(tmp_path / "tables/effects.csv").iloc[0]
    assert [effect.lower, effect.upper] == pytest.approx(list(expected), abs=0.005)
    assert "Moving X from 0 to 1 changes the mean of Y by +" in summary_text(tmp_path)
    assert f"Mean & {effect.estimate:.3g}" in (tmp_path / "tables/effects.tex").read_text()


def test_pooled_variance_is_within_plus_between(tmp_path, unit_effect):
    seeds = [
        labelled(unit_effect, 0, value=1.0, std_error=3.0),
        labelled(unit_effect, 1, value=3.0, std_error=5.0),
    ]
    effect = write(tmp_path, seeds)["effects"].iloc[0]
    assert (effect.estimate, effect.std_error**2) == pytest.approx((2, (9 + 25) / 2 + 2))
    assert effect.upper == pytest.approx(2 + 1.959964 * np.sqrt(19))
    assert effect.fit_keys == "2sls0 2sls1"
    assert "includes zero" in summary_text(tmp_path)


def test_few_replicates_widen_the_interval(tmp_path, unit_effect):
    seeds = [labelled(unit_effect, seed, value=1.0, std_error=3.0) for seed in (0, 1)]
    for fit in seeds:
        fit.estimate.freedom = 2
    effect = write(tmp_path, seeds)["effects"].iloc[0]
    assert (effect.lower, effect.upper) == pytest.approx(stats.t.interval(0.95, 4, 1, 3))


def test_the_spread_over_seeds_is_never_passed_off_as_an_interval(tmp_path, unit_effect):
    seeds = [labelled(unit_effect, seed, value=seed + 1.0, std_error=np.nan) for seed in (0, 1)]
    effect = write(tmp_path, seeds)["effects"].iloc[0]
    assert np.isnan([effect.lower, effect.upper]).all()
    assert effect.seed_sd == pytest.approx(np.sqrt(0.5))


def test_one_unidentified_seed_leaves_no_pooled_number(tmp_path, unit_effect):
    refused = labelled(unit_effect, 1, status="not identified", value=np.nan)
    effect = write(tmp_path, [labelled(unit_effect), refused])["effects"].iloc[0]
    assert effect.status == "not identified"
    assert np.isnan([effect.estimate, effect.lower, effect.upper]).all()
    assert "The effect of X on Y is not identified" in summary_text(tmp_path)
    assert "Mean & not identified" in (tmp_path / "tables/effects.tex").read_text()


def test_curves_on_different_grids_pool_to_the_mean_line(tmp_path):
    seeds = [labelled(estimate_fit(FITS[s], SAMPLES[s], Questions(), DESIGN), s) for s in (0, 1)]
    curve = write(tmp_path, seeds)["pooled_curves"]
    assert curve["x"].max() == min(sample.x["X"].max() for sample in SAMPLES)
    x = curve["x"].to_numpy()
    assert curve["estimate"].to_numpy() == pytest.approx((FITS[0].mean(x) + FITS[1].mean(x)) / 2)
    assert curve["truth"].to_numpy() == pytest.approx(x)


def test_league_is_a_geometric_mean_of_ratios_to_the_best(tmp_path, unit_effect):
    errors = {("a", "div"): 1, ("a", "2sls"): 8, ("b", "div"): 2, ("b", "2sls"): 1}
    fits = [labelled(unit_effect, 0, m, d, seconds=e, mse=e) for (d, m), e in errors.items()]
    # Where no instrumental method answers, OLS must not win by default.
    fits += [labelled(unit_effect, 0, "ols", "c", status="association", mse=5)]
    league = write(tmp_path, fits)["league"].set_index("method")
    assert league["relative_error"].to_dict() == pytest.approx({"div": np.sqrt(2), "2sls": np.sqrt(8)})
    assert league["fit_seconds"].to_dict() == {"div": 1.5, "2sls": 4.5}
    assert list(league["best_on"]) == [1, 1]


def test_a_contrast_beyond_the_support_is_flagged(tmp_path, unit_effect):
    write(
        tmp_path,
        [labelled(unit_effect)],
        support=pd.DataFrame([{"treatment": "X", "lower": -2, "upper": 0.5}]),
    )
    assert "from -2 to 0.5, so an answer at 1 is an extrapolation" in summary_text(tmp_path)


def test_bytes_depend_on_neither_order_nor_timings(tmp_path, unit_effect):
    def files(name, order, seconds):
        fits = [
            labelled(unit_effect, s, m, seconds=seconds, mse=s + 1, value=s / 7)
            for m in ("div", "2sls")
            for s in range(3)
        ]
        skipped = [Skipped("survey", "ivqr", "why"), Skipped("survey", "dive", "why")]
        write(tmp_path / name, fits[::order], skipped[::order])
        return {
            f.name: f.read_bytes()
            for f in (tmp_path / name / "tables").iterdir()
            if f.stem not in TIMED_TABLES
        }

    assert files("first", 1, 1.0) == files("second", -1, 2.0)
