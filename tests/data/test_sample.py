import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from divcore.data.collinearity import independent_columns
from divcore.data.columns import Columns
from divcore.data.sample import Sample, make_sample
from divcore.data.shape import Shape
from divcore.diagnostics.linear_iv import Partialled, first_stage_f
from divcore.errors import InputError
from divcore.methods.two_stage import TwoStageLeastSquares


def sample_of(frame, **changes):
    roles = {"y": frame.assets, "x": frame.years, "z": frame.eligible, "w": frame[["region", "income"]]}
    return make_sample(**roles | changes)


def slope(sample):
    return TwoStageLeastSquares().fit_sample(sample).ate(13, 12)


def test_shape_names_kinds_and_widths(survey):
    shape = sample_of(survey, weights=survey.income, clusters=survey.region).shape
    assert shape == Shape(60, ("continuous",), ("continuous",), ("binary",), 2, 1, 1, 3, True, True)
    assert Shape.from_json(shape.to_json()) == shape
    assert sample_of(survey, x=survey.years.round()).shape.treatments == ("count",)
    assert sample_of(survey, x=pd.qcut(survey.years, 3)).shape.treatments == ("ordered",)


@pytest.mark.parametrize(
    "codes", [(0, 1), (1, 2), (-1, 1), (False, True), ("no", "yes"), ("No", "YES"), ("FALSE", "TRUE")]
)
def test_every_coding_of_a_binary_column_gives_the_wald_estimate(codes):
    rng = np.random.default_rng(1)
    z = rng.integers(0, 2, 500)
    x = (2 * z + rng.normal(size=500) > 1).astype(int)
    y = x + rng.normal(size=500)
    model = TwoStageLeastSquares().fit(y, np.array(codes)[x], np.array(codes)[z])
    wald = np.cov(y, z)[0, 1] / np.cov(x, z)[0, 1]
    assert model.ate(codes[1], codes[0]) == pytest.approx(wald)
    assert model.ate(True, False) == pytest.approx(wald)


def test_a_two_level_outcome_becomes_zero_and_one(survey):
    sample = sample_of(survey, y=np.where(survey.assets > 0, "yes", "no"))
    assert (sample.y["y"] == (survey.assets > 0)).all()
    assert sample.outcome_levels == {"y": ["no", "yes"]}


def test_a_shuffled_duplicated_index_keeps_rows_together(survey):
    shuffled = survey.sample(frac=1, random_state=0).set_axis([7] * 60)
    assert slope(sample_of(shuffled)) == pytest.approx(slope(sample_of(survey)))


def test_dicts_of_columns_are_frames(survey):
    sample = sample_of(survey, w={"region": survey.region, "income": survey.income.to_numpy()})
    assert_frame_equal(sample.w, sample_of(survey).w)


def test_incomplete_rows_are_counted_and_left_out():
    from linearmodels.datasets import mroz

    data = mroz.load()
    with pytest.warns(UserWarning, match="325 of 753 rows.*'lwage' lacks 325"):
        sample = make_sample(
            data.lwage, data.educ, data[["motheduc", "fatheduc"]], data[["exper", "expersq"]]
        )
    assert (len(sample), sample.missing) == (428, {"lwage": 325})
    assert slope(sample) == pytest.approx(0.0614, abs=5e-5)


@pytest.mark.parametrize("extra", ["reg661", "constant", "shifted"])
def test_a_redundant_column_is_dropped_by_name_and_changes_nothing(card, card_controls, extra):
    data = card.assign(constant=0.1, shifted=card.nearc4 + 10)
    z, w = (["nearc4", extra], card_controls) if extra == "shifted" else (["nearc4"], [*card_controls, extra])
    with pytest.warns(UserWarning, match=extra):
        sample = make_sample(data.lwage, data.educ, data[z], data[w])
    assert list(sample.dropped) == [extra]
    assert slope(sample) == pytest.approx(0.1315, abs=5e-5)
    assert first_stage_f(Partialled.of(sample), 0)[0] == pytest.approx(14.14, abs=0.01)


def test_a_coarser_category_goes_whole_beside_a_finer_one(survey):
    w = pd.DataFrame({"is_bern": survey.region == "Bern", "region": survey.region})
    with pytest.warns(UserWarning, match="is_bern"):
        assert list(sample_of(survey, w=w).w.columns) == ["region"]


def test_covariates_that_determine_the_treatment_are_named(card, card_controls):
    with pytest.raises(InputError, match=r"covariates \('exper', 'age'\) determine treatment 'educ'"):
        make_sample(card.lwage, card.educ, card.nearc4, card[[*card_controls, "age"]])


def test_units_and_offsets_do_not_matter(survey):
    moved = survey.assign(assets=survey.assets / 1000, income=survey.income / 1e4 + 1e9)
    assert 1000 * slope(sample_of(moved)) == pytest.approx(slope(sample_of(survey)), rel=1e-6)


def with_cell(column, value):
    return column.astype(object).where(column.index != 7, value)


