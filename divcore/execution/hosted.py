"""What the Snakefile calls. Under a plain `snakemake` command, it does the planning of `divcore run`."""

import atexit
import gc
import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from divcore.errors import InputError
from divcore.execution import workers
from divcore.execution.locks import scheduler_lock, wait_for_turn
from divcore.execution.schedule import SCHEDULE, Schedule, is_plain
from divcore.store.runs import is_finished

# Names the workspace to Snakemake, and to the Snakemake that starts again inside each cluster job.
VARIABLE = "DIVCORE_WORKSPACE"
# Holds --account and --partition. As --default-resources they would replace those of a profile.
SITE_VARIABLE = "DIVCORE_SITE"
# Tells that second Snakemake, which is always forced, whether the first one was.
FORCED = "forced"
REPEATED_SIGNAL_SECONDS = 5


class Host:
    """A study inside a Snakemake process. `script` is what its jobs run."""

    def __init__(self, script: Path, conda: bool) -> None:
        self.script, self.conda = script, conda
        self._held = ExitStack()
        self._planned_here = self._has_turn = False
        self._content: dict[str, Any] | None = None
        atexit.register(self._held.close)
        gc.freeze()  # the libraries are no garbage, and searching them slows every job and the exit

    @property
    def workspace(self) -> Path:
        return Path(os.environ[VARIABLE])

    def plan(self, files: Sequence[Path], overrides: Mapping[str, Any]) -> None:
        """Plan the study of `--configfile` and `--config`, and put its workspace in the environment.

        The file is read again here, because Snakemake's reader takes a column named `no` for a boolean.
        """
        from divcore.execution.conda import pinned_versions
        from divcore.execution.workspace import describe, is_set_up, set_up
        from divcore.steps.prepare import prepare
        from divcore.study.loading import load_study, parse_study

        with _exit_on_bad_input():
            if len(files) > 1:
                raise InputError("--configfile names several files, but a study is one. Give one.")
            study, overrides = load_study(*files), dict(overrides)
            results = Path(str(overrides.pop("results", "results")))
            content = study.study.model_dump(mode="json", exclude_none=True) | overrides
            pins = pinned_versions() if self.conda else {}
            run = prepare(parse_study(content, study.folder, study.source), results, pins)
            os.environ[VARIABLE], self._planned_here, jobs = str(run.workspace), True, []
            if run.missing() or (os.access(run.store.results, os.W_OK) and not is_set_up(run)):
                run.require_writable()
                self._take_turn()
                jobs = run.jobs(on_this_machine=False)
                set_up(run, jobs)
        self._content = describe(run, jobs)
        print(run.outline(jobs), file=sys.stderr)
        if not jobs:
            print(f"Run folder: {run.folder}", file=sys.stderr)

    def join(self) -> None:
        """Take over a study that `divcore run` has planned, and whose turn it holds."""
        self._held.enter_context(scheduler_lock(self.workspace))
        self._has_turn = True

    @property
    def needs_own_directory(self) -> bool:
        """Whether Snakemake can name the workspace only from inside it."""
        here = Path.cwd()
        return not is_plain(
            self.workspace.relative_to(here) if here in self.workspace.parents else self.workspace
        )

    def schedule(self) -> Schedule:
        with _exit_on_bad_input():
            content = self._content or json.loads((self.workspace / SCHEDULE).read_bytes())
            self._schedule = Schedule(self.workspace, content)
        return self._schedule

    @property
    def command(self) -> str:
        return shlex.join(["python" if self.conda else sys.executable, str(self.script)])

    @property
    def was_forced(self) -> bool:
        return (self.workspace / FORCED).exists()

    def start(self, forced: bool, local: bool) -> None:
        """Before the first job."""
        from divcore.store.entries import require_writable

        schedule = self._schedule
        jobs = [(rule, name) for rule in schedule.jobs for name in schedule.jobs[rule]]
        jobs = jobs if forced else schedule.pending
        with _exit_on_bad_input():
            require_writable(self.workspace)
            if local and any(schedule.jobs[rule][name]["gpu"] for rule, name in jobs):
                from divcore.queries.arguments import require_device

                require_device("cuda")
        self._take_turn()
        (self.workspace / FORCED).unlink(missing_ok=True)
        if forced:
            (self.workspace / FORCED).touch()
        if self.conda or not local:
            os.environ.pop(workers.VARIABLE, None)
        elif workers.VARIABLE not in os.environ:
            server = self._held.enter_context(workers.Workers(self.script))
            server.expect(self.workspace, jobs)
            os.environ.update(server.environment)

    def guard_manifest(self, forced: bool) -> None:
        """Refuse the few commands, such as `--forcerun seal`, that would make a finished run an output."""
        run = self._schedule.run
        with _exit_on_bad_input():
            if is_finished(run) and (forced or self._schedule.pending):
                raise InputError(
                    f"{run} is finished, and is never sealed again. Move it away to have it made."
                )

    def announce_run(self) -> None:
        if self._planned_here and is_finished(self._schedule.run):
            print(f"Run folder: {self._schedule.run}", file=sys.stderr)

    def _take_turn(self) -> None:
        if not self._has_turn:
            self._held.enter_context(wait_for_turn(self.workspace))
            self._has_turn = True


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
