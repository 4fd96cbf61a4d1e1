"""What must not change DIV's answer, and what must hold of every answer."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from divcore import DIV, FitError, InputError
from divcore.data.sample import make_sample

LEVELS = [0.1, 0.5, 0.9]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    z, h, ex, ey, age = rng.standard_normal((5, 600))
    region = rng.choice(["north", "south", "west"], 600)
    x = (3 * (z > 0) - 1.5 + h + ex > 0) * 1
    y = np.exp(0.5 * x + 0.3 * age + 0.4 * (region == "south") + 0.4 * h + 0.3 * ey)
    return pd.DataFrame({"y": y, "x": x, "z": (z > 0) * 1, "age": age, "region": region})


def fitted(rows, covariates=("age", "region"), **options):
    return DIV(**options).fit(rows["y"], rows["x"], rows["z"], rows[list(covariates)])


@pytest.fixture(scope="module")
def model(rows):
    return fitted(rows, replicates=3)


@pytest.mark.parametrize("coding", [(1, 2), (-1, 1), (False, True), ("no", "yes")])
def test_coding_of_binary_columns(rows, model, coding):
    recoded = rows.assign(**{name: rows[name].map(dict(enumerate(coding))) for name in "xz"})
    assert fitted(recoded).ate(coding[1], coding[0]) == pytest.approx(model.ate(1, 0), rel=1e-6)


def test_units_and_offsets(rows, model):
    other = fitted(rows.assign(y=rows["y"] * 1000, age=rows["age"] * 12 + 1e9))
    assert other.qte(1, 0, LEVELS) == pytest.approx(1000 * model.qte(1, 0, LEVELS), rel=1e-3)


def test_row_order_and_redundant_columns(rows, model):
    messy = rows.sample(frac=1, random_state=0).assign(one=1.0, months=lambda rows: rows["age"] * 12)
    other = fitted(messy.set_axis([0] * len(rows)), ["age", "region", "one", "months"])
    assert other.qte(1, 0, LEVELS) == pytest.approx(model.qte(1, 0, LEVELS), rel=1e-9)


def test_one_row_with_reordered_columns_matches_the_batch(rows, model):
    batch = model.sample(rows["x"][:5], rows[["age", "region"]][:5], draws=50)
    alone = model.sample(rows["x"][3:4], rows[["region", "age"]][3:4], draws=50)
    assert alone[0] == pytest.approx(batch[3], rel=1e-9)


def test_unseen_level_is_named(model):
    with pytest.raises(InputError, match=r"region.*east"):
        model.mean([1], {"age": 0, "region": "east"})


def test_category_with_one_row_survives_the_bootstrap(rows, model):
    rare = fitted(rows.assign(region=["island", *rows["region"][1:]]), replicates=4)
    assert rare.ate(1, 0) == pytest.approx(model.ate(1, 0), rel=0.1)
    assert 0 < rare.standard_error("ate", 1, 0) < 0.5


def test_saved_model_gives_identical_answers(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = DIV.load(tmp_path / "model")
    assert np.array_equal(loaded.sample([0, 1]), model.sample([0, 1]))
    assert np.array_equal(loaded.interval("qte", 1, 0, LEVELS), model.interval("qte", 1, 0, LEVELS))


def test_seed_sets_draws_and_leaves_global_state_alone(rows, model):
    state = torch.get_rng_state()
    other = fitted(rows, seed=1)
    assert not np.array_equal(other.sample([1]), model.sample([1]))
    assert other.mean([1]) == pytest.approx(model.mean([1]), rel=0.01)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("replicates", [0, 3])
def test_starting_from_another_seeds_fit_gives_the_same_file(rows, tmp_path, replicates):
    sample = make_sample(rows["y"], rows["x"], rows["z"], rows["age"], clusters=np.arange(600) // 4)
    DIV(seed=7, replicates=2).fit_sample(sample).save(tmp_path / "other")
    DIV(replicates=replicates).fit_from(DIV.load(tmp_path / "other"), sample).save(tmp_path / "shared")
    DIV(replicates=replicates).fit_sample(sample).save(tmp_path / "alone")
    assert (tmp_path / "shared").read_bytes() == (tmp_path / "alone").read_bytes()


def test_draws_at_different_points_are_independent():
    z, h, ex, ey = np.random.default_rng(0).standard_normal((4, 500))
    x = z + h + ex
    assert np.std(DIV().fit(x - 2 * h + ey, x, z).sample(x, draws=1)[:, 0] - x) == pytest.approx(
        2.24, rel=0.2
    )


def test_draws_at_different_points_take_different_covariates():
    z, h, e, w = np.random.default_rng(0).standard_normal((4, 500))
    model = DIV().fit(10 * w + z + h + e, z + h, z, w)
    assert np.std(model.sample(np.linspace(0, 0.1, 400), draws=1)) == pytest.approx(10, rel=0.15)


def test_average_over_covariates_is_that_of_the_rows():
    z, h, e, *w = np.random.default_rng(0).standard_normal((6, 25_000))
    w = np.transpose(w)
    model = DIV(linear=True).fit(w @ [30, 20, 10] + z + h + e, z + h, z, w)
    assert model.mean([0]) == pytest.approx(model.mean([0], w.mean(axis=0)), abs=0.005)


@pytest.mark.parametrize(("rows", "copies"), [(1000, 1), (6000, 1), (3000, 10)])
def test_error_of_a_mean_counts_the_sampling_of_covariates(rows, copies):
    z, h, e, w = np.random.default_rng(0).standard_normal((4, rows))
    clusters = np.arange(rows) // copies
    model = DIV(replicates=40, linear=True).fit(
        50 * w[clusters] + z + h + e, z + h, z, w[clusters], None, clusters
    )
    assert model.standard_error("mean", [0])[0] == pytest.approx(50 * (copies / rows) ** 0.5, rel=0.3)
    assert model.standard_error("ate", 1, 0) < 3 * rows**-0.5


def test_interval_without_replicates_says_what_to_do(rows):
    with pytest.raises(InputError, match="replicates=100"):
        fitted(rows, covariates=["age"]).interval("ate", 1, 0)


def test_non_finite_loss_fails_the_fit(rows, monkeypatch):
    monkeypatch.setattr("divcore.div.training.score.ndtr", lambda noise: noise * torch.nan)
    with pytest.raises(FitError, match="non-finite"):
        fitted(rows)


def test_long_fit_reports_progress(rows, monkeypatch, capsys):
    monkeypatch.setattr("divcore.div.progress.QUIET_SECONDS", 0)
    fitted(rows, covariates=["age"], replicates=2)
    assert "bootstrap refit 2 of 2" in capsys.readouterr().err


def test_needs_only_the_numeric_libraries():
    code = """
