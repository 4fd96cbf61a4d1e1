"""Statistics, ratios, bands and tests, against closed forms and simulated replicates."""

import numpy as np
import pytest
from scipy import stats

from divcore.data.margins import Margins
from divcore.errors import InputError
from divcore.methods.ols import OLS
from divcore.queries import bands, statistics
from divcore.queries.functionals import even_levels

POSITIVE = Margins({}, {}, {}, {}, {}, [], ranges={"y": [0.0, None, 0, 0]})


def test_statistics_of_a_lognormal_law():
    law = stats.lognorm(0.5)
    draws = law.ppf(even_levels(100_000, 0))[None, :, None]
    truths = {"variance": law.var(), "sd": law.std(), "iqr": np.ptp(law.ppf([0.25, 0.75]))}
    for name, truth in (truths | {"gini": 2 * stats.norm.cdf(0.5 / 2**0.5) - 1, np.median: 1}).items():
        assert statistics.reducer(name, POSITIVE)(draws).item() == pytest.approx(truth, rel=1e-3)


def test_differences_and_ratios_have_intervals(roy):
    model = roy()
    assert model.effect("variance", 1, 0) == pytest.approx(3, abs=0.03)
    assert model.effect("sd", 1, 0, ratio=True) == pytest.approx((5.25 / 2.25) ** 0.5, abs=0.01)
    assert model.effect(np.std, [1], 0) == pytest.approx(model.effect("sd", [1], 0))
    assert model.interval("effect", "mean", 1, 0) == model.interval("ate", 1, 0)
    lower, upper = model.interval("effect", "sd", 1, 0, ratio=True)
    assert lower < upper
    assert np.sqrt(lower * upper) == pytest.approx(model.effect("sd", 1, 0, ratio=True))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.statistic("gini", 1), "never negative"),
        (lambda m: m.statistic("mode", 1), "Unknown statistic"),
        (lambda m: m.statistic(lambda y: np.log(y).mean(), 1), "one finite number"),
        (lambda m: m.statistic(np.sort, 1), "one finite number"),
        (lambda m: m.effect(lambda y: (y > 99).mean(), 1, 0, ratio=True), "is zero"),
        (lambda m: m.interval("effect", lambda y: y.mean() - 1.5, 0, 1, ratio=True), "cannot tell from zero"),
        (lambda m: m.test("equal", 1, 0), "Unknown test"),
        (lambda m: m.test("no_effect", 1, 1), "x1 equals x0"),
        (lambda m: m.test("no_effect", [1, 0], 0), "one x1"),
    ],
)
def test_bad_questions_name_their_cause(roy, ask, message):
    with pytest.raises(InputError, match=message):
        ask(roy())


def test_a_linear_risk_ratio_has_the_textbook_error():
    rng = np.random.default_rng(0)
    x = np.arange(4000) % 2
    y = rng.random(4000) < 0.2 + 0.2 * x
    model, (a, b) = OLS().fit(y, x, rng.normal(size=4000)), (y[x == arm].mean() for arm in (1, 0))
    margin = 1.96 * np.sqrt((1 - a) / a / 2000 + (1 - b) / b / 2000)
    expected = a / b * np.exp([-margin, margin])
    np.testing.assert_allclose(model.interval("effect", "mean", 1, 0, ratio=True), expected, rtol=1e-3)


def test_a_band_is_pointwise_for_one_direction_and_sidaks_for_independent_ones():
    noise = np.random.default_rng(0).normal(size=(400, 10))
    assert bands.band_confidence(noise[:, :1] * np.arange(10), 0.95, 399) == pytest.approx(0.95, abs=1e-4)
    assert bands.band_confidence(noise, 0.95, 399) == pytest.approx(0.95**0.1, abs=0.001)


@pytest.mark.parametrize("count", [5, 20])
def test_a_band_from_few_replicates_holds_its_level(count):
    """A Brownian bridge at 19 levels, as the errors of quantiles are."""
    rng, covered = np.random.default_rng(0), []

    def bridges(*shape):
        walks = rng.normal(size=(*shape, 20)).cumsum(-1)
        return (walks - walks[..., -1:] * np.arange(1, 21) / 20)[..., :-1]

    for _ in range(10):
        confidence = bands.band_confidence(bridges(count), 0.95, count - 1)
        t = np.abs(bridges(1000)) / bridges(1000, count).std(axis=1, ddof=1)
        covered.append(t.max(axis=1) < stats.t.ppf(0.5 + confidence / 2, count - 1))
    assert 0.935 < np.mean(covered) < 0.98


def test_a_band_holds_the_pointwise_intervals(roy):
    asked = "qte", 1, 0, [0.1, 0.5, 0.9]
    point, band = roy().interval(*asked), roy().interval(*asked, simultaneous=True)
    assert (band[0] < point[0]).all() and (band[1] > point[1]).all()


@pytest.mark.parametrize(
    ("slope", "widening", "rejected"),
    [
        (0, 0, []),
        (1, 0, ["no_effect"]),
        (-1, 0, ["no_effect", "dominance"]),
        (0, 1, ["no_effect", "constant_effect", "dominance"]),
        (3, 1, ["no_effect", "constant_effect"]),
    ],
)
def test_each_test_rejects_what_it_should(roy, slope, widening, rejected):
    model = roy()._with(slope=slope, gain=0, widening=widening).remembering()
    names = "no_effect", "constant_effect", "dominance"
    assert [name for name in names if model.test(name, 1, 0).p_value < 0.05] == rejected
