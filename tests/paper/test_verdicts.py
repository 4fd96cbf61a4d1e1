import numpy as np
import pandas as pd
import pytest

from divcore.data.public import public_file as public_copy
from divcore.methods.control_linear import ControlLinear
from divcore.methods.control_spline import ControlSpline
from divcore.paper import slopes
from divcore.paper.claims import SINGLE_CELL_FILE, Claim, claims
from divcore.paper.means import error_on_test_file
from divcore.paper.published import MEAN_ERRORS, public_file
from divcore.paper.verdicts import verdict, verdict_table
from divcore.study.cases import expand
from divcore.study.loading import load_study
from divcore.study.registry import METHODS
from divcore.tables.inputs import Skipped


@pytest.mark.parametrize(
    ("rule", "ours", "expected"),
    [
        ("error", 0.6, "better"),
        ("error", 0.7, "replicated"),
        ("error", 1.5, "replicated"),
        ("error", 1.6, "worse"),
        ("exact", 1.0005, "replicated"),
        ("exact", 0.99, "differs"),
        ("agreement", 0.7, "replicated"),
        ("agreement", 1.35, "differs"),
    ],
)
def test_the_rule(rule, ours, expected):
    assert verdict(Claim("means", "data", "file", "div", "metric", 1.0, rule), ours) == expected


def test_the_table_reports_spread_missing_seeds_and_what_was_not_run():
    dataset = "quantile_effects[scenario=2]"
    fits = pd.DataFrame({"dataset": dataset, "method": ["div_reference"] * 3 + ["dive"]})
    scores = fits[:2].assign(metric="qte_mae", value=[1.0, 2.0])
    skipped = [Skipped("single_cell", "", "no file")]
    table = verdict_table(scores, fits, {dataset: "quantile_effects"}, skipped)

    reference, dive = table[table["dataset"] == dataset].to_dict("records")
    assert (reference["published"], reference["ours"], reference["verdict"]) == (0.59, 1.5, "worse")
    assert (reference["sd"], reference["seeds"]) == (pytest.approx(0.5**0.5), 2)
    assert "1 of 3 seeds" in reference["reason"]
    assert dive["verdict"] == "not identified"
    rest = table[table["dataset"] != dataset]
    assert rest[["dataset", "verdict", "reason"]].drop_duplicates().values.tolist() == [
        ["single_cell", "not run", "no file"]
    ]


def test_coefficient_error_is_euclidean_and_per_unit():
    fit = {"dataset": "two", "method": "div", "estimand": "ate", "group": slopes.EVERYONE}
    effects = pd.DataFrame(
        fit | {"seed": [0, 0, 1, 1], "x0": 1, "x1": [3, 1.5] * 2, "truth": [2, 1] * 2}
    ).assign(value=[2.6, 0.8, np.nan, np.nan])
    np.testing.assert_allclose(slopes.coefficient_errors(effects, ["two"])["value"], [0.5, np.nan])


def test_the_bundled_study_measures_every_claim_on_its_own_source():
    cases = {case.label: case for case in expand(load_study("paper")).cases}
    for claim in claims():
        dataset = cases[claim.dataset].dataset
        assert claim.method in cases[claim.dataset].methods
        assert claim.source == (getattr(dataset, "public", None) or dataset.simulate)
        assert cases[claim.dataset].seeds == list(range(10))
    assert public_copy(SINGLE_CELL_FILE).checksum == "git-blob:2003764252a1e23c0159b0e9f7c5debee313a861"


def test_the_benchmark_study_has_every_fast_method():
    cases = expand(load_study("benchmark")).cases
    assert len(cases) == 16
    assert set(cases[0].methods) == set(METHODS) - {"div_reference"}


def test_quoted_errors_are_the_published_ones(public_data):
    table = pd.read_csv(public_data / "div-paper/published_mse.csv", index_col=0)
    quoted = {
        public_file(design, "train").removeprefix("div-paper/"): row for design, row in MEAN_ERRORS.items()
    }
    pd.testing.assert_frame_equal(pd.DataFrame(quoted).T, table, check_names=False)


@pytest.mark.filterwarnings("ignore::divcore.errors.NotIdentifiedWarning")
@pytest.mark.parametrize("design", MEAN_ERRORS)
def test_control_functions_give_the_published_columns(public_data, design):
    rows = pd.read_csv(public_data / public_file(design, "train"))
    for method in (ControlLinear, ControlSpline):
        model = method().fit(rows["Y"], rows["X"], rows["Z"])
        error = error_on_test_file(model, public_data / public_file(design, "test"))
        assert error == pytest.approx(MEAN_ERRORS[design][method.name], rel=1e-5)
