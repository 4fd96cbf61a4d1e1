import json
import random
import shutil

import pytest

from divcore.audit.integrity import check_files
from divcore.store.checksums import folder_checksums, sealed_json
from divcore.store.runs import read_manifest

FUZZ_TRIALS = 60


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


def test_a_moved_run_passes_and_is_not_changed(run, divcore):
    before = folder_checksums(run)
    status, printed = divcore("audit", run)
    assert (status, printed.splitlines()[-1]) == (0, "Audit passed.")
    assert "Libraries: the same" in printed
    assert folder_checksums(run) == before


def test_a_changed_byte_in_each_kind_of_file_is_named(run, divcore):
    kinds = {path.suffix: path for path in run.rglob("*") if path.is_file()}
    assert kinds.keys() == {".csv", ".tex", ".png", ".pdf", ".html", ".yaml", ".txt", ".json", ".safetensors"}
    for path in kinds.values():
        flip(path, path.stat().st_size // 2)
        status, printed = divcore("audit", run)
        assert status == 1
        assert f"changed: {path.relative_to(run)}" in printed
        flip(path, path.stat().st_size // 2)


def test_no_byte_of_the_manifest_goes_unchecked(run):
    size = (run / "manifest.json").stat().st_size
    for place in [*range(0, size, size // 60), size - 1]:
        flip(run / "manifest.json", place)
        assert "manifest.json" in check_files(run).changed
        flip(run / "manifest.json", place)


def test_missing_and_extra_files_are_named(run, divcore):
    (run / "tables/effects.csv").rename(run / "tables/\x1b[2Jother.csv")
    status, printed = divcore("audit", run)
    assert status == 1
    assert "missing: tables/effects.csv" in printed
    assert "extra: tables/" in printed
    assert "\x1b" not in printed
    (run / "manifest.json").unlink()
    status, printed = divcore("audit", run)
    assert (status, "missing: manifest.json" in printed) == (1, True)


def test_other_code_and_libraries_are_reported_without_failing(run, divcore, forge):
    manifest = read_manifest(run)
    forge(
        run,
        code=manifest["code"] | {"divcore/seeds.py": "0"},
        libraries=manifest["libraries"] | {"numpy": "1"},
    )
    status, printed = divcore("audit", run)
    assert status == 0
    assert "divcore/seeds.py edited" in printed
    assert f"numpy: 1 -> {manifest['libraries']['numpy']}" in printed


@pytest.mark.parametrize("command", [["audit"], ["export"], ["trace", "effects", 2]])
def test_a_newer_format_and_a_folder_that_is_no_run_are_bad_input(run, divcore, command):
    manifest = (run / "manifest.json").read_text()
    (run / "manifest.json").write_text(manifest.replace('"format_version": 1', '"format_version": 99', 1))
    status, printed = divcore(command[0], run, *command[1:])
    assert (status, "Upgrade divcore" in printed) == (2, True)
    shutil.rmtree(run)
    assert divcore(command[0], run, *command[1:])[0] == 2


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        keys = list(value) if isinstance(value, dict) else range(len(value))
        for key in keys[:2] if path[-1:] in (("code",), ("libraries",)) else keys:
            yield from places(value[key], (*path, key))


def test_a_resealed_manifest_of_any_form_gives_a_result_or_a_refusal(run, divcore, tmp_path):
    rng, intact = random.Random(0), (run / "manifest.json").read_bytes()
    paths = list(places(json.loads(intact)))[1:]
    odd = [None, True, -1, 1.5, "", "..", "a\0", [], [[]], {}, {"a": None}]
    for trial in range(FUZZ_TRIALS):
        part = manifest = json.loads(intact)
        depth = rng.choice([1, 2, 3, 3, 4, 5])
        *parents, key = rng.choice([path for path in paths if len(path) == depth])
        for parent in parents:
            part = part[parent]
        part[key] = rng.choice(odd)
        if rng.random() < 0.3:
            del part[key]
        (run / "manifest.json").write_bytes(sealed_json(manifest))
        commands = [
            ["audit"],
            ["trace", "effects", rng.choice([2, 4])],
            ["diff", run],
            ["export", tmp_path / f"{trial}.zip"],
        ]
        command, *rest = rng.choice(commands)
        assert divcore(command, run, *rest)[0] in (0, 1, 2)
    for text in ("[" * 100_000, "[]", '{"format_version": 1, "files": NaN}', "\udcff"):
        (run / "manifest.json").write_text(text, errors="surrogateescape")
        assert divcore("audit", run)[0] == 1
