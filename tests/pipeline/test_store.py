import errno
import getpass
import json
import socket
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from divcore.errors import InputError
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.store.checksums import file_checksum, folder_checksums
from divcore.store.entries import Store
from divcore.store.runs import alterations, file_name, read_manifest


def write(store, text):
    with store.writing("fit", "key", {"cpu_seconds": 1.5}) as folder:
        (folder / "file").write_text(text)


def test_any_changed_byte_of_an_entry_is_noticed(tmp_path):
    store = Store(tmp_path)
    write(store, "content")
    for file in store.path("fit", "key").iterdir():
        original = file.read_bytes()
        for place in range(len(original)):
            file.write_bytes(original[:place] + bytes([original[place] ^ 1]) + original[place + 1 :])
            assert store.record("fit", "key") is None
        file.write_bytes(original)
    assert store.record("fit", "key")["cpu_seconds"] == 1.5


def test_a_failed_write_leaves_nothing(tmp_path):
    store = Store(tmp_path)
    with pytest.raises(OSError), store.writing("fit", "key", {}) as folder:
        (folder / "half").write_text("...")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not folder_checksums(tmp_path)


def test_of_two_writers_the_first_to_finish_wins(tmp_path):
    store = Store(tmp_path)
    with store.writing("fit", "key", {}) as folder:
        (folder / "file").write_text("slow")
        write(store, "quick")
    assert (store.read("fit", "key") / "file").read_text() == "quick"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("aA./\\-_ é$", min_size=1), st.text("aA./\\-_ é$", min_size=1))
def test_file_names_are_safe_and_distinct(first, second):
    assert set(file_name(first)) <= set("abcdef0123456789_-")
    assert (file_name(first) == file_name(second)) == (first == second)


def test_the_manifest_covers_every_file_and_traces_every_fit(undisturbed):
    manifest = read_manifest(undisturbed)
    files = folder_checksums(undisturbed)
    del files["manifest.json"]
    assert manifest["files"] == files
    checksum = file_checksum(undisturbed.parents[2] / "survey.csv")
    assert [row["sha256"] for row in manifest["inputs"]] == [checksum]
    for row in pd.read_csv(undisturbed / "tables" / "curves.csv").drop_duplicates("fit_key").itertuples():
        recipe = manifest["entries"][row.fit_key]["recipe"]
        assert (recipe["seed"], manifest["entries"][recipe["data"]]["recipe"]["checksum"]) == (
            row.seed,
            checksum,
        )
    assert manifest["holds_user_rows"]
    assert manifest["user_row_files"] == sorted(name for name in files if name.startswith("models/"))


def test_a_run_folder_names_no_user_host_or_path(project):
    project.study({"file": str(project.folder / "survey.csv")}, save_models=False)
    run = project.compute().folder
    manifest = read_manifest(run)
    assert not manifest["holds_user_rows"]
    assert not (run / "models").exists()
    for file in filter(lambda path: path.is_file(), run.rglob("*")):
        assert project.folder.parent.name.encode() not in file.read_bytes(), file
    for name in (getpass.getuser(), socket.gethostname()):
        assert f'"{name}"' not in json.dumps(manifest)


def test_requirements_pin_what_is_installed(undisturbed):
    lines = (undisturbed / "requirements.txt").read_text().splitlines()[1:]
    pins = {pin.name: pin.specifier for pin in map(Requirement, lines)}
    assert {"torch", "numpy", "snakemake", "matplotlib"} <= pins.keys()
    assert all(version(name) in pin and "+" not in str(pin) for name, pin in pins.items())


def test_a_saved_model_loads_and_gives_the_tables_numbers(undisturbed):
    model = TwoStageLeastSquares.load(undisturbed / "models" / "survey" / "2sls.safetensors")
    curve = pd.read_csv(undisturbed / "tables" / "curves.csv").query(
        "method == '2sls' and statistic == 'mean'"
    )
    np.testing.assert_allclose(model.mean(curve["x"].to_numpy()), curve["value"], atol=1e-6)


def test_a_newer_run_format_gets_a_clear_message(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        read_manifest(tmp_path)


def test_damage_is_rebuilt_but_a_deleted_store_is_not(project):
    run = project.compute()
    before = project.snapshot(run.folder)
    key = next(row["fit_key"] for row in run.plan.fits if (row["method"], row["seed"]) == ("probe", 1))
    model = run.store.path("fit", key) / "model.safetensors"
    original = model.read_bytes()
    model.write_bytes(original[:-1])
    project.compute()
    assert (model.read_bytes(), project.fitted()) == (original, [0, 1, 1])
    run.store.discard(run.store.root / "fit")
    assert project.plan().missing() == []
    assert project.snapshot(run.folder) == before

    (run.folder / "report.html").write_text("edited")
    assert alterations(run.folder) == ["report.html"]