DAYS = pd.Series(pd.date_range("2020-01-30", periods=6).repeat(10), name="day")
REFUSED = [
    (lambda d: {"z": d.years}, "'years' is given as treatment and again as instrument"),
    (lambda d: {"z": d.years.rename("twin")}, "'twin' is a copy"),
    (lambda d: {"z": np.log(d.years).rename("logged")}, "'logged' is a copy"),
    (lambda d: {"z": (d.years + d.income).rename("sum")}, "exact function of 'sum', 'income'"),
    (lambda d: {"w": (d.assets / 1000).rename("thousands")}, "'thousands'. determine outcome 'assets'"),
    (lambda d: {"z": d.id}, "'id' has 60 levels in 60 rows"),
    (lambda d: {"z": pd.Series(1, d.index, name="always")}, "'always' never varies"),
    (lambda d: {"z": (2 * d.income).rename("twice")}, "determine instrument 'twice'"),
    (lambda d: {"x": d[["years"]].assign(months=12 * d.years)}, "determine treatment 'months'"),
    (lambda d: {"y": with_cell(d.assets, np.inf)}, "'assets', row 7: an infinite value"),
    (lambda d: {"w": with_cell(d.income, "refused")}, "'income', row 7: 'refused'"),
    (lambda d: {"w": d.income.astype(str)}, "'income', row 0: .* written as text"),
    (lambda d: {"w": with_cell(d.region, "Bern.")}, "'region'.*a full stop"),
    (lambda d: {"w": with_cell(d.region, "\uff22ern")}, "'region'.*width"),
    (lambda d: {"w": with_cell(d.region, "BERN")}, "'region'.*letter case"),
    (lambda d: {"w": pd.Series(pd.date_range("2020", periods=60), name="day")}, "'day' holds datetime"),
    *(
        (lambda d, form=form: {"w": DAYS.dt.strftime(form)}, f"'{DAYS[0]:{form}}' looks like a date")
        for form in ("%Y-%m-%d", "%m/%d/%y", "%d%b%Y", "%d %B %Y", "%b %d, %Y", "%Y-%m-%dT%H:%M")
    ),
    (lambda d: {"x": [f"{row % 20}.5 kg" for row in range(60)]}, "'0.5 kg' looks like a number with a unit"),
    (lambda d: {"y": d.region.rename("where")}, "outcome 'where' has 3 text levels"),
    (lambda d: {"x": d.years[::-1]}, "index of column 'years' differs"),
    (lambda d: {"x": d.years.to_numpy()[1:]}, "'x' has 59 rows"),
    (lambda d: {"x": np.zeros((60, 1, 1))}, "3 dimensions"),
    (lambda d: {"y": d.assets.where(d.index < 5)}, "only 5 of 60 rows.*'assets' lacks 55"),
    (lambda d: {"weights": d.assets.rename("mass")}, "'mass', row .*zero or more"),
    (lambda d: {"z": (d.index < 20) * 1, "clusters": d.index // 20}, "same in all clusters but one"),
    (
        lambda d: {"x": np.where(d.region == "Bern", "c", ["a", "b"] * 30), "w": d.region},
        "determine some levels of treatment 'x' .'c'",
    ),
    (lambda d: {"clusters": np.ones(60)}, "one cluster"),
    (lambda d: {"w": np.random.default_rng(0).normal(size=(60, 56))}, "too few"),
]


@pytest.mark.parametrize("seed", range(10))
def test_a_treatment_hidden_in_a_far_larger_sum_is_found(seed):
    y, years, income = np.random.default_rng(seed).normal(size=(3, 200)) * [[1], [2], [30_000]]
    with pytest.raises(InputError, match="exact function"):
        make_sample(y, years, years + income, income)


@pytest.mark.parametrize("levels", [["10mg", "20mg", "40mg"], ["18-24 years", "25-34 years", "may be 35"]])
def test_a_few_levels_with_numbers_in_their_names_are_a_category(survey, levels):
    assert list(sample_of(survey, w=levels * 20).w["w"].cat.categories) == levels


@pytest.mark.parametrize(("change", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_columns_are_refused_by_name(survey, change, message):
    with pytest.raises(InputError, match=message):
        sample_of(survey, **change(survey))


def test_too_many_levels_are_refused():
    y, x, z = np.random.default_rng(0).normal(size=(3, 2000))
    with pytest.raises(InputError, match=r"501 levels.*limit is 500"):
        make_sample(y, x, z, pd.Categorical(np.arange(2000) % 501))


def test_saving_keeps_everything_and_repeats_its_bytes(survey, tmp_path):
    w = survey[["region"]].assign(band=pd.qcut(survey.income, 3), tall=1 + survey.index % 2)
    sample = sample_of(survey, w=w, weights=survey.income, clusters=survey.region)
    sample.save(tmp_path / "a")
    loaded = Sample.load(tmp_path / "a")
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert_frame_equal(loaded.w, sample.w)
    assert Columns.of(loaded.w) == Columns.of(sample.w)
    np.testing.assert_array_equal(loaded.weights, survey.income)


def test_a_subset_keeps_the_levels_that_it_lacks(survey):
    sample = sample_of(survey)
    subset = sample.take((survey.region != "Zürich").to_numpy())
    assert Columns.of(subset.w) == Columns.of(sample.w)
    assert independent_columns(Columns.of(subset.w).matrix(subset.w)) == [0, 2]
