import json
import shutil
import socket
import sys
import zipfile
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest
import yaml
from rocrate.rocrate import ROCrate

from divcore.execution.locks import lock_of
from divcore.execution.workspace import set_up
from divcore.steps.prepare import prepare
from divcore.steps.runner import run_task
from divcore.store.checksums import file_checksum, folder_checksums
from divcore.store.entries import Store
from divcore.study.loading import load_study, narrow


@pytest.fixture(scope="module")
def doubled(project, original, finish, tmp_path_factory):
    """A later run, beside a copy of the first: wages doubled, OLS left out."""
    folder = shutil.copytree(project, tmp_path_factory.mktemp("later") / "project")
    rows = pd.read_csv(folder / "wages.csv")
    rows.assign(wage=2 * rows.wage).to_csv(folder / "wages.csv", index=False)
    study = folder / "study.yaml"
    study.write_text(study.read_text().replace(str(project), str(folder)))
    return finish(narrow(load_study(study), methods=["2sls"]), folder / "results")


def test_diff_says_what_changed_and_how_far_estimates_moved(original, doubled, divcore):
    status, printed = divcore("diff", original.folder, doubled.folder)
    effect = pd.read_csv(original.folder / "tables/effects.csv").query("dataset == 'own'").estimate.iloc[0]
    assert status == 0
    for expected in [
        "methods.ols: {} -> (none)",
        "own, wages.csv: SHA-256",
        "own: the fits saw other data",
        "own, ols: only in the first run",
        f"own, 2sls, wage on school: average effect {effect:.6g} -> {2 * effect:.6g}",
        "own, 2sls, wage on school: mean curve moved",
    ]:
        assert expected in printed
    assert "toy[n=100], 2sls" not in printed


def test_a_run_does_not_differ_from_its_copy(original, run, divcore):
    assert all(line.endswith(": the same") for line in divcore("diff", original.folder, run)[1].splitlines())


def test_a_row_is_traced_to_its_fits_and_data(run, project, divcore):
    pooled = yaml.safe_load(divcore("trace", run, "effects", 2)[1])
    assert [(fit["seed"], fit["data"]["n"]) for fit in pooled["fits"]] == [(0, 100), (1, 100)]
    assert pooled["row"]["fit_keys"].split() == [fit["fit_key"] for fit in pooled["fits"]]
    last = len(pd.read_csv(run / "tables/curves.csv")) + 1
    (fit,) = yaml.safe_load(divcore("trace", run, "curves.csv", last)[1])["fits"]
    assert (fit["class"], fit["data"]["sha256"]) == ("OLS", file_checksum(project / "wages.csv"))
    assert divcore("trace", run, "curves", last + 1)[0] == divcore("trace", run, "../config", 2)[0] == 2


def test_an_export_is_a_crate_without_private_things_that_passes_its_audit(run, project, divcore, tmp_path):
    assert divcore("export", run, tmp_path / "a.zip")[0] == 0
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        archive.extractall(tmp_path / "unpacked")
    files = folder_checksums(tmp_path / "unpacked")
    assert not [name for name in files if name.startswith(("models/own", "data/"))]
    private = [str(project), str(Path.home()) + "/", sys.prefix + "/", f'"{socket.gethostname()}"']
    for name in files:
        content = (tmp_path / "unpacked" / name).read_bytes()
        assert not [text for text in private if text.encode() in content], name
    crate = ROCrate(tmp_path / "unpacked")
    assert {part.id for part in crate.data_entities} == files.keys() - {"ro-crate-metadata.json"}
    assert crate.get("tables/effects.csv")["sha256"] == files["tables/effects.csv"]
    assert divcore("audit", tmp_path / "unpacked")[0] == 0
    assert divcore("export", run, tmp_path / "a.zip")[0] == divcore("export", run, run / "a.zip")[0] == 2


def test_an_export_with_data_recomputes_on_its_own(original, divcore, tmp_path):
    assert divcore("export", original.folder, tmp_path / "a.zip", "--include-data")[0] == 0
    shutil.unpack_archive(tmp_path / "a.zip", tmp_path / "unpacked")
    assert json.loads((tmp_path / "unpacked/manifest.json").read_text())["holds_user_rows"]
    status, printed = divcore("audit", tmp_path / "unpacked", "--recompute", "--dataset", "own")
    assert (status, "identical" in printed) == (0, True)


