"""The last three tasks of a study: its tables, its report and its run folder."""

from pathlib import Path
from typing import Any

from divcore.plan import costs
from divcore.plan.plan import Plan
from divcore.plan.tasks import TaskMaker
from divcore.store.code import sources
from divcore.store.runs import file_name
from divcore.study.cases import Expansion

PAPER_TABLES_HOOK = "divcore.paper.hooks:write_paper_tables"


def add_summaries(plan: Plan, make: TaskMaker, expansion: Expansion) -> None:
    name = plan.study.study.name
    cost = costs.summary_cost(len(plan.fits), len(plan.datasets))
    fits = [{key: value for key, value in row.items() if key != "model"} for row in plan.fits]
    recipe: dict[str, Any] = {"fits": fits, "datasets": plan.datasets, "skipped": plan.skipped}
    needs = [work.task for work in plan.work.values()]
    hook = PAPER_TABLES_HOOK if name == "paper" else None
    tables = plan.add(make("compare", name, recipe, needs, hook=hook), "compare", name, cost)

    private = {family for family, files in plan.inputs.items() if not files[0].public}
    labels = {row["dataset"] for row in plan.datasets if row["family"] in private}
    user_rows = sorted({row["model"] for row in plan.fits if row["model"] and row["dataset"] in labels})
    recipe = {"tables": tables.key, "title": plan.study.study.title or name, "holds_rows": bool(user_rows)}
    report = plan.add(make("report", name, recipe, [tables]), "report", name, cost)

    written, copies = _own_code(expansion.extensions)
    recipe = {
        "config": expansion.config | {"extensions": written},
        "tables": tables.key,
        "report": report.key,
        "fits": plan.fits,
        "inputs": [
            {"dataset": family, "name": file.name, "public": file.public, "sha256": file.checksum}
            for family, files in plan.inputs.items()
            for file in files
        ],
        "user_rows": user_rows,
        "entries": [[work.task.kind, key] for key, work in plan.work.items()],
    }
    run = plan.add(make("seal", name, recipe, [tables, report], paths=copies), "seal", name, cost)
    plan.run_id = run.key


def _own_code(extensions: dict[str, str]) -> tuple[dict[str, str], dict[str, Path]]:
    """A run folder keeps a copy of the study's own source files: their targets there, and what to copy."""
    written = dict(extensions)
    copies: dict[str, Path] = {}
    for name, target in extensions.items():
        if target.rpartition(":")[0].endswith(".py"):
            folder = f"extensions/{file_name(name)}"
            written[name] = f"{folder}/{Path(target).name}"
            own = {
                file: path for file, path in sources(target).files.items() if not file.startswith("divcore/")
            }
            copies |= {f"{folder}/{file}": path for file, path in own.items()}
    return written, copies
