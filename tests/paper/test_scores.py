"""Scores on test files. The single-cell rows here are a simulated stand-in, except where a test says so."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from divcore.data.sample import make_sample
from divcore.errors import InputError
from divcore.methods.base import Method
from divcore.methods.ols import OLS
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.paper import single_cell
from divcore.paper.means import error_on_test_file
from divcore.queries.functionals import even_levels

GENES = ["a", "b"]


class SkewedSine(Method):
    distributional, uses_instrument = True, False

    def _fit(self, sample):
        pass

    def _draws(self, x, w, draws):
        return 3 * np.sin(1.5 * x.to_numpy())[:, None] + stats.expon.ppf(even_levels(draws, 0))[:, None]


def test_draws_are_trimmed_and_interpolation_adds_no_error(tmp_path):
    y, x, z = np.random.default_rng(0).normal(scale=2, size=(3, 5000))
    trimmed = stats.expon.expect(lb=stats.expon.ppf(0.05), ub=stats.expon.ppf(0.95), conditional=True)
    pd.DataFrame({"Xint": x, "ate_int": 3 * np.sin(1.5 * x) + trimmed}).to_csv(tmp_path / "test.csv")
    assert error_on_test_file(SkewedSine().fit(y, x, z), tmp_path / "test.csv") < 1e-5


@pytest.fixture(scope="module")
def cells():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"interventions": np.repeat(["non-targeting", "a", "b", "new", "newer"], 100)})
    for gene in GENES:
        rows[gene] = rng.normal(size=500) - 3 * (rows["interventions"] == gene)
    rows["y"] = rows["a"] + rows["b"] ** 2 + rng.normal(size=500)
    train, test = rows[:300], rows[300:]
    return make_sample(train["y"], train[GENES], train["interventions"]), train, test


def regression(train, test):
    return test[GENES].assign(one=1) @ np.linalg.lstsq(train[GENES].assign(one=1), train["y"])[0]


def test_each_environment_is_scored_on_its_own_rows(cells):
    sample, train, test = cells
    errors = single_cell.environment_errors(OLS().fit_sample(sample), sample, test).set_index("environment")
    newer = test[100:]
    assert errors.loc["newer", "error"] == pytest.approx(
        ((newer["y"] - regression(train, newer)) ** 2).mean()
    )
    assert errors.loc["newer", "training_mean"] == pytest.approx(
        ((newer["y"] - train["y"].mean()) ** 2).mean()
    )


def test_instability_leaves_out_each_knock_down(cells):
    sample, train, test = cells
    first, second = (regression(train[train["interventions"] != gene], test) for gene in GENES)
    assert single_cell.instability(OLS(), sample, test) == pytest.approx(((first - second) ** 2).mean())
    assert np.isnan(single_cell.instability(TwoStageLeastSquares(), sample, test))
    assert single_cell.disagreement([np.zeros(4), np.ones(4), np.full(4, 3)]) == 1 + 9 + 4


def test_a_test_environment_may_not_be_trained_on(cells, tmp_path):
    sample, _, test = cells
    test.to_csv(tmp_path / "rows.csv")
    (tmp_path / "environments.csv").write_text("genes\nnew\na\n")
    with pytest.raises(InputError, match="'a' is among the training rows"):
        single_cell.read_test_rows(tmp_path / "rows.csv", tmp_path / "environments.csv", sample)


def test_the_real_test_rows_give_the_published_constant_errors(public_data):
    files = [
        public_data / "div-paper/sec6.2" / name
        for name in ("test_single_cell.csv", "single_cell_test_envs.csv")
    ]
    genes = pd.read_csv(files[0], nrows=0).columns[:10]
    stand_in = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 10)), columns=genes)
    environment = pd.Series(["non-targeting", genes[0]] * 30, name="interventions")
    sample = make_sample(stand_in[genes[9]], stand_in[genes[:9]], environment)
    test = single_cell.read_test_rows(*files, sample)
    errors = single_cell.environment_errors(OLS().fit_sample(sample), sample, test)
    assert len(errors) == 50
    np.testing.assert_allclose(errors["test_mean"].quantile([0, 0.5, 1]), [0.099, 0.206, 0.537], atol=5e-4)
