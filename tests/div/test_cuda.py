"""The CUDA path against the CPU. These are skipped without a GPU."""

import numpy as np
import pytest
import torch

from divcore import DIV
from divcore.study.registry import METHODS, SCENARIOS, load_class

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
LEVELS = [0.1, 0.5, 0.9]


def simulated(design, rows):
    return load_class(SCENARIOS[design])(n=rows).simulate(np.random.default_rng(0))


def answers(model, sample):
    x = sample.x.drop_duplicates().iloc[:2]
    return np.r_[model.quantile(x, LEVELS).ravel(), model.standard_error("mean", x).ravel()]


@pytest.mark.parametrize(
    ("design", "rows"),
    [*((design, 1500) for design in SCENARIOS if design != "irrelevant_instrument"), ("heavy_tails", 60_000)],
)
def test_div_agrees_with_the_cpu(design, rows):
    sample = simulated(design, rows)
    on_cpu, on_gpu = (DIV(device=device, replicates=3).fit_sample(sample) for device in ("cpu", "cuda"))
    assert answers(on_gpu, sample) == pytest.approx(answers(on_cpu, sample), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("design", ["heavy_tails", "illustration", "quantile_effects"])
def test_div_repeats_to_the_byte_and_its_file_opens_on_the_cpu(design, tmp_path):
    sample = simulated(design, 300_000)
    for name in "ab":
        (model := DIV(device="cuda", replicates=2).fit_sample(sample)).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert answers(DIV.load(tmp_path / "a"), sample) == pytest.approx(answers(model, sample), rel=1e-6)


@pytest.mark.parametrize("name", [name for name in METHODS if load_class(METHODS[name]).uses_torch])
def test_each_method_repeats_itself_and_comes_close_to_the_cpu(name):
    sample = simulated("quantile_effects" if name == "dive" else "small_sample", 2000)
    settings = {"epochs": 200} if name == "div_reference" else {}
    first, second, on_cpu = (
        load_class(METHODS[name])(device=device, **settings).fit_sample(sample).ate(1, 0)
        for device in ("cuda", "cuda", "cpu")
    )
    assert first == second
    # The two devices draw different random numbers.
    assert first == pytest.approx(on_cpu, abs=0.2 * sample.y.std().item())
