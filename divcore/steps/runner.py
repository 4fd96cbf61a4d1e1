"""Run tasks: skip what the store holds, and publish an entry only if its key still describes it."""

import contextlib
import importlib
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from divcore.plan.tasks import Task
from divcore.steps.gpus import own_gpu
from divcore.store.checksums import file_checksum
from divcore.store.code import code_digest, sources
from divcore.store.entries import Store
from divcore.store.environment import hardware, library_versions

FAILED = "FAILED "


def run_job(store: Store, tasks: Sequence[Task]) -> int:
    """Run every task that can be run, whatever happens to the others, and return the exit status."""
    with contextlib.ExitStack() as held:
        if any(task.recipe.get("device") == "cuda" for task in tasks):
            held.enter_context(own_gpu(store.root / "work"))
        return _run_all(store, tasks)


def _run_all(store: Store, tasks: Sequence[Task]) -> int:
    import resource  # Unix only, as jobs are

    failures: dict[str, str] = {}
    for task in tasks:
        if causes := failures.keys() & task.needs:
            failures[task.key] = failures[min(causes)]
            continue
        try:
            made = run_task(store, task)
            print(
                f"{task.step} {task.label}: {'made' if made else 'found'} {task.kind}/{task.key}", flush=True
            )
        except Exception as error:
            traceback.print_exc()
            failures[task.key] = f"{task.step} {task.label}: {' '.join(str(error).split()) or repr(error)}"
    usage = resource.getrusage(resource.RUSAGE_SELF)
    mebibytes = usage.ru_maxrss // 2 ** (20 if sys.platform == "darwin" else 10)
    print(f"CPU time {usage.ru_utime + usage.ru_stime:.1f} s, peak memory {mebibytes} MiB", flush=True)
    for failure in dict.fromkeys(failures.values()):
        print(FAILED + failure, file=sys.stderr)
    return 1 if failures else 0


def run_task(store: Store, task: Task) -> bool:
    """Make the task's entry unless it exists and is intact. True if it was made."""
    if task.kind != "run" and store.record(task.kind, task.key):
        return False
    _check_unchanged(task)
    build = importlib.import_module(f"divcore.steps.{task.step}").build
    if "method" in task.targets:
        _import_libraries(task)
    record = {"step": task.step, "recipe": task.recipe, "hardware": hardware()}
    if task.kind == "run":
        writing = store.sealing(task.recipe["config"]["name"], task.key)
    else:
        writing = store.writing(task.kind, task.key, record)
    with writing as folder:
        start = time.process_time()
        timings = build(task, store, folder)
        record |= timings or {"cpu_seconds": round(time.process_time() - start, 4)}
        _check_unchanged(task)
    return True


def _import_libraries(task: Task) -> None:
    """Methods import their libraries on first use, which would be timed as part of a job's first task."""
    uses_torch = task.component("method").cls.uses_torch
    for module in sorted(sources(task.targets["method"]).outside):
        if module.startswith("scipy") or (uses_torch and module == "torch"):
            with contextlib.suppress(ModuleNotFoundError):  # a name inside a module, such as scipy.stats.norm
                importlib.import_module(module)


def _check_unchanged(task: Task) -> None:
    planned = task.recipe
    files = {planned["checksum"]: task.paths["file"]} if task.step == "ingest" else {}
    files |= {checksum: task.paths[checksum] for checksum in planned.get("tests", ())}
    changed = [path for checksum, path in files.items() if file_checksum(Path(path)) != checksum]
    if code_digest(task.code) != planned["code"]:
        changed.append("the code")
    if library_versions(planned["libraries"]) != planned["libraries"]:
        changed.append("a library's version")
    if changed:
        raise RuntimeError(f"{changed[0]} has changed since this run was planned. Run the command again.")
