"""Computes a run's numbers again, without the store, and gives the verdict."""

import dataclasses
import random
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from divcore.audit.comparison import Difference, compare_cells, compare_tables, read_cells, text_difference
from divcore.audit.environments import Environment
from divcore.audit.integrity import Manifest
from divcore.errors import InputError
from divcore.plan.tasks import Task
from divcore.report.page import write_report
from divcore.steps import compare
from divcore.steps.prepare import Run
from divcore.steps.runner import run_task
from divcore.store.checksums import file_checksum
from divcore.tables.files import TIMED_TABLES
from divcore.tables.text import spreadsheet_safe

# The relative difference allowed when hardware, libraries or code are not those of the run.
TOLERANCE = 1e-3
# The tables in which each row comes from one fit.
BY_FIT = ("curves.csv", "effects_by_seed.csv", "scores.csv")
_IMAGE = re.compile(r"data:image/[^\"]*")

Fit = dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    """`differences` holds the largest of each file, largest first."""

    outcome: Literal["identical", "within tolerance", "different"]
    fits: list[Fit]
    tolerance: float
    differences: list[Difference]
    cause: str


def choose_fits(manifest: Manifest, count: int | None, datasets: list[str], methods: list[str]) -> list[Fit]:
    """The fits of the named data sets and methods, or `count` of them that no author can foresee."""
    fits = manifest["fits"]
    for option, column, names in (("--dataset", "dataset", datasets), ("--method", "method", methods)):
        # A sweep's name stands for all its settings.
        labels = [{fit[column], fit[column].partition("[")[0]} for fit in fits]
        if unknown := set(names).difference(*labels):
            known = ", ".join(dict.fromkeys(fit[column] for fit in fits))
            raise InputError(f"{option} {min(unknown)}: the run has no such fits. Choose from {known}.")
        fits = [fit for fit, label in zip(fits, labels, strict=True) if not names or label & set(names)]
    # A method that draws no random numbers has one fit for all the seeds of a file.
    keys = sorted({fit["fit_key"] for fit in fits})
    drawn = set(random.SystemRandom().sample(keys, min(count or len(keys), len(keys))))
    return [fit for fit in fits if fit["fit_key"] in drawn]


def found_since(manifest: Manifest, again: Run) -> bool:
    """Whether an optional data set that the run left out can be had now, so that whole tables must differ."""
    new = again.plan.inputs.keys() - {row["dataset"] for row in manifest["inputs"]}
    return any(getattr(again.plan.study.study.datasets[family], "optional", False) for family in new)


def compare_runs(run: Path, manifest: Manifest, again: Run, tolerance: float | None) -> Verdict:
    """Judge a run by `again`, the same study finished in a scratch folder."""
    same_code = _task(again, "compare").key in manifest["entries"]
    differences = list(compare_tables(run, again.folder, same_code))
    if same_code:
        differences += _typeset_differences(run, again.folder)
        if not differences and _same_hardware(manifest):
            differences += _model_differences(manifest, again.folder)
        if not differences and _task(again, "report").key in manifest["entries"]:
            differences += _page_differences(run, again)
    return _verdict(manifest, manifest["fits"], differences, same_code, tolerance)


def recompute_fits(
    run: Path, manifest: Manifest, again: Run, chosen: list[Fit], tolerance: float | None
) -> Verdict:
    """Refit only `chosen`, in this process, and compare the rows that are theirs."""
    names = {_name(fit) for fit in chosen}
    tables = _task(again, "compare")
    fits = [fit for fit in tables.recipe["fits"] if _name(fit) in names]
    if lost := names - set(map(_name, fits)):
        absent = Difference(
            np.inf, "config.yaml", "it plans no fit of {1} on {0} with seed {2}".format(*min(lost))
        )
        return _verdict(manifest, chosen, [absent], False, tolerance)
    for fit in fits:
        _run_with_needs(again, fit["estimate_key"])
    labels = {fit["dataset"] for fit in fits}
    datasets = [row | {"notes": []} for row in tables.recipe["datasets"] if row["dataset"] in labels]
    recipe = {"fits": fits, "datasets": datasets, "skipped": []}
    folder = again.store.results / "chosen"
    compare.build(dataclasses.replace(tables, recipe=recipe, targets={}), again.store, folder)

    same_code = all(fit["estimate_key"] in manifest["entries"] for fit in fits)
    differences = []
    for name in BY_FIT:
        recorded, recomputed = (_rows_of(names, side / "tables" / name) for side in (run, folder))
        # Other fits may bring columns that these lack.
        recomputed = recomputed.reindex(columns=recorded.columns, fill_value="")
        differences += compare_cells(name, recorded, recomputed, same_code)
    return _verdict(manifest, chosen, differences, same_code, tolerance)


