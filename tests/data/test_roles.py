"""Columns that others nearly determine, and columns made from the treatment."""

import numpy as np
import pandas as pd
import pytest

from divcore.data.sample import Sample, make_sample
from divcore.errors import InputError
from divcore.methods.two_stage import TwoStageLeastSquares


def trend(years, rows=1500):
    rng = np.random.default_rng(0)
    t = rng.choice(years, rows).astype(float)
    centred = t - np.mean(years)
    cubic = 3 * (centred / centred.std()) ** 3
    z, h, a, e = rng.normal(size=(4, rows))
    x = z + h + a + 2 * cubic
    return pd.DataFrame({"t": t, "c": centred, "z": z + cubic, "x": x, "y": x - h + e + 4 * cubic})


def powers(column, degrees=(1, 2, 3)):
    return pd.DataFrame({f"p{degree}": column**degree for degree in degrees})


@pytest.mark.parametrize(
    ("years", "degrees"),
    [
        (np.arange(2000, 2021), (1, 2, 3)),
        (np.arange(2015, 2020), (1, 2, 3)),
        (np.arange(1990, 2021), (4, 3, 2, 1)),
        (np.arange(2000, 2010, 0.25), (3, 1, 2)),
        (np.arange(2000, 2010, 1 / 12), (1, 2, 3)),
        (np.arange(1960, 2030, 10), (1, 2, 3)),
    ],
)
def test_powers_of_calendar_years_give_what_centred_years_give(years, degrees, tmp_path):
    data = trend(years)
    raw, centred = powers(data.t, degrees), powers(data.c, degrees)
    make_sample(data.y, data.x, data.z, raw).save(tmp_path / "sample")
    TwoStageLeastSquares().fit_sample(Sample.load(tmp_path / "sample")).save(tmp_path / "model")
    model = TwoStageLeastSquares.load(tmp_path / "model")
    expected = TwoStageLeastSquares().fit(data.y, data.x, data.z, centred)
    assert model.ate(1, 0) == pytest.approx(1, abs=0.15)
    assert model.interval("ate", 1, 0) == pytest.approx(expected.interval("ate", 1, 0), rel=1e-5)
    assert model.mean(0) == pytest.approx(expected.mean(0), abs=1e-4)
    assert model.mean(0, raw[:3]) == pytest.approx(expected.mean(0, centred[:3]), abs=1e-3)


def test_a_year_cannot_be_set_without_its_powers():
    data = trend(np.arange(2000, 2021))
    raw, centred = (TwoStageLeastSquares().fit(data.y, data.x, data.z, powers(t)) for t in (data.t, data.c))
    expected = centred.at({"p1": 5, "p2": 25, "p3": 125}).mean(0)
    assert raw.at({"p1": 2015, "p2": 2015**2, "p3": 2015**3}).mean(0) == pytest.approx(expected)
    with pytest.raises(InputError, match="'p2', 'p1' move together"):
        raw.at({"p1": 2015})


def test_instruments_that_are_powers_of_a_year_all_count():
    data = trend(np.arange(2000, 2021))
    raw, centred = (TwoStageLeastSquares().fit(data.y, data.x, powers(t)) for t in (data.t, data.c))
    assert raw.ate(1, 0) == pytest.approx(centred.ate(1, 0), rel=1e-6)


@pytest.mark.parametrize(
    "covariates", [lambda t: powers(t).astype("float32"), lambda t: powers(t, range(1, 7))]
)
def test_powers_that_rounding_has_spoilt_are_refused(covariates):
    data = trend(np.arange(2000, 2021))
    with pytest.raises(InputError, match=r"too few digits.*Centre"):
        make_sample(data.y, data.x, data.z, covariates(data.t))


@pytest.mark.parametrize("stored", [np.float64, np.float32, lambda shares: shares.round(6)])
def test_shares_that_add_up_lose_one_however_they_were_rounded(stored):
    data = trend(np.arange(2000, 2021))
    shares = stored(np.random.default_rng(1).dirichlet([2, 2, 2], len(data)))
    with pytest.warns(UserWarning, match="'w3' .determined"):
        make_sample(data.y, data.x, data.z, shares)


@pytest.fixture(scope="module")
def base():
    rng = np.random.default_rng(0)
    z, h, a, e, age = rng.normal(size=(5, 600))
    x = z + h + a
    groups = {"g": rng.integers(0, 2, 600), "site": rng.choice(list("abc"), 600), "age": 40 + 10 * age}
    counts = {
        "years": np.round(12 + x),
        "took": 1.0 * (x > 0),
        "arm": np.array(list("pqr"))[(x > 0) + 1 * (x > 1)],
    }
    return pd.DataFrame({"y": 2 * x - 2 * h + e, "x": x, "z": z, **groups, **counts})


