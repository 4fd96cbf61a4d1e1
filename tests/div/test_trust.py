"""DIV on data that no structure was written for: both routes to identification, and sanity."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linearmodels.iv import IV2SLS

from benchmarks.worlds import MonotoneWorld, Traits
from divcore import DIV, InputError
from divcore.data.sample import make_sample
from divcore.diagnostics.generated import generated_checks
from divcore.div.selection import members


def normals(count, rows, seed=0):
    return np.random.default_rng(seed).standard_normal((count, rows))


def classical_weight(model):
    return model.structures.query("assumptions == 'classical'")["weight"].sum()


@pytest.fixture(scope="module")
def some_units():
    z, h, a, e = normals(4, 2000)
    x = 2 * z * (h > 0) + h + 0.5 * a
    sample = make_sample(x + 2 * h + 0.5 * e, x, z)
    return sample, DIV(replicates=20).fit_sample(sample)


def test_an_instrument_that_moves_some_units_only_gives_what_2sls_gives(some_units):
    sample, model = some_units
    two_stage = IV2SLS(sample.y, np.ones(len(sample)), sample.x, sample.z).fit()
    assert model.ate(1, 0) == pytest.approx(two_stage.params.iloc[1], abs=two_stage.std_errors.iloc[1])
    assert np.prod(np.subtract(model.interval("ate", 1, 0), 1)) < 0
    assert classical_weight(model) > 0.9


def test_the_checks_name_the_assumption_and_compare_2sls(some_units):
    sample, model = some_units
    assumption, slopes = generated_checks(model, sample).itertuples()
    assert "the classical assumption" in assumption.meaning
    assert abs(slopes.statistic) < 1 and slopes.status == "ok"
    other = make_sample(sample.y * 2, sample.x, sample.z)
    assert generated_checks(model, other)["status"].tolist() == ["info", "warning"]


def test_generated_rows_are_like_the_real_ones_even_where_rows_are_equal(some_units):
    sample, model = some_units
    x, y = model.generate(sample.z)
    assert np.cov([x, y]) == pytest.approx(np.cov([sample.x.squeeze(), sample.y.squeeze()]), rel=0.15)
    x, _ = model.generate(np.zeros(2000))
    assert x.shape == (2000,) and x.std() == pytest.approx(1.25**0.5, rel=0.15)


def test_a_curve_outside_any_catalogue_rests_on_the_monotone_route():
    z, h, e, w = normals(4, 2000)
    model = DIV().fit(np.sin(z + h + 0.5 * h * w) + 0.5 * h + 0.2 * e, z + h, z, w)
    x, (h, w) = np.linspace(-1.5, 1.5, 7), normals(2, 200_000, 1)
    assert model.mean(x) == pytest.approx(np.sin(x[:, None] + 0.5 * h * w).mean(1), abs=0.06)
    assert classical_weight(model) < 0.05


def test_a_bounded_outcome_gives_bounded_draws():
    z, h = normals(2, 1000)
    y = np.sin(z + h) + np.tanh(2 * h)
    model = DIV().fit(y, z + h, z)
    assert np.abs(model.sample([-4, 0, 4], draws=5000)).max() < 2 + np.ptp(y) / 2
    assert model.mean([-1, 1]) == pytest.approx(np.sin([-1, 1]), abs=0.1)


def test_copies_of_rows_are_not_learned_by_heart():
    z, h, a, e = normals(4, 100).repeat(20, 1)
    x, y = z + h + a, 2 * (z + h + a) - 2 * h + e
    assert DIV().fit(y, x, z).ate(1, 0) == pytest.approx(np.cov(y, z)[0, 1] / np.cov(x, z)[0, 1], abs=0.25)


def test_a_code_among_the_outcomes_keeps_its_share_and_leaves_the_effect_alone():
    z, h, a, e = normals(4, 2000)
    y = 2 * (z + h + a) - 2 * h + e
    y[::33] = 99_999
    model = DIV().fit(y, z + h + a, z)
    assert model.ate(1, 0) == pytest.approx(2, abs=0.4)
    assert 1 - model.cdf([0], [50_000])[0, 0] == pytest.approx(0.03, abs=0.005)


def test_stray_inputs_neither_stall_the_fit_nor_move_it():
    z, h, a, e, w = normals(5, 200)
    x = z + h + a
    y = 2 * x - 2 * h + e
    w[0], x[1] = 1e6, 1e5
    assert DIV().fit(y, x, z, w).ate(1, 0) == pytest.approx(2, abs=0.5)


def test_the_order_of_columns_changes_nothing():
    z1, z2, h, a, e, noise, *w = normals(9, 300)
    x = z1 + z2 / 2 + h + a
    y, z, w = np.c_[np.sin(x) + w[0] * w[1] + h + e, noise], np.c_[z1, z2], np.transpose(w)
    reordered = DIV().fit(y[:, ::-1], x, z[:, ::-1], w[:, ::-1])
    assert reordered.mean([0, 1])[:, ::-1] == pytest.approx(DIV().fit(y, x, z, w).mean([0, 1]), abs=1e-6)


def test_a_member_that_fails_is_dropped(monkeypatch):
    def singular(*arguments):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(members, "smooth", singular)
    z, h, e = normals(3, 500)
    model = DIV().fit(z + h - h + e, z + h, z)
    assert model.structures["structure"].tolist() == ["sparse"]
    assert model.ate(1, 0) == pytest.approx(1, abs=0.2)


def test_generate_names_the_levels_of_a_treatment():
    z, h, e = normals(3, 300)
    x = pd.Series(np.where(2 * z + h > 0, "yes", "no"))
    drawn, _ = DIV().fit(1.0 * (x == "yes") + h + e, x, z).generate([-3, 3])
    assert drawn.tolist() == ["no", "yes"]


@pytest.fixture(scope="module")
def saved(some_units, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    some_units[1].save(path)
    return path


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(place=st.floats(0, 1, exclude_max=True), in_header=st.booleans(), bit=st.integers(0, 7))
def test_a_flipped_bit_anywhere_in_a_model_is_refused(saved, place, in_header, bit):
    content = bytearray(saved.read_bytes())
    end = int.from_bytes(content[:8], "little") if in_header else len(content)
    content[int(place * end)] ^= 1 << bit
    saved.with_name("damaged").write_bytes(content)
    with pytest.raises(InputError, match=r"damaged|Upgrade"):
        DIV.load(saved.with_name("damaged"))


def test_an_effect_that_grows_with_wealth_is_not_taken_for_a_constant_shift():
    """In the 401(k) data the lowest decile of assets is -5.4 without eligibility, and -1.3 with a plan."""
    rows = pd.read_csv(str(files("divcore.data") / "shipped" / "401ksubs.csv"))[::2]
    model = DIV().fit(rows["nettfa"], rows["p401k"], rows["e401k"], rows["inc"])
    low, high = model.qte(1, 0, [0.1, 0.9])
    assert 0 < low < 5.5 and high > 3 * low


def test_a_wave_that_the_moments_cannot_see_is_not_taken_for_a_line():
    h, a, e = normals(3, 3000)
    z = np.random.default_rng(1).uniform(0, 3, 3000)
    model, x = DIV().fit(3 * np.sin(2 * (z + h + a)) - 3 * h + e, z + h + a, z), np.array([0.8, 2.3])
    assert classical_weight(model) < 0.05
    assert model.mean(x) == pytest.approx(3 * np.sin(2 * x), abs=0.5)


def test_those_whom_the_instrument_never_moves_leave_the_effect_on_everyone_in_doubt():
    """Never-takers would gain 1.4 and the rest gain 1. No row shows that, so the interval must allow it."""
    rng = np.random.default_rng(0)
    z, (v, e) = rng.integers(0, 2, 10_000), rng.standard_normal((2, 10_000))
    x = 1.0 * (v + 0.5 * z > 0.75)
    y = x + 0.3 * v + e
    model = DIV(replicates=20).fit(y, x, z)
    low, high = model.interval("ate", 1, 0)
    assert low < 1 and high > 1 + 0.4 * np.mean(v < 0.25)
    # The compliers' effect is identified, and as uncertain as the Wald estimate.
    wald = np.std(y - x) * np.sqrt(4 / len(y)) / (x[z == 1].mean() - x[z == 0].mean())
    assert model.compliers(1, 0).standard_error("ate", 1, 0) == pytest.approx(wald, rel=0.4)


def test_a_correction_that_overflows_never_reaches_the_draws():
    world = MonotoneWorld(2256, "network", Traits.drawn(2256))
    assert np.isfinite(DIV().fit_sample(world.sample()).sample([0, 1])).all()
