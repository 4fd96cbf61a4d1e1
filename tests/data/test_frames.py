"""Every library's frames, and every way of storing a column, give one sample."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from divcore.data.columns import Columns
from divcore.data.sample import make_sample
from divcore.errors import InputError
from divcore.estimate.answers import estimate_fit
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.study.questions import Questions
from divcore.tables.inputs import LabelledEstimate
from divcore.tables.write import pooled_tables

LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "Arrow batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "records": lambda frame: frame.to_records(index=False),
    "dicts": lambda frame: frame.to_dict("records"),
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
    "Arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_go_by_name_in_any_frame(survey, library):
    survey, convert = survey.assign(age=survey.index % 7).set_axis(survey.index + 100), LIBRARIES[library]
    w = survey[["income", "age", "region"]]
    expected = TwoStageLeastSquares().fit(survey.assets, survey.years, survey.eligible, w)
    model = TwoStageLeastSquares().fit(survey.assets, convert(survey[["years"]]), survey.eligible, convert(w))
    assert (model.treatments, model.covariates) == (expected.treatments, expected.covariates)
    for fitted in (model, expected):
        assert fitted.mean(12, convert(w[["age", "income", "region"]])) == pytest.approx(expected.mean(12, w))
    with pytest.raises(InputError, match="lacks column 'age'"):
        model.mean(12, convert(w.rename(columns={"age": "size"})))


def test_polars_columns_keep_their_names_and_their_levels_sort_as_text(survey):
    data = pl.from_pandas(survey).with_columns(
        arm=pl.Series(["treated", "control"] * 30, dtype=pl.Categorical)
    )
    sample = make_sample(data["assets"], data["arm"], pa.array(survey.eligible), {"in": data["income"]})
    assert [*sample.y, *sample.x, *sample.z, *sample.w] == ["assets", "arm", "z", "in"]
    assert list(sample.x["arm"].cat.categories) == ["control", "treated"]


@pytest.mark.parametrize("ordered", [False, True])
def test_an_arrow_dictionary_is_a_category(survey, tmp_path, ordered):
    w = survey[["region"]].astype(pd.CategoricalDtype(["Zürich", "Bern", "Genève"], ordered))
    w.to_parquet(tmp_path / "a.parquet")
    stored = pd.read_parquet(tmp_path / "a.parquet", dtype_backend="pyarrow")
    sample = make_sample(survey.assets, survey.years, survey.eligible, stored, clusters=stored.region)
    assert_frame_equal(sample.w, w)
    assert_frame_equal(Columns.of(sample.w).frame(stored), w)


@pytest.mark.parametrize("dtype", [object, "string", "category", pd.ArrowDtype(pa.string())])
@pytest.mark.parametrize("role", ["w", "clusters"])
def test_blank_labels_are_missing(survey, dtype, role):
    labels = survey.region.mask(survey.index < 4, "").mask(survey.index == 4, " ").astype(dtype)
    with pytest.warns(UserWarning, match="'region' lacks 5"):
        sample = make_sample(survey.assets, survey.years, survey.eligible, **{role: labels})
    assert list(sample.y["assets"]) == list(survey.assets[5:])


@pytest.mark.parametrize("kind", ["pair", "category"])
@pytest.mark.parametrize(("stored", "asked"), [(np.float32, float), (float, np.float32), (np.float32,) * 2])
def test_levels_match_in_either_precision(survey, kind, stored, asked):
    def fit(dose):
        dose = pd.Series(dose, name="dose", dtype="category" if kind == "category" else None)
        return TwoStageLeastSquares().fit(
            survey.assets, dose, survey.eligible, dose.sample(frac=1, random_state=0).array
        )

    high = survey.years > 13
    model, exact = fit(np.where(high, 0.3, 0.1).astype(stored)), fit(np.where(high, 0.3, 0.1))
    assert model.among({"w": asked(0.1)}).mean(asked(0.3)) == pytest.approx(exact.among({"w": 0.1}).mean(0.3))
    assert model.treatments.levels == exact.treatments.levels
    with pytest.raises(InputError, match="no level"):
        model.mean(0.1000001)


def test_the_sample_does_not_follow_later_changes_to_the_data():
    y, x, z, w = np.random.default_rng(0).normal(size=(4, 50))
    sample, before = make_sample(y, x, z, pd.Series(w, copy=False)), w.copy()
    w[:] = 0
    np.testing.assert_array_equal(sample.w["w"], before)


@pytest.mark.parametrize(
    "column",
    [pl.Series, pa.array, lambda ids: [id and f"{id}{' ' * (id % 2)}" for id in ids[:30]] + ids[30:]],
)
def test_clusters_are_neither_merged_nor_split_by_how_they_are_stored(survey, column):
    ids = column([None] + [2**60 + row % 10 for row in range(59)])
    with pytest.warns(UserWarning, match="lacks 1"):
        assert (
            make_sample(survey.assets, survey.years, survey.eligible, clusters=ids).clusters.max() + 1 == 10
        )


def test_clusters_within_clusters_are_one_way(survey):
    sample = make_sample(survey.assets, survey.years, survey.eligible, clusters=survey[["id", "region"]])
    assert sample.second_clusters is None and sample.clusters.max() + 1 == survey.region.nunique()


def test_an_ordered_outcome_is_answered_by_level(tmp_path):
    from scipy.stats import norm

    from divcore import DIV

    z, h, a, e = np.random.default_rng(0).normal(size=(4, 2000))
    x, levels = z + h + a, ["poor", "fair", "good"]
    health = pd.Series(pd.cut(x - h + e, [-np.inf, -1, 1, np.inf], labels=levels), name="health")
    DIV().fit(health, x, z).save(tmp_path / "model")
    model = DIV.load(tmp_path / "model")
    assert model.outcome_levels == {"health": levels}
    assert model.cdf(1, levels)[0] == pytest.approx([*norm.cdf([-2, 0], scale=2**0.5), 1], abs=0.05)
    assert list(model.quantile(1, [0.02, 0.3, 0.8])[0]) == [0, 1, 2]
    questions = Questions(thresholds=["fair"], levels=[0.5], grid=2)
    estimate = LabelledEstimate(
        "d", "div", 0, "", "", 0.0, estimate_fit(model, make_sample(health, x, z), questions)
    )
    tables = pooled_tables([estimate], [])
    assert set(tables["probabilities"].outcome_level) == {"fair"}
    assert list(tables["distributions"].outcome_level[:3]) == levels
    assert list(tables["curves"].outcome_level.dropna()) == ["poor", "good"]
    with pytest.raises(InputError, match=r"no level 'great'. Use one of 'poor'"):
        model.cdf(1, "great")


def test_ordered_levels_that_are_numbers_stay_those_numbers(survey):
    rating = 1 + 2 * (survey.index % 3)
    sample = make_sample(pd.Categorical(rating, ordered=True), survey.years, survey.eligible)
    assert list(sample.y["y"]) == list(rating)
    with pytest.raises(InputError, match="numbers out of order"):
        make_sample(pd.Categorical(rating, [5, 3, 1], ordered=True), survey.years, survey.eligible)
