"""Codes for "missing", dates, encodings and separators mean the same in every format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from divcore.data.ingest import ingest
from divcore.data.sample import make_sample
from divcore.errors import InputError

ROLES = {"outcome": ["assets"], "treatment": ["years"], "instrument": ["eligible"]}


WRITERS = {
    "a.csv": lambda d, path: d.to_csv(path, index=False),
    "a.txt": lambda d, path: d.to_csv(path, index=False, sep=" "),
    "a.xlsx": lambda d, path: d.to_excel(path, index=False),
    "a.parquet": pd.DataFrame.to_parquet,
    "a.feather": pd.DataFrame.to_feather,
    "a.dta": lambda d, path: d.to_stata(path, version=118, write_index=False),
    "a.sav": pyreadstat.write_sav,
    "a.zsav": lambda d, path: pyreadstat.write_sav(d, path, compress=True),
    "a.xpt": pyreadstat.write_xport,
    "a.rds": lambda d, path: rdata.write_rds(
        path, d.astype(dict.fromkeys(d.select_dtypes("str"), "string[python]"))
    ),
}
TYPED = list(WRITERS)[3:]


@pytest.fixture
def read(tmp_path):
    def read(frame, name="a.csv", **options):
        WRITERS[name](frame, tmp_path / name)
        return ingest(tmp_path / name, **ROLES | options)

    return read


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_sample(survey, read, name):
    survey = survey.assign(income=survey.income.where(survey.index != 3), size=1 + survey.index % 3)
    options = {"covariates": ["region", "income", "size"], "categorical": ["size"], "rows": {"size": [1, 3]}}
    found, expected = read(survey, name, **options).sample, read(survey, **options).sample
    assert len(found) == 39
    for role in "yxzw":
        pd.testing.assert_frame_equal(getattr(found, role), getattr(expected, role))


@pytest.mark.parametrize("name", TYPED)
def test_half_a_file_is_refused(survey, tmp_path, name):
    WRITERS[name](survey, tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3 + 1])
    with pytest.raises(InputError, match="cannot be read"):
        ingest(tmp_path / name, **ROLES)


@pytest.mark.parametrize("name", WRITERS)
def test_empty_cluster_labels_are_missing(survey, read, name):
    sample = read(survey.assign(id=survey.id.mask(survey.index < 20, "")), name, clusters="id").sample
    assert (len(sample), sample.missing) == (40, {"id": 20})


@pytest.mark.parametrize("name", list(WRITERS)[:-1])
def test_dates_are_refused_as_numbers_and_serve_as_labels(survey, read, name):
    survey = survey.assign(day=pd.date_range("2020-01-30", periods=3).repeat(20))
    with pytest.raises(InputError, match=r"'day', row \d: '2020-01-30.*' looks like a date"):
        read(survey, name, covariates=["day"])
    days = ["2020-01-30", "2020-02-01"]
    sample = read(survey, name, covariates=["day"], categorical=["day"], rows={"day": days}).sample
    assert list(sample.w["day"].cat.categories) == days


@pytest.mark.parametrize("calendar", ["td", "tm", "tq", "ty"])
def test_only_years_among_the_calendars_of_stata_are_numbers(survey, tmp_path, calendar):
    survey = survey.assign(day=pd.date_range("2020", periods=3, freq="YS").repeat(20))
    survey.to_stata(tmp_path / "a.dta", convert_dates={"day": calendar})
    if calendar == "ty":
        assert set(ingest(tmp_path / "a.dta", **ROLES, covariates=["day"]).sample.w.day) == {2020, 2021, 2022}
    else:
        with pytest.raises(InputError, match="looks like a date"):
            ingest(tmp_path / "a.dta", **ROLES, covariates=["day"])


def test_user_missing_codes_and_month_formats_of_spss(survey, tmp_path):
    survey = survey.assign(income=survey.income.mask(survey.index < 3, -99).mask(survey.index == 3, 999_998))
    pyreadstat.write_sav(
        survey.assign(month=13_800_000_000.0 + 86_400 * 40 * (survey.index % 3)),
        tmp_path / "a.sav",
        missing_ranges={"income": [{"lo": 999_990, "hi": 999_999}, -99]},
        variable_format={"month": "MOYR8"},
    )
    assert ingest(tmp_path / "a.sav", **ROLES, covariates=["income"]).sample.missing == {"income": 4}
    with pytest.raises(InputError, match="looks like a date"):
        ingest(tmp_path / "a.sav", **ROLES, covariates=["month"])


@pytest.mark.parametrize("name", ["a.csv", "a.dta", "a.parquet", "a.sav"])
def test_single_precision_values_are_selected_and_named_as_written(survey, read, name):
    survey = survey.assign(dose=np.float32([0.1, 0.2, 0.3] * 20))
    assert len(read(survey, name, rows={"dose": {"min": 0.2, "max": 0.3}}).sample) == 40
    sample = read(survey, name, covariates=["dose"], categorical=["dose"], rows={"dose": [0.1, 0.3]}).sample
    assert list(sample.w["dose"].cat.categories) == ["0.1", "0.3"]


@pytest.mark.parametrize(
    "options",
    [{"covariates": ["land"], "categorical": ["land"]}, {"covariates": ["land"]}, {"clusters": "land"}],
)
def test_namibia_is_kept_or_asked_about(survey, read, options):
    survey = survey.assign(land=["NA", "ZA", "BW", "AO", "MZ"] * 12)
    with pytest.raises(InputError, match=r"'land', row 2: 'NA' could be a level.*--missing NA"):
        read(survey, **options)
    assert len(read(survey, missing=[], **options).sample) == 60
    assert len(read(survey, missing=["NA"], **options).sample) == 48
    for name in ("a.parquet", "a.dta"):
        assert len(read(survey, name, **options).sample) == 60
    for column in ("land", "assets"):
        found = read(survey.assign(**{column: survey[column].mask(survey.index == 1)}), **options)
        assert found.sample.missing == {column: 1}
        assert "NA read as a level" in list(found.tables["columns"].note)
    with pytest.raises(InputError, match="'NA' could be a level"):
        read(survey.assign(assets=survey.assets.astype(str).mask(survey.index == 1, "NA")), **options)


def test_na_is_missing_among_codes_and_in_a_file_from_r(survey, read):
    survey = survey.assign(size=["NA", "1", "2"] * 20, region=survey.region.mask(survey.index == 1, "NA"))
    sample = read(survey, covariates=["size", "region"], categorical=["size", "region"]).sample
    assert sample.missing == {"size": 20, "region": 1}


@pytest.mark.parametrize("name", ["a.csv", "a.dta"])
def test_the_users_own_missing_codes(survey, read, name):
    survey = survey.assign(
        income=survey.income.mask(survey.index < 2, -999.0),
        region=survey.region.mask(survey.index == 5, "refused"),
    )
    found = read(survey, name, covariates=["income", "region"], missing=["-999", "refused"])
    assert found.sample.missing == {"income": 2, "region": 1}
    assert list(found.tables["columns"].note[3:]) == ["-999 read as missing", "refused read as missing"]


@pytest.mark.parametrize(
    ("column", "code"), [("income", -999), ("income", 9_999_998), ("years", 99), ("assets", -99_999)]
)
def test_a_number_that_looks_like_a_missing_code_is_asked_about(survey, read, column, code):
    coded, w = survey.assign(**{column: survey[column].mask(survey.index < 2, code)}), ["income"]
    with pytest.raises(InputError, match=f"'{column}': {code} lies far from all other.*--missing"):
        read(coded, covariates=w)
    assert len(read(coded, covariates=w, missing=[]).sample) == 60
    assert (
        len(
            read(
                coded,
                covariates=w,
                rows={column: {"min": -10_000 * (column == "assets"), "max": 90 + 1e5 * (column != "years")}},
            ).sample
        )
        == 58
    )
    with pytest.warns(UserWarning, match="set it to NaN"):
        make_sample(coded.assets, coded.years, coded.eligible, coded.income)
    assert len(read(survey.assign(assets=survey.assets.mask(survey.index < 2, -999))).sample) == 60


def test_value_labels_are_pointed_out(survey, tmp_path):
    survey.assign(kind=survey.index % 3).to_stata(tmp_path / "a.dta", value_labels={"kind": {0: "a", 1: "b"}})
    notes = ingest(tmp_path / "a.dta", **ROLES, covariates=["kind", "income"]).tables["columns"].note
    assert ["value labels" in note for note in notes] == [False, False, False, True, False]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_levels_are_put_in_order(survey, read, name):
    survey = survey.assign(health=["good", "poor", "fair"] * 20)
    sample = read(survey, name, outcome=["health"], ordered={"health": ["poor", "fair", "good"]}).sample
    assert list(sample.y["health"][:3]) == [2, 0, 1]
    with pytest.raises(InputError, match="'fair' is not a level that `ordered` lists"):
        read(survey, name, outcome=["health"], ordered={"health": ["poor", "good"]})


@pytest.mark.parametrize(
    ("encoding", "name", "levels"),
    [
        ("cp1250", "płeć", ["Gdańsk", "Kraków", "Łódź"]),
        ("iso8859-2", "město", ["Plzeň", "Šumperk", "Žatec"]),
        ("cp1251", "город", ["Казань", "Москва", "Омск"]),
        ("gbk", "城市", ["上海", "北京", "广州"]),
        ("shift_jis", "都市", ["京都", "大阪", "東京"]),
        ("cp1252", "año", ["Chile", "España", "Perú"]),
        ("cp1252", "größe", ["groß", "klein", "mäßig"]),
        ("utf-16-le", "город", ["a", "b", "c"]),
    ],
)
def test_the_encoding_is_detected(survey, tmp_path, encoding, name, levels):
    survey = survey.drop(columns="region").assign(**{name: levels * 20})
    survey.to_csv(tmp_path / "a.csv", encoding=encoding)
    assert list(ingest(tmp_path / "a.csv", **ROLES, covariates=[name]).sample.w[name][:3]) == levels


def test_the_encoding_can_be_given(survey, tmp_path):
    survey.assign(region=["男", "女"] * 30).to_csv(tmp_path / "a.csv", encoding="big5")
    options = ROLES | {"covariates": ["region"]}
    assert list(ingest(tmp_path / "a.csv", **options, encoding="big5").sample.w.region[:2]) == ["男", "女"]
    assert "a guess" in ingest(tmp_path / "a.csv", **ROLES).tables["reading"].format.item()
    for wrong, message in (
        ("utf-8", "give its `encoding`"),
        ("latin-99", "no encoding"),
        ("zip", "no encoding"),
    ):
        with pytest.raises(InputError, match=message):
            ingest(tmp_path / "a.csv", **options, encoding=wrong)


def test_an_old_stata_file_takes_an_encoding(survey, tmp_path):
    survey.assign(region=["Łódź".encode("cp1250").decode("latin-1"), "Brno"] * 30).to_stata(
        tmp_path / "a.dta"
    )
    assert (
        ingest(tmp_path / "a.dta", **ROLES, covariates=["region"], encoding="cp1250").sample.w.region[0]
        == "Łódź"
    )


def test_columns_lined_up_with_spaces(survey, read, tmp_path):
    survey = survey.assign(id='"a b"')
    text = survey.to_string(index=False)
    (tmp_path / "b.txt").write_text(f"A survey\n\n{text}\n", encoding="utf-8")
    found, expected = ingest(tmp_path / "b.txt", **ROLES).sample, read(survey).sample
    assert found.y.equals(expected.y) and found.x.equals(expected.x) and found.z.equals(expected.z)
    gap = survey.assign(assets=survey.assets.mask(survey.index == 7)).to_string(index=False, na_rep="")
    (tmp_path / "b.txt").write_text(gap, encoding="utf-8")
    with pytest.raises(InputError, match="row 9 has 5 cells"):
        ingest(tmp_path / "b.txt", **ROLES)


def from_r(name, **options):
    roles = {"outcome": ["y"], "treatment": ["x"], "instrument": ["z"]}
    return ingest(Path(__file__).with_name("from_r") / name, **roles | options).sample


@pytest.mark.parametrize("name", ["table.rds", "table.txt", "table.xpt"])
def test_files_that_r_wrote(name):
    sample, i = from_r(name, covariates=["count"]), np.arange(2, 25)
    assert list(sample.y.y) == list(i * 7 % 11 + i / 4)
    assert list(sample.w["count"]) == list(i % 5)


def test_the_classes_of_r():
    sample = from_r("table.rds", covariates=["land", "town", "income"], clusters="id")
    assert sample.missing == {"land": 1, "income": 1}
    assert [list(sample.w[name].cat.categories) for name in ("land", "town")] == [
        ["BW", "NA", "ZA"],
        ["São Paulo", "Łódź"],
    ]
    assert from_r("table.rds", outcome=["health"]).outcome_levels == {"health": ["poor", "fair", "good"]}
    assert sample.clusters.max() + 1 == 4
    for name, column in (("table.rds", "day"), ("table.rds", "time"), ("table.xpt", "day")):
        with pytest.raises(InputError, match=r"'2020-01-3.*' looks like a date"):
            from_r(name, covariates=[column])
