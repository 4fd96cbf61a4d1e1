import numpy as np
import pytest

from divcore.audit.comparison import read_cells, text_difference
from divcore.audit.recompute import compare_runs
from divcore.audit.restoring import restore_study
from divcore.store.checksums import folder_checksums
from divcore.store.runs import read_manifest


@pytest.fixture(scope="module")
def again(original, finish, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    study = restore_study(original.folder, read_manifest(original.folder), scratch, [], False)
    return finish(study, scratch / "results")


def nudge(run, forge, table, column, factor, **fields):
    """Scale the first number of a column, and its entry in the manifest with it."""
    cell = read_cells(run / table).at[2, column]
    return forge(run, table, cell, repr(float(cell) * factor), **fields)


def test_the_whole_study_recomputes_to_the_same_numbers(run, project, divcore):
    before = folder_checksums(run)
    status, printed = divcore("audit", run, "--recompute", "--data", project, "--cores", 1)
    assert (status, "Recomputed 6 of 6 fits: identical." in printed) == (0, True)
    assert folder_checksums(run) == before


def test_a_table_edited_with_its_manifest_entry_is_caught(run, again, forge, divcore):
    manifest = nudge(run, forge, "tables/effects.csv", "estimate", 1.00001)
    assert divcore("audit", run)[0] == 0
    verdict = compare_runs(run, manifest, again, None)
    assert verdict.outcome == "different"
    assert "tables/effects.csv, row 2 (toy[n=100], 2sls, Y, ate), column estimate" in str(
        verdict.differences[0]
    )
    assert verdict.differences[0].size == pytest.approx(1e-5, rel=1e-3)
    assert verdict.cause.startswith("tables/effects.csv was edited")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("tables/effects.tex", "2SLS", "DIV"),
        ("tables/findings.csv", "+", "-"),
        ("tables/curves.csv", "mean", "quantile"),
        ("tables/league.csv", "1.0", "0.5"),
        ("tables/scores.csv", "\n", "\ntoy\n"),
        ("models/own/2sls.safetensors", "school", "skills"),
        ("report.html", "95%", "99%"),
    ],
)
def test_so_is_any_other_result(run, again, forge, name, old, new):
    verdict = compare_runs(run, forge(run, name, old, new), again, None)
    assert verdict.outcome == "different"
    assert verdict.differences[0].place.startswith(name)


@pytest.mark.parametrize(("factor", "outcome"), [(1.00001, "within tolerance"), (1.1, "different")])
def test_other_hardware_is_allowed_a_tolerance(run, again, forge, factor, outcome):
    hardware = read_manifest(run)["hardware"] | {"cpu": "another"}
    manifest = nudge(run, forge, "tables/effects.csv", "estimate", factor, hardware=hardware)
    for entry in manifest["entries"].values():
        entry["files"].pop("tables/effects.csv", None)
    verdict = compare_runs(run, manifest, again, None)
    assert (verdict.outcome, verdict.tolerance) == (outcome, 1e-3)
    assert verdict.cause.startswith("other hardware")


def test_chosen_fits_are_compared_row_by_row(run, project, divcore, forge):
    options = ["--recompute", "--data", project / "wages.csv"]
    assert "Recomputed 3 of 6 fits: identical." in divcore("audit", run, *options, "--sample", 3)[1]
    nudge(run, forge, "tables/curves.csv", "value", 1.01)
    assert divcore("audit", run, *options, "--dataset", "own")[0] == 0
    status, printed = divcore("audit", run, *options, "--dataset", "toy", "--method", "2sls")
    assert (status, "Largest difference: tables/curves.csv, row 2" in printed) == (1, True)
    assert divcore("audit", run, *options, "--method", "div")[0] == 2


def test_a_moved_input_must_be_pointed_to_and_must_match(run, project, divcore, tmp_path):
    options, content = ["--recompute", "--dataset", "own"], (project / "wages.csv").read_bytes()
    status, printed = divcore("audit", run, *options)
    assert (status, "wages.csv cannot be found" in printed) == (2, True)
    (tmp_path / "renamed").write_bytes(content + b"\n")
    status, printed = divcore("audit", run, *options, "--data", tmp_path / "renamed")
    assert (status, "matches no input" in printed) == (2, True)
    (tmp_path / "renamed").write_bytes(content)
    assert divcore("audit", run, *options, "--data", tmp_path / "renamed")[0] == 0


def test_code_in_a_run_folder_runs_only_on_request(run, divcore, forge):
    forge(run, "config.yaml", "extensions: {}", "extensions: {mine: 'extensions/mine/mine.py:Mine'}")
    status, printed = divcore("audit", run, "--recompute")
    assert (status, "--run-extensions" in printed) == (2, True)


def test_rounding_may_move_the_last_digit_but_no_word():
    assert 0 < text_difference("by 1,204.5 in all", "by 1,204.6 in all") < 1e-12
    assert text_difference("by 1.0", "by 2.0") == pytest.approx(0.45)
    assert text_difference("by +1.0", "by -1.0") == np.inf
