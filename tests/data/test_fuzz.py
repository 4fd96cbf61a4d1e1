"""Whatever is typed or saved, the outcome is a result or an InputError."""

import contextlib
import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divcore.cli import fit
from divcore.data.ingest import ingest
from divcore.data.sample import make_sample
from divcore.data.selection import selected
from divcore.errors import InputError
from divcore.estimate.checks import check_questions
from divcore.study.cases import expand
from divcore.study.loading import load_study, parse_study
from divcore.study.yaml_io import read_value, to_yaml

fuzz = settings(max_examples=120, deadline=None, derandomize=True, database=None)
refusable = contextlib.suppress(InputError)

ROWS = np.arange(40)
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=list("yxza")).assign(
    g=np.array(list("fm"))[ROWS % 2],
    k=pd.Categorical.from_codes(ROWS % 3, ["lo", "mid", "hi"], ordered=True),
    b=ROWS % 5 == 0,
    n=pd.array(ROWS % 7, "Int64"),
)
SAMPLES = [make_sample(FRAME.y, FRAME[x], FRAME.z, FRAME[list("agbn")]) for x in (["x"], ["k"], ["x", "k"])]
DATASET = {"file": "a.csv", "outcome": "y", "treatment": "x", "instrument": "z", "covariates": ["a", "g"]}
STUDY = {
    "name": "s",
    "seeds": [0, 1],
    "methods": {"2sls": {}, "mine": {"method": "div", "replicates": 2}},
    "questions": {"contrasts": [{"x0": 0, "x1": 1}], "groups": {"f": {"among": {"a": {"min": 0}}}}},
    "datasets": {
        "own": DATASET | {"rows": {"g": ["f"]}, "truth": {"simulate": "illustration"}, "missing": ["NA"]},
        "made": {"simulate": "weak_instrument", "n": 100, "alpha": [0, 1]},
    },
}


def texts(words, *pieces):
    return st.lists(st.sampled_from([*words.split(" "), " ", *pieces]), max_size=5).map("".join)


VALUES = texts("0 1 2 01 .5 -1 1e999 nan inf f lo hi yes true 1_0 ² ٣ .. , , = \0", "9" * 400)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | VALUES
KEYS = st.sampled_from([*"xkagbn", "min", "max", "x0", "among", "method", "simulate", "file", "", 1, None])
JUNK = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


def ask(questions, sample):
    study = parse_study({"name": "s", "datasets": {"d": DATASET}, "questions": questions}, Path(), "s")
    check_questions(study.study.questions, sample)


@fuzz
@given(st.sampled_from([*"agkbnq", ""]), VALUES, JUNK)
def test_conditions(column, text, junk):
    conditions = [{column: junk}]
    with refusable:
        conditions.append(fit._selection("--rows", [f"{column}={text}"]))
    for condition in conditions:
        with refusable:
            study = parse_study({"name": "s", "datasets": {"d": DATASET | {"rows": condition}}}, Path(), "s")
            if set(rows := study.study.datasets["d"].model_dump()["rows"]) <= set(FRAME):
                assert selected(FRAME, rows).any()
        for key in ("among", "at"):
            with refusable:
                ask({"groups": {"some": {key: condition}}}, SAMPLES[0])


@fuzz
@given(st.sampled_from(SAMPLES), VALUES, JUNK, JUNK)
def test_contrasts_and_thresholds(sample, text, x0, x1):
    with refusable:
        ask({"contrasts": [fit._contrast(text)]}, sample)
    for questions in ({"contrasts": [{"x0": x0, "x1": x1}]}, {"thresholds": [x0]}):
        with refusable:
            ask(questions, sample)


def places(content, path=()):
    keys = content if isinstance(content, dict) else range(len(content)) if isinstance(content, list) else ()
    return [place for key in keys for place in [(*path, key), *places(content[key], (*path, key))]]


@fuzz
@given(st.sampled_from(places(STUDY)), JUNK)
def test_a_study_with_any_value_in_any_place(place, junk):
    part = study = copy.deepcopy(STUDY)
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = junk
    with refusable:
        expand(parse_study(study, Path(), "s"))


TAGS = [f"!!{tag} " for tag in ("int", "float", "bool", "set", "binary", "timestamp", "python/name:len")]
MARKS = texts("\n \t : - [ ] { } , ' \" # &a *a <<: ? | > % --- \\U99999999 \0 1_ 0x", *TAGS, "9" * 5000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def spliced(text, at, length, insert):
    start = at % len(text)
    return text[:start] + insert + text[start + length :]


@fuzz
@given(st.integers(0, 1000), st.integers(0, 5), MARKS)
def test_a_study_file_with_a_slip_anywhere(folder, at, length, marks):
    (folder / "s.yaml").write_text(spliced(to_yaml(STUDY), at, length, marks), encoding="utf-8")
    with refusable:
        expand(load_study(folder / "s.yaml"))
    with refusable:
        read_value(marks)


@settings(fuzz, max_examples=50)
@given(st.sampled_from(",; "), st.integers(0, 2000), st.integers(0, 5), MARKS | VALUES)
def test_a_table_with_a_slip_anywhere(folder, delimiter, at, length, marks):
    text = FRAME.round(2).to_csv(index=False, sep=delimiter)
    (folder / "a.csv").write_text(spliced(text, at, length, marks), encoding="utf-8")
    with refusable:
        ingest(folder / "a.csv", outcome=["y"], treatment=["x"], instrument=["z"], covariates=list("agkbn"))
