"""Run tasks: skip what the store holds, and publish an entry only if its key still describes it."""

import contextlib
import importlib
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from divcore.plan.tasks import Task
from divcore.steps.gpus import own_gpu
from divcore.store.checksums import file_checksum
from divcore.store.code import code_digest, sources
from divcore.store.entries import Store
from divcore.store.environment import hardware, library_versions

FAILED = "FAILED "
# What libraries import on first use, by step.
_LATE_IMPORTS = {
    "estimate": ["scipy.ndimage"],
    "report": ["matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf", "fontTools.subset"],
}


def run_job(store: Store, tasks: Sequence[Task], recompute: bool) -> int:
    """Run every task that can be run, whatever happens to the others, and return the exit status."""
    with contextlib.ExitStack() as held:
        if any(task.recipe.get("device") == "cuda" for task in tasks):
            held.enter_context(own_gpu(store.root / "work"))
        return _run_all(store, tasks, recompute)


def _run_all(store: Store, tasks: Sequence[Task], recompute: bool) -> int:
    import resource  # Unix only, as jobs are

    failures: dict[str, str] = {}
    for task in tasks:
        if causes := failures.keys() & task.needs:
            failures[task.key] = failures[min(causes)]
            continue
        try:
            outcome = run_task(store, task, recompute)
            print(f"{task.step} {task.label}: {outcome} {task.kind}/{task.key}", flush=True)
        except Exception as error:
            traceback.print_exc()
            failures[task.key] = f"{task.step} {task.label}: {' '.join(str(error).split()) or repr(error)}"
    usage = resource.getrusage(resource.RUSAGE_SELF)
    mebibytes = usage.ru_maxrss // 2 ** (20 if sys.platform == "darwin" else 10)
    print(f"CPU time {usage.ru_utime + usage.ru_stime:.1f} s, peak memory {mebibytes} MiB", flush=True)
    for failure in dict.fromkeys(failures.values()):
        print(FAILED + failure, file=sys.stderr)
    return 1 if failures else 0


def run_task(store: Store, task: Task, recompute: bool = False) -> str:
    """Make the task's entry, unless it is there, intact and not to be recomputed. Says what was done."""
    stored = task.kind != "run" and store.record(task.kind, task.key)
    if stored and not recompute:
        return "found"
    _check_unchanged(task)
    build = importlib.import_module(f"divcore.steps.{task.step}").build
    list(import_ahead(task))
    if "method" in task.targets and task.component("method").cls.uses_torch:
        importlib.import_module("torch")  # for a user's own method too
    record = {"step": task.step, "recipe": task.recipe, "hardware": hardware()}
    if task.kind == "run":
        writing = store.sealing(task.recipe["config"]["name"], task.key)
    elif stored:
        writing = store.rewriting(task.kind, task.key)
    else:
        writing = store.writing(task.kind, task.key, record)
    with writing as folder:
        start = time.process_time()
        timings = build(task, store, folder)
        record |= timings or {"cpu_seconds": round(time.process_time() - start, 4)}
        _check_unchanged(task)
    return "recomputed the same bytes as" if stored else "made"


def import_ahead(task: Task) -> Iterator[object]:
    """Import, one by one, what a task would import on first use and so count as its own time.

    A user's own code is left out: it may start threads, which a process that forks must not have.
    """
    names = [f"divcore.steps.{task.step}", *_LATE_IMPORTS.get(task.step, ())]
    names += [target.rpartition(":")[0] for target in task.targets.values() if target.startswith("divcore.")]
    if method := task.targets.get("method"):
        own = sources(method)
        names += sorted(
            name for name in own.outside if name.startswith(("scipy", "safetensors", "threadpool"))
        )
        if method.startswith("divcore.") and task.component("method").cls.uses_torch:
            names += ["torch", *(file[:-3].replace("/", ".") for file in own.files if _is_div(file, task))]
    for name in names:
        if name not in sys.modules:
            with contextlib.suppress(ModuleNotFoundError):  # a name inside a module, such as scipy.stats.norm
                yield importlib.import_module(name)


def _is_div(file: str, task: Task) -> bool:
    wanted = "divcore/div/model/" if task.kind == "estimate" else "divcore/div/"
    return file.startswith(wanted) and not file.endswith("__init__.py")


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
