import json

import numpy as np
import pandas as pd
import pytest
from ivmodels.tests import anderson_rubin_test
from linearmodels.iv import IV2SLS, IVGMM
from scipy import stats

from divcore import DIV
from divcore.data.sample import make_sample
from divcore.diagnostics import linear_iv, wald
from divcore.diagnostics.checks import diagnose
from divcore.diagnostics.held_out import held_out_fit
from divcore.diagnostics.support import REACH_SHARE, treatment_support
from divcore.scenarios.irrelevant_instrument import IrrelevantInstrument
from divcore.scenarios.mean_design import MeanDesign
from divcore.scenarios.small_sample import SmallSample
from divcore.scenarios.two_by_two import TwoByTwo
from divcore.scenarios.two_treatments import TwoTreatments
from divcore.scenarios.weak_instrument import WeakInstrument
from divcore.scenarios.zeros import Zeros

ROWS = 400
OPTIONS = [{}, {"weights": 1 + np.arange(ROWS) % 5}, {"clusters": np.arange(ROWS) % 40}]


def rng():
    return np.random.default_rng(0)


def columns(instruments, direct_effect=0.0):
    random = rng()
    z, w = random.normal(size=(ROWS, instruments)), random.normal(size=(ROWS, 2))
    hidden, noise = random.normal(size=(2, ROWS))
    x = 0.5 * z.sum(axis=1) + w[:, 0] + hidden
    return 2 * x + direct_effect * z[:, 0] + hidden + noise * (1 + np.abs(z[:, 0])), x, z, w


def robust_f(target, z, w, weights=None, clusters=None):
    errors = {"cov_type": "robust"} if clusters is None else {"cov_type": "clustered", "clusters": clusters}
    regressors = np.column_stack([z, w, np.ones(ROWS)])
    fit = IV2SLS(target, regressors, None, None, weights=weights).fit(debiased=True, **errors)
    return fit.wald_test(np.eye(z.shape[1], regressors.shape[1])).stat / z.shape[1]


def row(sample, check):
    return diagnose(sample)["diagnostics"].set_index("check").loc[[check]].iloc[0]


@pytest.mark.parametrize("options", OPTIONS)
def test_first_stage_f_is_that_of_linearmodels(options):
    y, x, z, w = columns(3)
    found = row(make_sample(y, x, z, w, **options), "first-stage F")
    assert found.statistic == pytest.approx(robust_f(x, z, w, **options))


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("instruments", [1, 3])
def test_the_robust_set_ends_where_the_robust_test_rejects(options, instruments, monkeypatch):
    y, x, z, w = columns(instruments)
    data = linear_iv.Partialled.of(make_sample(y, x, z, w, **options))
    (ends,) = linear_iv.anderson_rubin(data, 0, 0)
    tests = [data.instruments.p_value(data.y[:, 0] - end * data.x[:, 0]) for end in ends]
    assert tests == pytest.approx([0.05] * 2)

    monkeypatch.setattr(wald, "AMPLE_UNITS", 0)
    data = linear_iv.Partialled.of(make_sample(y, x, z, w, **options))
    (usual,) = linear_iv.anderson_rubin(data, 0, 0)
    critical = stats.f.ppf(0.95, instruments, data.instruments.freedom)
    assert [robust_f(y - end * x, z, w, **options) for end in usual] == pytest.approx([critical] * 2)
    assert ends[0] <= usual[0] < usual[1] <= ends[1]


def test_the_set_beside_another_treatment_is_that_of_ivmodels_under_equal_variances():
    z, (hidden, noise, *own) = (
        rng().normal(size=(20_000, 3)),
        np.random.default_rng(1).normal(size=(4, 20_000)),
    )
    x = z @ [[0.3, 0.5], [0.1, -1], [0.2, 0.2]] + np.transpose(own) + hidden[:, None]
    y = x @ [2, -1] + hidden + noise
    (ends,) = linear_iv.anderson_rubin(linear_iv.Partialled.of(make_sample(y, x, z)), 0, 0)
    tests = [anderson_rubin_test(z, x[:, :1], y, np.array([end]), W=x[:, 1:]) for end in ends]
    assert [p_value for _, p_value in tests] == pytest.approx([0.05, 0.05], abs=0.01)


@pytest.mark.parametrize("options", OPTIONS)
def test_hansen_j_is_that_of_the_full_model_and_finds_an_invalid_instrument(options):
    y, x, z, w = columns(3)
    clusters = {"weight_type": "clustered", "clusters": options["clusters"]} if "clusters" in options else {}
    full = IVGMM(
        y, np.column_stack([w, np.ones(ROWS)]), x, z, weights=options.get("weights"), **clusters
    ).fit()
    valid = row(make_sample(y, x, z, w, **options), "over-identification")
    assert (valid.statistic, valid.status) == (pytest.approx(full.j_stat.stat), "ok")
    assert (
        row(make_sample(*columns(3, direct_effect=2), **options), "over-identification").status == "warning"
    )


def test_a_text_instrument_with_four_levels_has_three_degrees_of_freedom():
    y, x, z, w = columns(1)
    levels = pd.qcut(z[:, 0], 4, labels=list("abcd")).astype(str)
    found = row(make_sample(y, x, levels, w), "first-stage F")
    assert found.statistic == pytest.approx(robust_f(x, pd.get_dummies(levels).to_numpy(float)[:, 1:], w))
    assert np.log(found.p_value) == pytest.approx(stats.f.logsf(found.statistic, 3, ROWS - 6))


