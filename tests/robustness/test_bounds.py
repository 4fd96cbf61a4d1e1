from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from divcore.data.sample import make_sample
from divcore.robustness import names
from divcore.robustness.examination import examine
from divcore.study.questions import Questions


def examined(y, x, z, w=None, questions=None, **rows):
    tables = examine(make_sample(y, x, z, w, **rows), Questions(**questions or {}))
    return tables.get("bounds"), tables["diagnostics"].set_index("check")


def from_counts(counts):
    """`counts[z, x, y]` as rows."""
    z, x, y = np.repeat(np.indices(counts.shape).reshape(3, -1), counts.ravel(), axis=1)
    return y, x, z


def response_types(arms, treatments, monotone=False):
    """Every pair of responses, as the cells that it fills, and its effect of the last treatment."""
    cells, effects = [], []
    for taken, outcome in product(
        product(range(treatments), repeat=arms), product((0, 1), repeat=treatments)
    ):
        if not monotone or list(taken) == sorted(taken):
            cell = np.zeros((arms, treatments, 2), dtype=int)
            cell[range(arms), taken, np.array(outcome)[list(taken)]] = 1
            cells.append(cell.ravel())
            effects.append(outcome[-1] - outcome[0])
    return np.transpose(cells), np.array(effects)


@pytest.mark.parametrize(
    ("arms", "treatments", "monotone"),
    [(2, 2, False), (3, 2, False), (2, 3, False), (2, 2, True), (3, 2, True)],
)
def test_bounds_equal_a_programme_over_all_response_types(arms, treatments, monotone):
    rng, (cells, effects) = np.random.default_rng(0), response_types(arms, treatments, monotone)
    for _ in range(8):
        counts = cells @ (1 + rng.multinomial(1000, rng.dirichlet(np.full(len(effects), 0.15))))
        shares = counts * arms / counts.sum()
        least, most = (s * optimize.linprog(s * effects, A_eq=cells, b_eq=shares).fun for s in (1, -1))
        asked = {"contrasts": [{"x0": 0, "x1": treatments - 1}]}
        bounds, _ = examined(*from_counts(counts.reshape(arms, treatments, 2)), questions=asked)
        row = bounds.set_index("assumptions").loc[names.MONOTONE if monotone else names.VALID]
        assert (row.least, row.most) == pytest.approx((least, most), abs=1e-7)
        assert row.lower < row.least <= row.most < row.upper


@pytest.mark.parametrize(
    ("counts", "published"),
    [
        ([158, 14, 0, 0, 52, 12, 23, 78], (0.3913319, 0.7792107)),
        ([99, 1027, 30, 233, 84, 935, 31, 422], (-0.6420409, 0.2390209)),
    ],
)
def test_published_examples(counts, published):
    """Those of `ACE_bounds` in the manual of the R package noncompliance."""
    bounds, _ = examined(*from_counts(np.reshape(counts, (2, 2, 2))))
    assert tuple(bounds.iloc[0][["least", "most"]]) == pytest.approx(published, abs=1e-7)


def test_sampling_error_is_that_of_imbens_and_manski():
    counts = np.array([6000, 2000, 1000, 1000, 1000, 1000, 2000, 6000]).reshape(2, 2, 2)
    row = examined(*from_counts(counts))[0].iloc[0]
    error = np.sqrt(2 * 0.6 * 0.4 / 10_000)
    assert row.least == pytest.approx(0.2)
    assert (row.least - row.lower) / error == pytest.approx(stats.norm.ppf(0.95), abs=0.01)


def test_weights_count_as_rows_and_clusters_of_copies_add_nothing():
    counts = np.array([300, 100, 50, 50, 60, 40, 100, 300]).reshape(2, 2, 2)
    y, x, z = from_counts(counts)
    plain = examined(y, x, z)[0].iloc[0]
    weighted = examined(y, x, z, weights=1 + y * x)[0].iloc[0]
    counts[:, 1, 1] *= 2
    assert weighted.least == pytest.approx(examined(*from_counts(counts))[0]["least"][0])
    copies = examined(*(np.tile(part, 4) for part in (y, x, z)), clusters=np.tile(np.arange(len(y)), 4))[0]
    assert copies["lower"][0] == pytest.approx(plain.lower)


