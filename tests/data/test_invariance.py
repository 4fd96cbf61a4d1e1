"""Units, offsets, order, names and the file's format change no estimate or error."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from divcore.data.ingest import ingest
from divcore.methods.two_stage import TwoStageLeastSquares

WRITERS = {
    "a.csv": lambda d, path: d.to_csv(path, index=False),
    "a.tsv": lambda d, path: d.to_csv(path, index=False, sep="\t", decimal=",", encoding="utf-16"),
    "a.parquet": pd.DataFrame.to_parquet,
    "a.dta": lambda d, path: d.to_stata(path, version=118),
}
NUMBERS = ["y", "x", "z", "age", "twice"]


def households():
    rng = np.random.default_rng(0)
    z, h, e, age = rng.normal(size=(4, 120))
    region, judge = rng.choice(list("abc"), (2, 120))
    x = z + h + age + (judge == "a")
    columns = {"y": 2 * x - h + e + (region == "b"), "x": x, "z": z, "age": age, "twice": 2 * age}
    labels = {"region": region, "judge": judge, "town": [f"t{row % 20}" for row in range(120)]}
    return pd.DataFrame(columns | labels | {"mass": rng.uniform(1, 3, 120)})


def answer(path, covariates, instruments, step=1.0):
    roles = {"outcome": ["y"], "treatment": ["x"], "instrument": instruments, "covariates": covariates}
    sample = ingest(path, **roles, weights="mass", clusters="town").sample
    assert len(sample.dropped) == 1
    model = TwoStageLeastSquares().fit_sample(sample)
    return np.array([model.ate(step, 0), model.standard_error("ate", step, 0)])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("invariance")
    households().to_csv(folder / "plain.csv")
    return folder, answer(folder / "plain.csv", ["age", "twice", "region"], ["z", "judge"])


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    scales=st.fixed_dictionaries(dict.fromkeys([*NUMBERS, "mass"], st.sampled_from([1, 1e-9, 0.3, 1e12]))),
    shifts=st.fixed_dictionaries(dict.fromkeys(NUMBERS, st.sampled_from([0, -7, 2000, 1e7]))),
    covariates=st.permutations(["age", "twice", "region"]),
    instruments=st.permutations(["z", "judge"]),
    levels=st.permutations(["Zug", "a b", "Ñ", "None", "<b>"]),
    name=st.sampled_from(list(WRITERS)),
    seed=st.integers(0, 100),
)
def test_nothing_changes_that_should_not(plain, scales, shifts, covariates, instruments, levels, name, seed):
    (folder, expected), data = plain, households()
    for column, scale in scales.items():
        data[column] = (data[column] + shifts.get(column, 0)) * scale
    data[["region", "judge"]] = data[["region", "judge"]].map(dict(zip("abc", levels, strict=False)).get)
    WRITERS[name](
        data.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed), folder / name
    )
    found = answer(folder / name, covariates, instruments, scales["x"]) / scales["y"]
    assert found == pytest.approx(expected, rel=1e-5)