def test_support_follows_the_closed_form_reach():
    support = treatment_support(MeanDesign(n=100_000, instrument="binary").simulate(rng()), "X")
    x = np.linspace(-4, 5, 2001)
    reach = stats.norm.cdf(x, 0, np.sqrt(2)) - stats.norm.cdf(x, 1, np.sqrt(2))
    reached = x[reach >= REACH_SHARE * reach.max()]
    assert support.reach == pytest.approx(reach.max(), abs=0.01)
    assert (support.lower, support.upper) == pytest.approx((reached[0], reached[-1]), abs=0.4)


def test_the_reach_of_a_binary_treatment_is_the_share_of_compliers():
    support = treatment_support(Zeros(n=50_000).simulate(rng()), "X")
    assert support.reach == pytest.approx(2 * stats.norm.cdf(1.5 / np.sqrt(2)) - 1, abs=0.01)
    assert (support.lower, support.upper) == (0, 1)


@pytest.mark.parametrize(
    ("scenario", "check", "status", "words"),
    [
        (IrrelevantInstrument(), "instrument relevance", "warning", "not identified"),
        (IrrelevantInstrument(), "weak-instrument set", "warning", "unbounded"),
        (WeakInstrument(alpha=0), "instrument relevance", "ok", "spread"),
        (WeakInstrument(alpha=0), "first-stage F", "warning", "below"),
        (TwoTreatments(n=1_000), "instrument count", "warning", "2SLS is not identified"),
        (TwoByTwo(n=1_000), "weak-instrument set", "info", "stays valid"),
    ],
)
def test_sentences(scenario, check, status, words):
    found = row(scenario.simulate(rng()), check)
    assert found.status == status
    assert words in json.loads(found.to_json())["meaning"]


def test_more_instruments_than_clusters_is_said_and_not_computed():
    table = diagnose(make_sample(*columns(6), clusters=np.arange(ROWS) % 4))["diagnostics"].set_index("check")
    assert table.statistic[["first-stage F", "over-identification"]].isna().all()
    assert table.status["cluster count"] == "warning"


class KnownGenerator:
    """The true law of the small-sample design, in which X and Y are uncorrelated given Z."""

    identified = True

    def fit_sample(self, sample):
        self.seen = set(sample.z["Z"])
        return self

    def simulate(self, z, w, draws):
        assert self.seen.isdisjoint(z["Z"])
        hidden, for_x, for_y = np.random.default_rng(1).normal(size=(3, len(z), draws, 1))
        z = z.to_numpy()[:, None]
        x = z + hidden + for_x
        return x, x - 2 * hidden + for_y


def test_held_out_fit_passes_the_true_law():
    table = held_out_fit(KnownGenerator(), SmallSample(n=5_000).simulate(rng()))
    assert dict(zip(table.subject, table.status, strict=True)) == {"X": "ok", "Y": "ok", "X with Y": "ok"}


def test_held_out_fit_finds_a_missed_dependence():
    sample = SmallSample(n=10_000).simulate(rng())
    x, z = sample.x["X"], sample.z["Z"]
    tied = make_sample((z + np.sqrt(1.5) * (x - z)).rename("Y"), x, z)
    assert list(held_out_fit(KnownGenerator(), tied).status) == ["ok", "ok", "warning"]


@pytest.mark.parametrize(("needed", "used"), [(0, 20_000), (25_000, 28_000)])
def test_held_out_fit_takes_more_rows_only_for_a_weak_instrument(needed, used):
    class Hungry(KnownGenerator):
        identified = property(lambda self: len(self.seen) > needed)

    table = held_out_fit(method := Hungry(), SmallSample(n=30_000).simulate(rng()))
    assert (len(method.seen), set(table.status)) == (used, {"ok"})


def test_held_out_fit_is_skipped_when_the_only_event_is_held_out():
    _, x, z, _ = columns(1)
    held = np.random.default_rng(0).choice(ROWS, ROWS // 5, replace=False)[0]
    table = held_out_fit(DIV(), make_sample(1.0 * (np.arange(ROWS) == held), x, z))
    assert "No check was made" in table.meaning.item()


def test_a_level_with_one_row_survives_holding_out():
    y, x, z, _ = columns(1)
    group = [f"alone {row}" if row < 20 else "abc"[row % 3] for row in range(ROWS)]
    table = held_out_fit(DIV(), make_sample(y, x, z, group))
    assert list(table.subject) == ["x", "y", "x with y"]
    assert table.statistic.between(0, 0.25).all()


def test_a_yes_or_no_treatment_gets_the_support_of_its_numeric_coding():
    sample = Zeros(n=ROWS).simulate(rng())
    worded = make_sample(sample.y, sample.x["X"].map({0: "no", 1: "yes"}), sample.z)
    shares = sample.x["X"].groupby(sample.z["Z"]).mean()
    assert row(worded, "support").meaning == row(sample, "support").meaning
    assert row(worded, "support").statistic == pytest.approx(shares[1] - shares[0])
