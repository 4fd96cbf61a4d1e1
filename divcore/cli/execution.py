"""Take a study to its run folder, and tell the user how it goes."""

import contextlib
import sys
import time
from pathlib import Path
from typing import NoReturn

from divcore.execution.conda import pinned_versions
from divcore.execution.job import DONE
from divcore.execution.launch import SCRIPT, Launch, run_snakemake
from divcore.execution.locks import wait_for_turn
from divcore.execution.workers import Workers
from divcore.execution.workspace import set_up
from divcore.plan.jobs import Job
from divcore.report.terminal import summary_text
from divcore.steps.prepare import Run, prepare
from divcore.steps.runner import FAILED
from divcore.store.runs import alterations, is_finished
from divcore.study.loading import StudyFile
from divcore.tables.text import printable

RESUME = "Finished fits are kept, and the same command runs only what is missing."


def execute(study: StudyFile, results: Path, launch: Launch, dry_run: bool) -> None:
    launch.check()
    if profile := launch.profile_in_force:
        say(f"Using the Snakemake {profile.title}.")
    # Started now, to import while the study is planned. Otherwise the Snakefile starts them, if jobs run.
    early = launch.on_this_machine and not (dry_run or launch.flags or launch.conda)
    with Workers(SCRIPT, wanted=early) as workers:
        run = prepare(study, results, pinned_versions() if launch.conda else {})
        if dry_run:
            say(run.outline(run.jobs(launch.on_this_machine)))
            return
        if launch.flags or run.missing():
            run.require_writable()
            with wait_for_turn(run.workspace):
                jobs = run.jobs(launch.on_this_machine)
                say(run.outline(jobs))
                if jobs or launch.flags:
                    _run_jobs(run, jobs, launch, workers)
        else:
            say(run.outline([]))
    # Flags such as Snakemake's own dry run end well without making one.
    if is_finished(run.folder):
        if altered := alterations(run.folder):
            _fail(f"{run.folder} has been altered: {', '.join(altered)}. Move it away to have it made again.")
        say(f"\n{summary_text(run.folder)}\n\nReport: {run.folder / 'report.html'}")
        print(run.folder)


def say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def _fail(text: str) -> NoReturn:
    say(text)
    sys.exit(1)


def _run_jobs(run: Run, jobs: list[Job], launch: Launch, workers: Workers) -> None:
    set_up(run, jobs)
    workers.expect(run.workspace, [(job.rule, job.name) for job in jobs])
    earlier = _log_times(run)
    waiting, start = list(jobs), time.monotonic()

    def show_progress() -> None:
        for job in [job for job in waiting if DONE in _log(run.workspace / job.log)[-1:]]:
            waiting.remove(job)
            minutes, seconds = divmod(round(time.monotonic() - start), 60)
            say(f"[{len(jobs) - len(waiting)}/{len(jobs)}] {minutes}:{seconds:02d} {job.rule} {job.label}")

    # Whoever passes flags or a profile wants to hear from Snakemake itself.
    quiet = launch.on_this_machine and not (launch.flags or launch.profile_in_force)
    log = run.workspace / "snakemake.log"
    with log.open("w") if quiet else contextlib.nullcontext() as stream:
        try:
            status = run_snakemake(launch, run.workspace, workers, stream, show_progress)
        except KeyboardInterrupt:
            _fail(f"Interrupted. {RESUME}")
    if status:
        labels = {run.workspace / job.log: job.label for job in run.all_jobs}
        logs = [log for log, moment in _log_times(run).items() if earlier.get(log) != moment]
        failures = [_failure(log, labels.get(log, log.stem)) for log in logs if DONE not in _log(log)[-1:]]
        fallback = f"Snakemake stopped with status {status}." + (f" Its log: {log}" if quiet else "")
        if launch.profile_in_force:
            fallback += f" No job had started, so check the {launch.profile_in_force.title}." * (
                waiting == jobs
            )
        _fail("\n".join([*(failures or [fallback]), RESUME]))


def _log_times(run: Run) -> dict[Path, int]:
    return {log: log.stat().st_mtime_ns for log in sorted(run.workspace.glob("logs/*/*.log"))}


def _log(file: Path) -> list[str]:
    try:
        return file.read_text(errors="replace").splitlines()
    except FileNotFoundError:
        return []


def _failure(log: Path, label: str) -> str:
    causes = [line.removeprefix(FAILED) for line in _log(log) if line.startswith(FAILED)]
    causes = causes or ["It ended without a message: it was killed, or ran out of memory, time or disk."]
    return "\n  ".join([f"Job failed: {log.parent.name} {label}", *causes, f"Log: {log}"])
