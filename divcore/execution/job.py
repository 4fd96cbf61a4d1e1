"""One job, from its recipe in the workspace to its outputs."""

import json
import sys
from pathlib import Path

from divcore.execution.links import link_outputs
from divcore.plan.tasks import Task
from divcore.steps.runner import FAILED, run_job
from divcore.store.entries import Store
from divcore.store.runs import alterations, read_manifest

# Where the store is, and the modules that planning could import.
PLACES = "places.json"
# The last line in the log of a job that has succeeded.
DONE = "Done."


def read_tasks(recipe: Path) -> list[Task]:
    return [Task(**task) for task in json.loads(recipe.read_bytes())["tasks"]]


def run_recipe(recipe: Path, action: str, *outputs: str) -> int:
    """The exit status of WORKSPACE/jobs/RULE/NAME.json.

    The `action` "make" skips what the store holds, "recompute" does not, and "verify" checks a finished run.
    """
    workspace, rule, tasks = recipe.parents[2], recipe.parent.name, read_tasks(recipe)
    places = json.loads((workspace / PLACES).read_bytes())
    sys.path += [entry for entry in places["import_path"] if entry not in sys.path]
    store = Store(Path(places["results"]))
    if action == "verify":
        status = _verify(store, tasks[0], Path(*outputs))
    elif not (status := run_job(store, tasks, recompute=action == "recompute")):
        link_outputs(workspace, store, rule, recipe.stem, tasks)
    if not status:
        print(DONE)
    return status


def _verify(store: Store, seal: Task, verdict: Path) -> int:
    """That the store holds what the run was made from. Tables show measured times, so they do not count."""
    run = store.run_folder(seal.recipe["config"]["name"], seal.key)
    if altered := alterations(run):
        print(f"{FAILED}{run} has been altered: {', '.join(altered)}.", file=sys.stderr)
        return 1
    lines = []
    for key, entry in read_manifest(run)["entries"].items():
        if entry["kind"] not in ("tables", "report") and (record := store.record(entry["kind"], key)):
            if record["files"] != entry["files"]:
                problem = f"The store's {entry['kind']}/{key} is not the one that {run} was made from."
                print(f"{FAILED}{problem} See `divcore audit --recompute`.", file=sys.stderr)
                return 1
            lines.append(f"{entry['kind']}/{key}: as in the manifest\n")
    verdict.write_text("".join(lines), encoding="utf-8")
    return 0
