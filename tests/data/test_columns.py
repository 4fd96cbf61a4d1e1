import json

import numpy as np
import pandas as pd
import pytest

from divcore.data.columns import Columns
from divcore.data.sample import make_sample
from divcore.errors import InputError


@pytest.fixture
def columns(survey):
    """region, income and sex, trained beside a constant that was dropped."""
    w = survey[["region", "income"]].assign(constant=5, sex=1 + survey.index % 2)
    with pytest.warns(UserWarning, match="constant"):
        sample = make_sample(survey.assets, survey.years, survey.eligible, w)
    return Columns.from_json(json.loads(json.dumps(Columns.of(sample.w).to_json())))


ROW = {"sex": 2, "unused": "x", "income": 30, "region": "Zürich"}


@pytest.mark.parametrize(
    "query",
    [
        ROW,
        [ROW],
        ROW | {"sex": True},
        ROW | {"region": "Zu\u0308rich"},
        pd.Series(ROW),
        next(pd.DataFrame([ROW]).itertuples()),
        pd.DataFrame([ROW]).to_records()[0],
        pd.DataFrame([ROW]),
        pd.DataFrame([ROW]).astype({"region": "category"}),
        ["Zürich", 30, 2],
        [["Zürich", 30, 5, 2]],
        pd.DataFrame([["Zürich", 30, 5, 2]]),
    ],
)
def test_one_row_is_encoded_alike_however_it_is_given(columns, query):
    np.testing.assert_array_equal(columns.matrix(columns.frame(query)), [[0, 1, 30, 2]])


def test_single_values_in_a_dict_are_repeated(columns):
    matrix = columns.matrix(columns.frame(ROW | {"region": ["Bern", "Genève"]}))
    np.testing.assert_array_equal(matrix, [[0, 0, 30, 2], [1, 0, 30, 2]])
    assert columns.slices == {"region": slice(0, 2), "income": slice(2, 3), "sex": slice(3, 4)}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (ROW | {"region": "Basel"}, "'region' has no level 'Basel'"),
        (ROW | {"sex": 0}, "'sex' has no level 0.*Use 1 or 2"),
        (ROW | {"income": [1, np.nan]}, "'income', row 1 .*missing"),
        (ROW | {"income": np.inf}, "'income', row 0 .*not a finite number"),
        (pd.DataFrame([ROW | {"income": pd.Timestamp("2020")}]), "'income', row 0 .*not a finite number"),
        (ROW | {"income": "high"}, "'income', row 0 .*'high'"),
        (ROW | {"income": [1, 2], "sex": [1, 2, 1]}, "'income' .*one value or 3"),
        (pd.DataFrame({"region": ["Bern"], "incom": [1], "sex": [1]}), "lacks column 'income'"),
        ([1, 2], "does not fit"),
        (pd.DataFrame([ROW]).iloc[:0], "no rows"),
    ],
)
def test_bad_queries_name_the_column(columns, query, message):
    with pytest.raises(InputError, match=message):
        columns.frame(query)


def test_flags_address_two_levels_unless_those_are_numbers():
    words = Columns(("t",), {"t": ("control", "treated")})
    assert list(words.frame([0, 1, "treated"])["t"]) == ["control", "treated", "treated"]
    codes = Columns(("t",), {"t": ("1", "2")})
    assert list(codes.frame([1, 2.0])["t"]) == ["1", "2"]
    with pytest.raises(InputError, match="no level '0'"):
        codes.frame(0)