MADE = {
    "by a dummy": ("x", lambda d: d.x * d.g, "product of treatment 'x' and 'g'.*among"),
    "centred": ("x", lambda d: (d.x - d.x.mean()) * (d.age - 40), "product .* and 'age'"),
    "by the first level": ("x", lambda d: d.x * (d.site == "a"), "product .* and 'site'"),
    "by the instrument": ("x", lambda d: d.x * d.z, "product .* and 'z'"),
    "rounded": ("x", lambda d: (d.x * d.age).round(2), "product .* and 'age'"),
    "ratio": ("x", lambda d: d.x / d.age, "ratio of treatment 'x' and 'age'"),
    "by an absent amount": ("took", lambda d: d.took * (1 + d.index), "zero just where treatment 'took'"),
    "rank": ("x", lambda d: d.x.rank(), "function of"),
    "rounded square": ("x", lambda d: (d.x**2).round(1), "function of"),
    "binary": ("took", lambda d: d.took * d.g, "product of treatment 'took'"),
    "one arm": ("arm", lambda d: (d.arm == "p") * d.age, "product of treatment 'arm'"),
    "by an absent dummy": ("x", lambda d: d.x * (d.index % 3 == 0), "in some rows.*among"),
    "square": ("x", lambda d: d.x**2, "function of treatment 'x'.*DIV fits the curve"),
    "logarithm": ("x", lambda d: np.log(d.x + 10).round(4), "function of"),
    "square of a count": ("years", lambda d: d.years**2, "function of"),
    "threshold": ("x", lambda d: d.x > 1, "function of"),
    "bands": ("years", lambda d: pd.cut(d.years, 3).astype(str), "function of"),
}


@pytest.mark.parametrize("name", MADE)
def test_a_covariate_made_from_the_treatment_is_refused(base, name):
    treatment, make, message = MADE[name]
    with pytest.raises(InputError, match=f"covariate 'made' is .*{message}"):
        make_sample(base.y, base[treatment], base.z, base[["g", "site", "age"]].assign(made=make(base)))


@pytest.mark.parametrize("order", [["x", "made"], ["made", "x"]])
@pytest.mark.parametrize(
    ("make", "remedy"), [(lambda d: d.x**2, "DIV fits the curve itself"), (lambda d: d.x * d.g, "among")]
)
def test_a_treatment_made_from_another_is_refused(base, order, make, remedy):
    with pytest.raises(InputError, match=f"treatment 'made' is .*{remedy}"):
        make_sample(base.y, base.assign(made=make(base))[order], powers(base.z), base.g)


def test_covariates_that_only_go_with_the_treatment_are_kept(base):
    rng = np.random.default_rng(2)
    others = {
        "last year's": base.x.where(rng.random(600) < 0.95, base.x - 1),
        "close": base.x + 0.05 * rng.normal(size=600),
        "age squared": base.age**2,
        "age by group": base.age * base.g,
        "always took": base.took * (rng.random(600) < 0.2),
    }
    for treatment in ("x", "took"):
        w = base[["g", "age"]].assign(**others)
        assert make_sample(base.y, base[treatment], base.z, w).w.shape[1] == 7


@pytest.mark.parametrize("states", [8, 15, 50])
def test_traits_of_a_state_are_no_function_of_its_treatment(states):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        z, a, size = rng.normal(size=(3, states))
        x, state = z + a, np.arange(600) % states
        traits = np.column_stack([size, x == x.max(), np.arange(states) % 2])
        make_sample(rng.normal(size=600), x[state], z[state], traits[state])


def test_one_huge_row_makes_no_product(base):
    huge = base[["x", "age", "z"]].assign(size=np.arange(600.0))
    huge.loc[0] *= [1e4, 1e3, 1, 1]
    huge.loc[0, "size"] = 1e12
    make_sample(base.y, huge.x, huge.z, huge[["age", "size"]])


def test_a_trend_is_no_function_of_a_treatment_that_always_grows():
    y, z, steps = np.random.default_rng(0).normal(size=(3, 80))
    make_sample(y, np.exp(steps + z).cumsum(), z, np.arange(80))


def test_a_dose_that_starts_at_a_date_may_have_that_date_as_a_covariate(base):
    make_sample(base.y, np.exp(base.x) * base.g, base.z * base.g, base[["g", "age"]])
