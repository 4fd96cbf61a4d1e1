"""Snakemake's own commands, in a checkout, on a finished run."""

import base64
import html
import re
import shutil
from pathlib import Path

import pytest

from divcore.audit.integrity import check_files
from divcore.execution.conda import environment_text, pinned_versions
from divcore.steps.prepare import prepare
from divcore.store.checksums import folder_checksums
from divcore.study.loading import load_study
from divcore.study.yaml_io import read_value

TEXT = "*a* {{7*7}} `b`_ <i>"


@pytest.fixture
def finished(project, undisturbed):
    """The usual study's results, copied with their times out of order."""
    shutil.copytree(undisturbed.parents[1], project.results, copy_function=shutil.copyfile)
    return project.results / "trial" / undisturbed.name


def test_the_graph_and_the_summary_show_a_finished_study(project, finished):
    graph = project.snakemake("--dag").stdout
    rules = dict(re.findall(r'(\d+)\[label = "(\w+)', graph))
    edges = [(rules[start], rules[end]) for start, end in re.findall(r"(\d+) -> (\d+)", graph)]
    assert edges.count(("ingest", "train")) == edges.count(("train", "sample")) == 2
    assert set(edges) >= {("sample", "compare"), ("baseline", "compare"), ("compare", "report")}

    rows = [line.split("\t") for line in project.snakemake("--summary").stdout.splitlines()[1:]]
    assert {(row[-2], row[-1]) for row in rows} == {("ok", "no update")}
    files = {project.folder / row[0]: row[2] for row in rows}
    assert files[finished / "manifest.json"] == "seal"
    models = {f.read_bytes() for path, rule in files.items() if rule == "train" for f in path.iterdir()}
    assert models == {file.read_bytes() for file in finished.glob("models/*/probe*")}


def test_the_report_has_every_figure_and_table_even_without_the_store(project, finished):
    shutil.rmtree(project.results / "store")
    own = finished / "report.html"
    own.write_text(own.read_text().replace("Figure 1.</b>", f"Figure 1.</b> {html.escape(TEXT)}"))
    project.snakemake("--report", "snakemake.html")
    page = (project.folder / "snakemake.html").read_text()
    for file in (*finished.glob("figures/*.png"), *finished.glob("tables/*.csv")):
        assert f'"{file.name}"' in page
    assert base64.b64encode(next(finished.glob("figures/*.png")).read_bytes()).decode() in page
    assert "Average and quantile effects, pooled over seeds" in page
    assert html.escape(TEXT) in page


def test_forcing_recomputes_and_never_touches_a_finished_run(project, finished):
    before, stored = project.snapshot(finished), folder_checksums(project.results / "store" / "fit")
    project.snakemake("--forcerun", "train")
    assert project.fitted() == [0, 1]
    assert "is finished" in project.snakemake("--forcerun", "seal", status=2).stderr

    (project.orders / "diverge-0").touch()
    (project.orders / "stray-1").touch()
    printed = project.command("run", "study.yaml", "--", "--forceall", status=1).stderr
    assert re.search(r"Job failed: train survey seed 0\n.*not finite", printed)
    assert re.search(r"Job failed: train survey seed 1\n.*other bytes", printed)
    assert folder_checksums(project.results / "store" / "fit") == stored
    project.snakemake("--delete-all-output")
    assert "Nothing to be done" in project.snakemake().stderr
    assert (project.snapshot(finished), check_files(finished).problems) == (before, [])


def test_without_a_store_forced_results_are_held_to_the_manifest(project, finished):
    shutil.rmtree(project.results / "store")
    (project.orders / "stray-1").touch()
    printed = project.command("run", "study.yaml", "--", "--forceall", status=1).stderr
    assert "is not the one that" in printed
    assert not check_files(finished).problems


def test_only_jobs_with_work_run_and_a_damaged_fit_comes_before_the_tables(project):
    datasets = {"d": {"simulate": "small_sample", "n": 100}}
    run = project.study(datasets=datasets, methods=["probe"], seeds=3).compute(until="tables")
    next(run.store.path("fit", run.plan.fits[0]["fit_key"]).glob("model*")).write_text("damaged")
    project.study(datasets=datasets, methods=["probe"], seeds=4)
    printed = project.snakemake("--dry-run", "--config", "results=results").stdout
    assert dict(re.findall(r"^(train|sample) +(\d+)$", printed, re.MULTILINE)) == {
        "train": "2",
        "sample": "1",
    }
    assert re.search(r"rule compare:\n +input: .*models/d-seed-0", printed)


def test_conda_jobs_get_pinned_libraries_and_keys_that_say_so(project):
    environment, pins = read_value(environment_text()), pinned_versions()
    *packages, pip = environment["dependencies"]
    assert f"pytorch-cpu={pins['torch']}" in packages
    assert {f"numpy=={pins['numpy']}", f"matplotlib=={pins['matplotlib']}"} <= set(pip["pip"])
    assert not [line for line in pip["pip"] if line.startswith(("-", "torch=", "divcore"))]

    other = prepare(load_study(project.folder / "study.yaml"), Path(project.results), pins | {"scipy": "0.1"})
    assert other.plan.work.keys() & project.plan().plan.work.keys() == project.keys("data")
