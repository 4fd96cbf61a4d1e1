"""Answers and scores of a method whose law is known, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from divcore.data.sample import make_sample
from divcore.errors import InputError
from divcore.estimate.answers import estimate_fit
from divcore.estimate.checks import check_questions
from divcore.estimate.record import Estimate
from divcore.methods.base import Method
from divcore.methods.control_linear import ControlLinear
from divcore.methods.ols import OLS
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.scenarios.irrelevant_instrument import IrrelevantInstrument
from divcore.scenarios.small_sample import SmallSample
from divcore.scenarios.two_by_two import TwoByTwo
from divcore.scenarios.varying_effect import VaryingEffect
from divcore.scenarios.weak_instrument import WeakInstrument
from divcore.study.questions import Questions

SPREAD = np.sqrt(5)  # in the small-sample design, Y under do(x) is normal with mean x and this deviation


class Normal(Method):
    """Ignores the data, and answers with a normal law around `slope * x + shift`."""

    name, distributional = "normal", True
    slope, shift, spread = 1.0, 0.0, SPREAD

    def _fit(self, sample):
        self.history = list(np.arange(1000.0))

    def _draws(self, x, w, draws):
        noise = stats.norm.ppf((np.arange(draws) + 0.5) / draws)
        return (self.slope * x.to_numpy() + self.shift + self.spread * noise)[..., None]


def simulated(scenario, seed=0):
    return scenario.simulate(np.random.default_rng(seed))


def scores_of(estimate):
    return estimate.tables["scores"].set_index("metric")["value"]


def normal_estimate(questions=None, seed=0, **law):
    design = SmallSample(n=200)
    method = Normal().fit_sample(sample := simulated(design, seed))
    vars(method).update(law)
    return estimate_fit(method, sample, questions or Questions(), design), sample


@pytest.fixture(scope="module")
def survey():
    """A three-level treatment with effects 1 and 3, whose instrument is itself categorical."""
    rng = np.random.default_rng(0)
    z, h, e = rng.integers(0, 3, 3000), rng.normal(size=3000), rng.normal(size=3000)
    dose = np.where(rng.random(3000) < 0.7, z, np.digitize(h, [-0.5, 0.5]))
    w = pd.DataFrame({"age": rng.uniform(20, 60, 3000), "sex": rng.choice(["f", "m"], 3000)})
    y = pd.Series(np.array([0, 1, 3])[dose] + 0.1 * w["age"] + 0.3 * h + 0.3 * e, name="y")
    x = pd.Series(pd.Categorical.from_codes(dose, ["none", "low", "high"]), name="dose")
    return make_sample(y, x, pd.Series(np.array(list("abc"))[z], name="offer"), w)


def test_a_shifted_law_scores_its_shift():
    scores = scores_of(normal_estimate(shift=0.5)[0])
    assert scores[["mean_mse", "mean_mse_central"]].to_numpy() == pytest.approx(0.25)
    assert scores[["wasserstein", "quantile_mae"]].to_numpy() == pytest.approx(0.5, abs=0.03)
    assert scores[["ate_mae", "qte_mae"]].to_numpy() == pytest.approx(0, abs=1e-9)


def test_a_wrong_slope_is_weighted_by_the_treatments_distribution():
    scores = scores_of(normal_estimate(slope=1.2)[0])
    x = stats.norm(scale=np.sqrt(3))
    central = x.expect(np.square, lb=x.ppf(0.05), ub=x.ppf(0.95), conditional=True)
    assert scores["mean_mse"] == pytest.approx(0.04 * 3, rel=0.04)
    assert scores["mean_mse_central"] == pytest.approx(0.04 * central, rel=0.04)
    assert scores["ate_mae"] == pytest.approx(0.2 * 2 * x.ppf(0.75), rel=0.04)


def test_a_wrong_spread_shows_in_the_distance_alone():
    scores = scores_of(normal_estimate(spread=SPREAD + 1)[0])
    assert scores["mean_mse"] == pytest.approx(0, abs=1e-12)
    assert scores["wasserstein"] == pytest.approx(np.sqrt(2 / np.pi), abs=0.03)


def test_curves_densities_probabilities_and_draws_match_the_normal_law():
    estimate, sample = normal_estimate(Questions(thresholds=[1.0], draws=50, levels=[0.9]))
    curves = estimate.tables["curves"]
    upper = curves[curves["level"] == 0.9]
    assert len(upper) >= 100
    assert (upper["x"].min(), upper["x"].max()) == (sample.x["X"].min(), sample.x["X"].max())
    for column, tolerance in (("value", 0.01), ("truth", 0.15)):
        assert upper[column].to_numpy() == pytest.approx(
            stats.norm.ppf(0.9, upper["x"], SPREAD), abs=tolerance
        )
    laws = estimate.tables["distributions"]
    assert laws["x"].nunique() == 3
    for prefix in ("", "true_"):
        law = stats.norm(laws["x"], SPREAD)
        assert laws[f"{prefix}cdf"].to_numpy() == pytest.approx(law.cdf(laws["y"]), abs=0.005)
        assert laws[f"{prefix}density"].to_numpy() == pytest.approx(law.pdf(laws["y"]), abs=0.005)
    below = estimate.tables["probabilities"]
    assert below["value"].to_numpy() == pytest.approx(stats.norm.cdf(1, below["x"], SPREAD), abs=0.001)
    draws = estimate.tables["draws"].groupby("x")["value"]
    assert list(draws.size()) == [50] * 3
    assert draws.mean().to_numpy() == pytest.approx(draws.mean().index)
    assert estimate.tables["training"].iloc[-1].tolist() == [1000, 997]


def test_every_seed_of_a_simulation_is_asked_about_the_same_contrast():
    first, second = (normal_estimate(seed=seed)[0].tables["effects"][["x0", "x1"]] for seed in (0, 1))
    assert first.equals(second)
    assert first["x1"].iloc[0] == pytest.approx(stats.norm.ppf(0.75) * np.sqrt(3), abs=0.05)


def test_several_treatments_and_outcomes_keep_their_labels():
    design = TwoByTwo(n=5000)
    sample = simulated(design)
    questions = Questions(
        contrasts=[{"x0": {"X2": 0}, "x1": {"X2": 2}}, {"x0": {"X1": 0, "X2": 0}, "x1": {"X1": 3, "X2": 1}}]
    )
    effects = estimate_fit(TwoStageLeastSquares().fit_sample(sample), sample, questions, design).tables[
        "effects"
    ]
    effects = effects.set_index(["outcome", "treatment"])
    assert effects["truth"].to_dict() == pytest.approx(
        {("Y1", "X2"): -2, ("Y1", "X1, X2"): 2, ("Y2", "X2"): 1, ("Y2", "X1, X2"): np.sin(3) + 0.5}, abs=0.01
    )
    assert effects.loc["Y1", "value"].to_numpy() == pytest.approx([-2, 2], abs=0.25)
    assert effects.loc[("Y1", "X1, X2"), ["x0", "x1", "held"]].tolist() == ["0, 0", "3, 1", ""]
    assert effects.loc[("Y1", "X2"), "held"].startswith("X1 = ")


def test_a_constant_effect_misses_a_varying_one_by_its_spread():
    design = VaryingEffect(n=5000)
    sample = simulated(design)
    estimate = estimate_fit(TwoStageLeastSquares().fit_sample(sample), sample, Questions(), design)
    effect = estimate.tables["effects"].iloc[0]
    assert scores_of(estimate)["conditional_ate_rmse"] == pytest.approx(
        0.5 * (effect.x1 - effect.x0), rel=0.15
    )


def test_categorical_treatment_and_groups(survey):
    groups = {"old": {"at": {"age": 60}}, "young women": {"among": {"sex": "f", "age": {"max": 30}}}}
    estimate = estimate_fit(TwoStageLeastSquares().fit_sample(survey), survey, Questions(groups=groups))
    effects = estimate.tables["effects"].query("group == 'all'")
    assert effects[["x0", "x1"]].to_numpy().tolist() == [["none", "low"], ["none", "high"]]
    assert effects["value"].to_numpy() == pytest.approx([1, 3], abs=0.1)
    untreated = estimate.tables["curves"].query("x == 'none'").set_index("group")["value"]
    assert untreated.to_dict() == pytest.approx({"all": 4, "old": 6, "young women": 2.5}, abs=0.1)


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ({"contrasts": [{"x0": "none", "x1": "huge"}]}, "contrasts.*'dose' has no level 'huge'"),
        ({"contrasts": [{"x0": "low", "x1": "low"}]}, "two different values"),
        ({"contrasts": [{"x0": {"age": 1}, "x1": {"age": 2}}]}, "'age' is not a treatment"),
        ({"thresholds": {"income": [0]}}, "'income' is not an outcome"),
        ({"groups": {"old": {"among": {"age": {"min": 99}}}}}, "groups.old: No training row"),
        ({"groups": {"old": {"at": {"years": 99}}}}, "'years' is not a covariate"),
        ({"groups": {"all": {"at": {"age": 30}}}}, "whole sample"),
        (
            {"draws": 100_000, "groups": {f"g{age}": {"at": {"age": age}} for age in range(9)}},
            "over the limit",
        ),
    ],
)
def test_unanswerable_questions_are_refused(survey, questions, message):
    with pytest.raises(InputError, match=message):
        check_questions(Questions(**questions), survey)


@pytest.mark.filterwarnings("ignore::divcore.errors.NotIdentifiedWarning")
@pytest.mark.parametrize(
    ("design", "method", "status", "scored"),
    [
        (IrrelevantInstrument(n=500), Normal, "not identified", False),
        (IrrelevantInstrument(n=500), OLS, "association", True),
        (WeakInstrument(n=2000, alpha=0), Normal, "identified", True),
        (WeakInstrument(n=2000, alpha=0), TwoStageLeastSquares, "weak instrument", False),
        (WeakInstrument(n=2000, alpha=0), ControlLinear, "not identified", True),
    ],
)
def test_an_unidentified_fit_shows_no_number(design, method, status, scored):
    sample = simulated(design)
    estimate = estimate_fit(method().fit_sample(sample), sample, Questions(grid=5), design)
    assert (estimate.status, "scores" in estimate.tables) == (status, scored)
    for name in ("curves", "effects"):
        assert (estimate.tables[name]["value"].isna() == (status == "not identified")).all()


def test_an_estimate_survives_its_file_and_a_newer_one_is_refused(tmp_path, survey):
    estimate = estimate_fit(OLS().fit_sample(survey), survey, Questions())
    estimate.save(path := tmp_path / "estimate.json")
    for name, table in Estimate.load(path).tables.items():
        pd.testing.assert_frame_equal(table, estimate.tables[name], check_exact=True)
    path.write_text(path.read_text().replace('"format_version":1', '"format_version":99'))
    with pytest.raises(InputError, match="newer divcore"):
        Estimate.load(path)