def test_an_unbounded_outcome_has_bounds_on_its_quantiles_given_covariates():
    rng = np.random.default_rng(0)
    w, v, e, own = rng.normal(size=(4, 20_000))
    z = 1.0 * (0.5 * w + own > 0)
    x = np.where(np.abs(v) > stats.norm.ppf(0.95), v > 0, z)
    bounds, checks = examined(x + 2 * w + v + e, x, z, w, {"levels": [0.02, 0.5]})
    mean, tail, median = (row for _, row in bounds.query("assumptions == @names.VALID").iterrows())
    assert (mean.least, mean.most, tail.least) == (-np.inf, np.inf, -np.inf)
    assert 0.5 < median.least < 1.1 and 0.9 < median.most < 1.6
    assert "mean is unbounded" in checks.loc[names.BOUNDS, "meaning"]


def test_a_continuous_treatment_is_bounded_by_the_ranks_that_the_instrument_reaches():
    """With Z uniform on (-1, 1), X = Z + V is x only where V lies within 1 of x."""
    rng = np.random.default_rng(0)
    z, (v, e) = rng.uniform(-1, 1, 40_000), rng.normal(size=(2, 40_000))
    asked = {"contrasts": [{"x0": -0.5, "x1": 0.5}], "levels": [0.5]}
    row = examined(z + 2 * v + e, z + v, z, questions=asked)[0].iloc[-1]
    v, e = rng.normal(size=(2, 400_000))
    medians = [
        [np.median(np.where(np.abs(v - x) < 1, x + v + e, free)) for free in (-99, 99)] for x in (-0.5, 0.5)
    ]
    assert row.assumptions == names.ONE_RANK
    assert (row.least, row.most) == pytest.approx(
        (medians[1][0] - medians[0][1], medians[1][1] - medians[0][0]), abs=0.3
    )


def test_a_binary_instrument_bounds_nothing_of_a_continuous_treatment():
    rng = np.random.default_rng(0)
    z, (v, e) = rng.integers(0, 2, 500), rng.normal(size=(2, 500))
    bounds, checks = examined(1 * (z + v + e > 0), z + v, z)
    assert bounds[["lower", "least", "most", "upper"]].to_numpy().tolist() == [[-1, -1, 1, 1]] * 2
    assert "bound nothing" in checks.loc[names.BOUNDS, "meaning"]


def test_a_contradiction_is_a_finding_and_not_crossed_bounds():
    bounds, checks = examined(*from_counts(np.array([400, 20, 40, 40, 20, 300, 90, 90]).reshape(2, 2, 2)))
    assert bounds is None
    assert checks.loc[names.INEQUALITY, "status"] == "warning"
    assert "contradict" in checks.loc[names.BOUNDS, "meaning"]


def test_bounds_that_cross_by_chance_meet():
    bounds, checks = examined(
        *from_counts(np.array([52, 45, 1, 2, 1, 2, 45, 52, 1, 52, 24, 23]).reshape(3, 2, 2))
    )
    assert checks.loc[names.INEQUALITY, "status"] == "ok"
    assert (np.diff(bounds[["lower", "least", "most", "upper"]]) >= 0).all()


def test_levels_with_names_and_no_order():
    rng = np.random.default_rng(0)
    z = rng.integers(0, 3, 900)
    x = np.where(rng.random(900) < 0.8, z, rng.integers(0, 3, 900))
    y = rng.random(900) < 0.2 + 0.3 * x
    bounds, _ = examined(y, pd.Series(np.array(list("abc"))[x]), pd.Series(np.array(list("pqr"))[z]))
    assert bounds[["x1", "assumptions"]].to_numpy().tolist() == [["b", names.VALID], ["c", names.VALID]]
    assert ((bounds["least"] < [0.3, 0.6]) & (bounds["most"] > [0.3, 0.6])).all()
