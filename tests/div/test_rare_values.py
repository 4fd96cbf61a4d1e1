"""Columns in which one value holds nearly all rows, or whose levels reach far out."""

import numpy as np
import pytest
from scipy import stats

from divcore import DIV

Z, H, EX, EY, SIZE = np.random.default_rng(0).standard_normal((5, 6000))
X = Z + H + EX
LATENT = 0.3 * X + 0.5 * H + EY


def among_the_top(share, latent=LATENT):
    return 1.0 * (latent > np.quantile(latent, 1 - share))


OUTCOMES = {
    "rare event": among_the_top(0.002),
    "rare counts": among_the_top(0.05) * np.ceil(np.exp(SIZE)),
    "rare spending": among_the_top(0.02) * np.exp(SIZE),
    "rare losses from a full score": 10 - among_the_top(0.05) * np.ceil(2 * np.abs(SIZE)),
    "rare changes both ways": (among_the_top(0.06) - among_the_top(0.01, -LATENT))
    * np.ceil(np.exp(SIZE / 2)),
    "counts with a long tail": among_the_top(0.3) * np.ceil(np.exp(1 + SIZE)),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_the_generator_gives_back_the_observed_mean(name):
    y = OUTCOMES[name]
    model = DIV(replicates=6).fit(y, X, Z)
    assert model.simulate(Z, draws=128)[1].mean() == pytest.approx(y.mean(), abs=0.7 * stats.sem(y))
    assert np.sign(model.ate(2, 0)) == np.sign(np.cov(y, LATENT)[0, 1])
    assert model.standard_error("ate", 2, 0) > 0


def test_risk_of_a_rare_event_is_the_probit():
    z, h, ex, ey = np.random.default_rng(0).standard_normal((4, 30_000))
    x = z + h + ex
    model = DIV().fit(1.0 * (0.4 * x + 0.6 * h + 0.8 * ey > 4), x, z)  # about 70 events
    assert model.mean([3, 4]) == pytest.approx(stats.norm.cdf([-2.8, -2.4]), rel=0.4)


def test_a_rare_treatment_is_generated_at_its_rate():
    x = among_the_top(0.003, 3 * Z + H + EX)
    model = DIV().fit(2 * x + 0.3 * (H + EY), x, Z)
    assert model.simulate(Z, draws=32)[0].mean() == pytest.approx(0.003, rel=0.2)
    assert model.ate(1, 0) == pytest.approx(2, abs=0.3)


def test_each_arm_keeps_its_mean_when_spending_has_zeros_and_a_long_tail():
    x = 1.0 * (2 * Z + H + EX > 0)
    y = among_the_top(0.4, 0.4 * x + 0.5 * H + EY) * np.exp(1.5 * SIZE + x)
    drawn_x, drawn_y = DIV().fit(y, x, Z).simulate(Z, draws=64)
    for arm in (0, 1):
        assert drawn_y[drawn_x == arm].mean() == pytest.approx(y[x == arm].mean(), abs=stats.sem(y[x == arm]))
