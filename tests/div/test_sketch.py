"""Intervals of large samples, whose replicates see only some of the rows."""

import numpy as np
import pytest
from linearmodels.iv import IV2SLS

from divcore import DIV
from divcore.div.inference import refit

ROWS = 40_000


@pytest.fixture(autouse=True)
def runs_on_a_sketch(monkeypatch):
    sizes, step = [], refit.step

    def counted(equation, rows, *rest):
        sizes.append(len(rows))
        return step(equation, rows, *rest)

    monkeypatch.setattr(refit, "step", counted)
    yield
    assert max(sizes) < ROWS / 2


def normals(count):
    return np.random.default_rng(0).standard_normal((count, ROWS))


def test_instrument_that_is_too_weak_to_show_in_the_sketch_alone():
    z, h, ex, ey = normals(4)
    x = 0.05 * z + h + ex
    y = x - 2 * h + ey
    classical = IV2SLS(y, np.ones(ROWS), x, z).fit().std_errors.iloc[1]
    error = DIV(replicates=60, linear=True).fit(y, x, z).standard_error("ate", 1, 0)
    assert error == pytest.approx(classical, rel=0.25)


def test_weighted_rows_in_pairs():
    z, h, ex, ey, size = normals(5)
    pairs, weights = np.arange(ROWS) // 2, np.exp(size / 2)
    z, h = z[pairs], h[pairs]
    x = z + h + ex
    y = x - 2 * h + ey
    fit = IV2SLS(y, np.ones(ROWS), x, z, weights=weights).fit(cov_type="clustered", clusters=pairs)
    model = DIV(replicates=60, linear=True).fit(y, x, z, weights=weights, clusters=pairs)
    assert model.standard_error("ate", 1, 0) == pytest.approx(fit.std_errors.iloc[1], rel=0.25)


@pytest.mark.parametrize("size", [100, 1000])
def test_large_clusters_keep_their_uncertainty_in_a_sketch_of_single_rows(size):
    z, h, ex, ey, shared = normals(5)
    clusters = np.arange(ROWS) // size
    z = z + z[::size][clusters]
    x = z + h + ex
    y = x - h + ey + shared[clusters]
    fit = IV2SLS(y, np.ones(ROWS), x, z).fit(cov_type="clustered", clusters=clusters)
    model = DIV(replicates=60, linear=True).fit(y, x, z, clusters=clusters)
    assert model.standard_error("ate", 1, 0) == pytest.approx(fit.std_errors.iloc[1], rel=0.25)
    assert model.standard_error("mean", [0])[0] == pytest.approx(fit.std_errors.iloc[0], rel=0.25)


def test_a_rare_group_and_one_huge_value_keep_their_uncertainty():
    z, h, ex, ey = normals(4)
    x, rare = z + h + ex, 1.0 * (np.arange(ROWS) < 30)
    y = x + rare + ey
    y[-1] = 10 * ROWS
    model = DIV(replicates=60, linear=True).fit(y, x, z, rare)
    # The median of 30 rows with unit noise; and a row that adds 10 to the mean, with a weight of 1 +- 1.
    assert model.standard_error("quantile", [0], [0.5], [1])[0, 0] == pytest.approx(30**-0.5, rel=0.4)
    assert model.standard_error("mean", [0])[0] == pytest.approx(10, rel=0.4)