def test_an_unpacked_export_reruns_as_its_readme_says(original, divcore, finish, tmp_path):
    assert divcore("export", original.folder, tmp_path / "a.zip", "--include-data")[0] == 0
    shutil.unpack_archive(tmp_path / "a.zip", unpacked := tmp_path / "unpacked")
    assert "divcore run config.yaml" in (unpacked / "README.md").read_text()
    again = finish(load_study(unpacked / "config.yaml"), unpacked / "results").folder
    assert all(line.endswith("the same") for line in divcore("diff", unpacked, again)[1].splitlines())
    assert (again / "tables/effects.csv").read_bytes() == (unpacked / "tables/effects.csv").read_bytes()
    assert divcore("audit", unpacked)[0] == 0


@pytest.mark.parametrize(
    "licence", [[], ["--license", "https://example.org/terms"], ["--license", "CC BY 4.0"]]
)
def test_an_export_meets_each_must_of_ro_crate(original, divcore, tmp_path, licence):
    assert divcore("export", original.folder, tmp_path / "a.zip", "--include-data", *licence)[0] == 0
    archive = zipfile.ZipFile(tmp_path / "a.zip")
    metadata = json.loads(archive.read("ro-crate-metadata.json").decode("utf-8"))
    graph = {entity["@id"]: entity for entity in metadata["@graph"]}
    descriptor, root = graph["ro-crate-metadata.json"], graph["./"]
    assert len(graph) == len(metadata["@graph"]) and all("@type" in entity for entity in graph.values())
    assert metadata["@context"] == descriptor["conformsTo"]["@id"] + "/context"
    assert (descriptor["@type"], descriptor["about"], root["@type"]) == (
        "CreativeWork",
        {"@id": "./"},
        "Dataset",
    )
    assert root["name"] and root["description"] and datetime.fromisoformat(root["datePublished"])
    assert graph[root["license"]["@id"]].keys() >= {"name", "description"}
    for entity in graph.values():  # flattened, and every local reference is described
        values = [
            part for value in entity.values() for part in (value if isinstance(value, list) else [value])
        ]
        for link in (value for value in values if isinstance(value, dict)):
            assert link.keys() == {"@id"} and (link["@id"] in graph or link["@id"].startswith("https://"))
    files = {name for name, entity in graph.items() if entity["@type"] == "File"}
    assert files == {part["@id"] for part in root["hasPart"]}
    assert {unquote(name) for name in files} <= set(archive.namelist())
    assert not [name for name in graph if " " in name]
    action = graph[root["mentions"]["@id"]]
    assert graph[action["instrument"]["@id"]].keys() >= {"name", "url", "version"}
    assert datetime.fromisoformat(action["endTime"])
    assert graph["config.yaml"]["encodingFormat"] == "application/yaml"


def test_runs_are_listed_oldest_first(original, doubled, divcore):
    results = ["--results", doubled.store.results]
    listed = divcore("runs", *results)[1].splitlines()[1:]
    assert [Path(line).name for line in listed] == [original.folder.name, doubled.folder.name]
    assert divcore("runs", "audited", "--latest", *results) == (0, f"{doubled.folder}\n")
    assert divcore("runs", "other", "--latest", *results)[0] == 2


@pytest.fixture
def store(doubled, tmp_path):
    return Store(shutil.copytree(doubled.store.results, tmp_path / "results"))


def test_clean_shows_first_and_frees_only_what_no_run_needs(store, original, doubled, divcore):
    shutil.rmtree(store.run_folder("audited", original.folder.name))
    (store.root / "partial/killed").mkdir()
    before = folder_checksums(store.results)
    assert "Nothing was deleted" in divcore("clean", "--results", store.results)[1]
    assert folder_checksums(store.results) == before

    assert divcore("clean", "--delete", "--results", store.results)[0] == 0
    left = {path.name for path in store.root.glob("*/*") if path.is_dir()}
    assert left == doubled.plan.work.keys() - {doubled.plan.run_id}
    assert divcore("audit", store.run_folder("audited", doubled.folder.name))[0] == 0


def test_clean_spares_running_and_interrupted_runs(store, project, divcore):
    run = prepare(narrow(load_study(project / "study.yaml"), seeds=3), store.results)
    set_up(run, run.jobs(True))
    made = run.missing()[0].task
    run_task(store, made)
    clean = ["clean", "--delete", "--results", store.results]
    with lock_of(run.workspace):
        assert divcore(*clean, "--unfinished")[0] == 2
    assert divcore(*clean)[0] == 0
    assert store.record(made.kind, made.key)
    assert divcore(*clean, "--unfinished")[0] == 0
    assert not store.record(made.kind, made.key)


def test_clean_stops_at_a_manifest_that_it_cannot_read(store, doubled, divcore):
    (store.run_folder("audited", doubled.folder.name) / "manifest.json").write_text("{")
    assert divcore("clean", "--delete", "--results", store.results)[0] == 2
