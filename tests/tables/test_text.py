import csv
import re
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from divcore.tables import text
from divcore.tables.files import RunTables, write_table

NAMES = st.text(
    st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("=+-@'\"\r\n\t,1"), max_size=8
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(NAMES, min_size=1, max_size=4), st.floats(allow_nan=False))
@example(["=1+1", "'=1+1", "NA", "2020", "-1", "-1+A1", "01", "True"], 0.1 + 0.2)
def test_any_name_and_number_survive_a_table_and_none_is_a_formula(names, value):
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder), "trial", pd.DataFrame({"outcome": names, "value": value}))
        read = RunTables(Path(folder))["trial"]
        with Path(folder, "tables/trial.csv").open(encoding="utf-8", newline="") as file:
            cells = [row["outcome"] for row in csv.DictReader(file)]
    assert list(read["outcome"]) == [name.replace("\r", "\n") for name in names]
    assert list(read["value"]) == pytest.approx([value] * len(names), rel=1e-14)
    assert not any(re.match(r"[=+@\t\r]|-(?![\d.]+(e[+-]?\d+)?$)", cell) for cell in cells)


@settings(max_examples=100, derandomize=True)
@given(st.text(st.sampled_from("\\{}$&#^_%~[]<>|\n a1-"), max_size=12))
def test_latex_leaves_no_special_character_active(name):
    harmless = r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[\]]\}|\$-\$"
    assert not re.search(r"[\\{}$&#^_%~\[\]<>|\n]", re.sub(harmless, "", text.latex(name)))


@pytest.mark.parametrize(
    ("value", "scale", "written"),
    [(13086.85, None, "13,087"), (0.94428, None, "0.944"), (-0.0001, 5, "0.00"), (3.2e-9, None, "3.2e-09")],
)
def test_numbers(value, scale, written):
    assert text.number(value, scale) == written


@pytest.mark.parametrize(
    ("values", "written"),
    [
        (["0.0", "1.0"], ["0", "1"]),
        ([5.613636, 7.352273], ["5.61", "7.35"]),
        ([1e9 + 0.25, 1e9 + 0.5], ["1,000,000,000.25", "1,000,000,000.5"]),
        ([1990.0, 2020.0], ["1990", "2020"]),
        (["01", "nan", "high"], ["01", "nan", "high"]),
    ],
)
def test_treatment_values_stay_apart(values, written):
    assert text.settings(values) == written