def _run_with_needs(again: Run, key: str) -> None:
    task = again.plan.work[key].task
    for need in task.needs:
        _run_with_needs(again, need)
    run_task(again.store, task)


def _name(fit: Fit) -> tuple[str, str, str]:
    return spreadsheet_safe(fit["dataset"]), spreadsheet_safe(fit["method"]), str(fit["seed"])


def _rows_of(names: set[tuple[str, str, str]], path: Path) -> pd.DataFrame:
    labels = ["dataset", "method", "seed"]
    table = read_cells(path) if path.is_file() else pd.DataFrame(columns=labels)
    return table[pd.MultiIndex.from_frame(table[labels]).isin(names)].sort_values(labels, kind="stable")


def _task(again: Run, step: str) -> Task:
    return next(work.task for work in again.plan.work.values() if work.task.step == step)


def _same_hardware(manifest: Manifest) -> bool:
    return Environment.recorded(manifest).processors == Environment.current().processors


def _text_differences(name: str, recorded: str, again: str) -> Iterator[Difference]:
    before, after = recorded.splitlines(), again.splitlines()
    if len(before) != len(after):
        yield Difference(np.inf, name, f"{len(before):,} lines recorded, {len(after):,} recomputed")
    elif before != after:
        sizes = [text_difference(*pair) for pair in zip(before, after, strict=True)]
        line = int(np.argmax(sizes))
        detail = f"recorded {before[line].strip()[:200]!r}, recomputed {after[line].strip()[:200]!r}"
        yield Difference(sizes[line], f"{name}, line {line + 1}", detail)


def _typeset_differences(run: Path, again: Path) -> Iterator[Difference]:
    for path in sorted((run / "tables").glob("*.tex")):
        if path.stem not in TIMED_TABLES:
            twin = again / "tables" / path.name
            yield from _text_differences(f"tables/{path.name}", _text(path), _text(twin))


def _model_differences(manifest: Manifest, again: Path) -> Iterator[Difference]:
    for name in sorted({fit["model"] for fit in manifest["fits"]} & manifest["files"].keys()):
        if not (again / name).is_file() or file_checksum(again / name) != manifest["files"][name]:
            yield Difference(np.inf, name, "the saved model is not the recomputed one")


def _page_differences(run: Path, again: Run) -> Iterator[Difference]:
    """The page shows measured times, so it is drawn anew from the run's own tables. Images do not count."""
    folder = again.store.results / "page"
    shutil.copytree(run / "tables", folder / "tables")
    recipe = _task(again, "report").recipe
    write_report(folder, recipe["title"], recipe["holds_rows"])
    pages = (_IMAGE.sub("", _text(side / "report.html")) for side in (run, folder))
    yield from _text_differences("report.html", *pages)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _verdict(
    manifest: Manifest,
    fits: list[Fit],
    differences: list[Difference],
    same_code: bool,
    tolerance: float | None,
) -> Verdict:
    changes = Environment.recorded(manifest).changes_to(Environment.current())
    if tolerance is None:
        tolerance = 0.0 if same_code and not changes["hardware"] else TOLERANCE
    # A changed number says more than the changed sentence that follows from it.
    differences = sorted(
        differences, key=lambda found: (found.size <= tolerance, found.size == np.inf, -found.size)
    )
    if not differences:
        return Verdict("identical", fits, tolerance, [], "")
    within = differences[0].size <= tolerance
    cause = _cause(manifest, changes, same_code, differences)
    return Verdict("within tolerance" if within else "different", fits, tolerance, differences, cause)


def _cause(
    manifest: Manifest, changes: dict[str, list[str]], same_code: bool, differences: list[Difference]
) -> str:
    made = {name: sha for entry in manifest["entries"].values() for name, sha in entry["files"].items()}
    edited = [name for name, sha in manifest["files"].items() if made.get(name, sha) != sha]
    if edited:
        return f"{edited[0]} was edited after it was computed, together with its entry in the manifest."
    numeric = {name for entry in manifest["entries"].values() for name in entry["recipe"]["libraries"]}
    libraries = [line for line in changes["libraries"] if line.partition(":")[0] in numeric]
    causes = [
        f"divcore's code has changed ({len(changes['code'])} files)"
        if changes["code"] and not same_code
        else "",
        f"other libraries ({'; '.join(libraries)})" if libraries else "",
        f"other hardware ({changes['hardware'][0]})" if changes["hardware"] else "",
    ]
    if any(causes):
        return f"{'; '.join(filter(None, causes))}."
    if not same_code:
        return "config.yaml or the study's own code is not what made these results."
    file = differences[0].place.partition(",")[0]
    return (
        f"data, settings, code, libraries and hardware are as recorded, so {file} "
        "was edited after the run, or a method draws random numbers outside its seed."
    )
