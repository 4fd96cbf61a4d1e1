"""What the Snakefile calls. Under a plain `snakemake` command, it does the planning of `divcore run`."""

import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from divcore.errors import InputError

# Names the workspace to Snakemake, and to the Snakemake that starts again inside each cluster job.
VARIABLE = "DIVCORE_WORKSPACE"
# Holds --account and --partition. As --default-resources they would replace those of a profile.
SITE_VARIABLE = "DIVCORE_SITE"
REPEATED_SIGNAL_SECONDS = 5

_held_until_exit = ExitStack()
_run_folders: list[Path] = []


def plan_study(files: Sequence[Path], overrides: Mapping[str, Any]) -> None:
    """Plan the study of `--configfile` and `--config`, and put its workspace, if any, in the environment.

    The file is read again here, because Snakemake's reader takes a column named `no` for a boolean.
    """
    from divcore.plan.workspace import wait_for_turn, write_schedule
    from divcore.steps.prepare import prepare
    from divcore.study.loading import load_study, parse_study

    with _exit_on_bad_input():
        if len(files) > 1:
            raise InputError("--configfile names several files, but a study is one. Give one.")
        study, overrides = load_study(*files), dict(overrides)
        results = Path(str(overrides.pop("results", "results")))
        content = study.study.model_dump(mode="json", exclude_none=True) | overrides
        run = prepare(parse_study(content, study.folder, study.source), results)
        jobs = []
        if run.missing():
            run.require_writable()
            _held_until_exit.enter_context(wait_for_turn(run.workspace))
            jobs = run.jobs(on_this_machine=False)
    print(run.outline(jobs), file=sys.stderr)
    _run_folders.append(run.folder)
    if jobs:
        write_schedule(run.workspace, run.store, jobs)
        os.environ[VARIABLE] = str(run.workspace)
    else:
        announce_run()


def hold_workspace(workspace: Path) -> None:
    from divcore.plan.workspace import scheduler_lock

    _held_until_exit.enter_context(scheduler_lock(workspace))


def announce_run() -> None:
    for folder in filter(Path.is_dir, _run_folders):
        print(f"Run folder: {folder}", file=sys.stderr)


def require_gpu() -> None:
    from divcore.queries.arguments import require_device

    with _exit_on_bad_input():
        require_device("cuda")


def interrupt_once() -> None:
    """Ctrl-C comes from the terminal and again from `divcore run`. The second must not stop `scancel`."""
    moments: list[float] = []

    def interrupt(*_: object) -> None:
        if not moments or time.monotonic() - moments[-1] > REPEATED_SIGNAL_SECONDS:
            moments.append(time.monotonic())
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


@contextmanager
def _exit_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