import sys, numpy as np
sys.modules.update(dict.fromkeys("pydantic linearmodels matplotlib safetensors yaml snakemake".split()))
from divcore import DIV
z, h, e = np.random.default_rng(0).standard_normal((3, 300))
assert abs(DIV().fit(z + h + e, z + h, z).ate(1, 0) - 1) < 0.3
"""
    subprocess.run([sys.executable, "-c", code], check=True)


SHAPES = {
    "plain": lambda v: v,
    "skewed": np.exp,
    "zeros": lambda v: np.maximum(v, 0),
    "zeros inside": lambda v: np.where(np.abs(v) < 0.4, 0, v),
    "top-coded": lambda v: np.minimum(v, 1),
    "whole": np.round,
    "negative counts": lambda v: -np.round(np.exp(v / 2)),
    "binary": lambda v: 1.0 * (v > 0),
    "cubed": lambda v: v**3,
}


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(
    treatment=st.sampled_from(sorted(SHAPES)),
    outcome=st.sampled_from(sorted(SHAPES)),
    size=st.sampled_from([60, 250]),
    noise=st.sampled_from([0, 0.5]),
    seed=st.integers(0, 1000),
)
def test_any_column_types_give_one_coherent_distribution(treatment, outcome, size, noise, seed):
    z, h, ex, ey = np.random.default_rng(seed).standard_normal((4, size))
    x = SHAPES[treatment](z + 0.3 * h + 0.3 * ex)
    y = SHAPES[outcome]((x - x.mean()) / x.std() + noise * (h + ey))
    model = DIV(replicates=2).fit(y, x, z)
    points = np.quantile(x, [0.2, 0.8], method="nearest")
    quantiles = model.quantile(points, LEVELS)
    assert (np.diff(quantiles) >= 0).all()
    assert (model.cdf(points[:1], quantiles[0] + 1e-9)[0] >= LEVELS).all()
    assert (np.abs(model.mean(points) - y.mean()) < np.ptp(y)).all()
    assert np.isfinite(model.standard_error("mean", points)).all()
