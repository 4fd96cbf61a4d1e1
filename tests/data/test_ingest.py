import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from divcore.data.files import numbers
from divcore.data.ingest import ingest
from divcore.data.public import public_file
from divcore.diagnostics.checks import diagnose
from divcore.errors import InputError
from divcore.methods.two_stage import TwoStageLeastSquares

ROLES = {
    "outcome": ["assets"],
    "treatment": ["years"],
    "instrument": ["eligible"],
    "covariates": ["region", "income"],
}


def read(path, **changes):
    return ingest(path, **ROLES | changes)


def assert_is(sample, survey):
    found = pd.concat([sample.y, sample.x, sample.z, sample.w], axis=1)
    types = {"eligible": "category", "region": "category", "income": float}
    expected = survey.drop(columns="id").astype(types).reset_index(drop=True)
    assert_frame_equal(found, expected, check_exact=True)


def slope(sample):
    return TwoStageLeastSquares().fit_sample(sample).ate(1, 0)


def as_text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def styled(frame, assets, income="{}".format):
    return frame.assign(assets=frame.assets.map(assets), income=frame.income.map(income))


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def accounting(number):
    return f"${number:,}" if number >= 0 else f"(${-number:,})"


TEXTS = {
    "plain": as_text,
    "tabs": lambda d: as_text(d, sep="\t"),
    "semicolons and decimal commas": lambda d: as_text(d, sep=";", decimal=","),
    "thousands points": lambda d: as_text(styled(d, german, german), sep=";", decimal=","),
    "thousands commas": lambda d: as_text(styled(d, "{:,}".format, "{:,}".format)),
    "accounting": lambda d: as_text(styled(d, accounting)),
    "minus signs": lambda d: as_text(d).replace("-", "\u2212"),
    "all quoted": lambda d: as_text(d, quoting=1),
    "windows line ends": lambda d: as_text(d).replace("\n", "\r\n"),
    "title": lambda d: "Survey of assets, by region\nWave 3\n\n" + as_text(d),
    "sep line": lambda d: "sep=;\n" + as_text(d, sep=";"),
    "blank rows": lambda d: as_text(d).replace("\n", "\n\n,,,,,\n  \n", 3) + "\n\n",
    "footnotes": lambda d: as_text(d) + "\nSource: a survey, 1991\nAmounts in francs,,,,,\n",
    "stray spaces": lambda d: as_text(d).replace(",", " ,\u00a0"),
    "header case": lambda d: as_text(d.rename(columns=str.upper)),
    "rows end in a comma": lambda d: as_text(d).replace("\n", ",\n").replace(",\n", "\n", 1),
    "line break in a cell": lambda d: as_text(d.assign(id="two\nlines")),
    "unused column is a mess": lambda d: as_text(d.assign(id=["NA", "inf", "\0", "1,5"] * 15)),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(survey, tmp_path, name):
    (tmp_path / "a.csv").write_bytes(TEXTS[name](survey).encode())
    found = read(tmp_path / "a.csv")
    assert_is(found.sample, survey)
    assert found.tables["reading"].rows_in_file.item() == 60


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_encodings(survey, tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(as_text(survey.drop(columns="id")).encode(encoding))
    assert_is(read(tmp_path / "a.csv").sample, survey)


def test_one_accent_is_enough_to_tell_the_encoding(survey, tmp_path):
    text = as_text(survey.drop(columns="region").rename(columns={"income": "année"}))
    for encoding in ("cp1252", "utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        assert list(read(tmp_path / "a.csv", covariates=["année"]).sample.w["année"]) == list(survey.income)


WRITERS = {
    **dict.fromkeys(["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "A.CSV"], pd.DataFrame.to_csv),
    "a.parquet": lambda d, path: d.set_index("income").to_parquet(path),
    "a.dta": lambda d, path: d.to_stata(path, version=118),
    "a.xlsx": lambda d, path: d.to_excel(path, startrow=3, startcol=2),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_agree_and_stay_untouched(survey, tmp_path, name):
    WRITERS[name](survey, tmp_path / name)
    before = (tmp_path / name).read_bytes()
    assert_is(read(tmp_path / name).sample, survey)
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.xz", "a.zip", "a.parquet", "a.dta", "a.xlsx"])
def test_a_truncated_file_is_refused(survey, tmp_path, name):
    WRITERS[name](survey, tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(InputError, match=f"{name}: it cannot be read"):
        read(tmp_path / name)


def with_cell(frame, column, value):
    return frame.assign(**{column: frame[column].astype(object).where(frame.index != 7, value)})


@pytest.mark.parametrize("code", ["", "NA", ".", ".a", "#N/A"])
def test_missing_values_are_counted_by_column(survey, tmp_path, code):
    (tmp_path / "a.csv").write_text(as_text(with_cell(with_cell(survey, "income", code), "region", code)))
    found = read(tmp_path / "a.csv")
    assert_is(found.sample, survey.drop(index=7))
    assert list(found.tables["columns"].missing) == [0, 0, 0, 1, 1]
    assert list(found.tables["reading"].iloc[0, :3]) == [60, 60, 59]


REFUSED = [
    (lambda d: as_text(with_cell(d, "income", "refused")), "column 'income', row 9: 'refused'"),
    (lambda d: "Title\n\n" + as_text(with_cell(d, "assets", "-inf")), "column 'assets', row 11: an infinite"),
    (lambda d: as_text(with_cell(d, "years", "1,5")), "column 'years', row 9: '1,5'"),
    (lambda d: as_text(d.assign(income=(d.income % 4).map("{}%".format))), "'income', row 2: .*as text"),
    (
        lambda d: as_text(styled(d.round(), int, german).astype({"years": int}), sep=";"),
        "'income', row 2: in",
    ),
    (lambda d: as_text(d).replace("household 7,", "household, 7,"), "row 9 has 7 cells"),
    (lambda d: as_text(d)[:-20], "row 61 has 2 cells"),
    (lambda d: as_text(d.assign(note="a")).replace(",a\n", ',"a\n', 1), "row 2: a quote runs on"),
    (lambda d: as_text(d) + "Total,1.5,2.5,,,3\n", "row 62, 'Total'"),
    (lambda d: as_text(d.rename(columns={"years": "year"})), "no column 'years'. Did you mean 'year'"),
    (lambda d: as_text(d.rename(columns={"id": "years"})), "columns 1 and 3 are both named 'years'"),
    (lambda d: as_text(d.iloc[:0]), "no rows below the header"),
    (lambda d: as_text(with_cell(d, "income", "None")), "column 'income', row 9: 'None'"),
    (lambda d: "", "empty"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_is_wrong_or_ambiguous_is_named(survey, tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text(survey))
    with pytest.raises(InputError, match=rf"a\.csv: .*{message}"):
        read(tmp_path / "a.csv")


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_amounts_survive_every_convention(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    parsed = numbers.parse(numbers.cleaned(pd.Series(cells))[0])
    assert list(parsed.values) == [amount / 100 for amount in cents]


def test_sheets(survey, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"about": ["a survey"]}).to_excel(book, sheet_name="Notes")
        survey[:30].to_excel(book, sheet_name="1990")
        survey[30:].to_excel(book, sheet_name="1991")
    assert_is(read(tmp_path / "a.xlsx", sheet="1991").sample, survey[30:])
    with pytest.raises(InputError, match="sheets '1990', '1991' all have the columns"):
        read(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="no sheet '1992'"):
        read(tmp_path / "a.xlsx", sheet="1992")


def test_stata_labels_stay_numbers_and_extended_codes_are_missing(survey, tmp_path):
    survey = survey.assign(income=(survey.income % 4).astype("int16"))
    labels = {"income": {0: "none", 1: "some", 2: "some"}}
    with_cell(survey, "income", 12345).astype({"income": "int16"}).to_stata(
        tmp_path / "a.dta", version=118, value_labels=labels
    )
    # pandas cannot write .a, which Stata stores in an int as 32742.
    content, stand_in = (tmp_path / "a.dta").read_bytes(), (12345).to_bytes(2, "little")
    assert content.count(stand_in) == 1
    (tmp_path / "a.dta").write_bytes(content.replace(stand_in, (32742).to_bytes(2, "little")))
    assert_is(read(tmp_path / "a.dta").sample, survey.drop(index=7))


@pytest.mark.parametrize("name", ["A.CSV", "a.dta", "a.xlsx"])
def test_selection_and_declared_categories(survey, tmp_path, name):
    survey = survey.assign(size=np.array([2, 10, 1, 30])[survey.index % 4], adult=survey.eligible[::-1].array)
    WRITERS[name](survey, tmp_path / name)
    rows = {"size": {"max": 10.0}, "region": ["bern", "Zürich"], "adult": [True, False]}
    sample = read(tmp_path / name, covariates=["size"], categorical=["size"], rows=rows).sample
    assert list(sample.y["assets"]) == list(survey.query("size <= 10 and region != 'Genève'").assets)
    assert list(sample.w["size"].cat.categories) == ["1", "2", "10"]
    with pytest.raises(InputError, match="'region' never has the value 'Basel'"):
        read(tmp_path / name, rows={"region": "Basel"})


def test_integer_weights_give_what_repeated_rows_give(survey, tmp_path):
    survey = survey.assign(**{"a b; rm": survey.index % 3})
    survey.to_csv(tmp_path / "a.csv")
    survey.loc[survey.index.repeat(survey["a b; rm"])].to_csv(tmp_path / "b.csv")
    weighted, repeated = read(tmp_path / "a.csv", weights="a b; rm"), read(tmp_path / "b.csv")
    assert slope(weighted.sample) == pytest.approx(slope(repeated.sample))


def test_card_keeps_rows_that_lack_only_unused_columns(card, card_controls, tmp_path):
    card.to_csv(tmp_path / "a.csv")
    roles = {
        "outcome": ["lwage"],
        "treatment": ["educ"],
        "instrument": ["nearc4"],
        "covariates": card_controls,
    }
    sample = ingest(tmp_path / "a.csv", **roles).sample
    assert (len(sample), slope(sample)) == (3010, pytest.approx(0.1315, abs=5e-5))


def test_the_shipped_survey():
    roles = {"outcome": ["nettfa"], "treatment": ["p401k"], "instrument": ["e401k"]}
    sample = ingest(
        public_file("401ksubs.csv").find(), **roles, covariates=["inc", "age", "marr", "fsize"]
    ).sample
    assert (len(sample), slope(sample)) == (9275, pytest.approx(8.4055, abs=5e-5))


@pytest.mark.parametrize(("covariates", "expected"), [([], 0.9443), (["lat_abst"], 0.9957)])
def test_colonial_origins(public_data, covariates, expected):
    roles = {"outcome": ["logpgp95"], "treatment": ["avexpr"], "instrument": ["logem4"]}
    sample = ingest(
        public_data / "maketable4.dta", **roles, covariates=covariates, rows={"baseco": 1.0}
    ).sample
    assert (len(sample), slope(sample)) == (64, pytest.approx(expected, abs=5e-5))


def test_quarter_of_birth_is_an_informative_text_instrument(public_data):
    roles = {"outcome": ["lwage"], "treatment": ["education"], "instrument": ["qob"]}
    sample = ingest(public_data / "ak1991.csv.gz", **roles).sample
    assert (len(sample), sample.shape.instrument_width) == (329_509, 3)
    assert list(diagnose(sample)["diagnostics"].status[:2]) == ["ok", "ok"]


def test_unnamed_row_names_never_shift_the_columns(survey, tmp_path):
    survey.loc[0, "income"] = np.nan
    (tmp_path / "a.csv").write_text(survey.to_csv(index_label=False))
    with pytest.raises(InputError, match="row 3 has 7 cells where the header has 6"):
        read(tmp_path / "a.csv")


def test_a_row_of_means_is_refused_above_other_summaries(survey, tmp_path):
    (tmp_path / "a.csv").write_text(as_text(survey) + "Mean,0,13,,,45000\nSD,1500,1.4,,,26000\n")
    with pytest.raises(InputError, match="row 62, 'Mean', sums up"):
        read(tmp_path / "a.csv")


def test_codes_are_neither_split_nor_merged_by_their_zeros(survey, tmp_path):
    villages = [f"{row % 10}{'.0' * (row >= 30)}" for row in range(60)]
    (tmp_path / "a.csv").write_text(as_text(survey.assign(village=villages, item=["1.1", "1.10"] * 30)))
    assert read(tmp_path / "a.csv", clusters="village").sample.clusters.max() + 1 == 10
    chosen = read(tmp_path / "a.csv", categorical=["item"], rows={"item": "1.10"}).sample
    assert list(chosen.y["assets"]) == list(survey["assets"][1::2])
