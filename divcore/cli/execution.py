"""Take a study to its run folder, and tell the user how it goes."""

import contextlib
import sys
import time
from pathlib import Path
from typing import NoReturn

from divcore.cli.snakemake_process import Launch, run_snakemake
from divcore.plan.jobs import Job
from divcore.plan.workspace import wait_for_turn, write_schedule
from divcore.report.terminal import summary_text
from divcore.steps.prepare import Run, prepare
from divcore.steps.runner import FAILED
from divcore.store.runs import is_finished
from divcore.study.loading import StudyFile
from divcore.tables.text import printable

RESUME = "Finished fits are kept, and the same command runs only what is missing."


def execute(study: StudyFile, results: Path, launch: Launch, dry_run: bool) -> None:
    launch.check()
    if profile := launch.profile_in_force:
        say(f"Using the Snakemake {profile.title}.")
    run = prepare(study, results)
    if dry_run:
        say(run.outline(run.jobs(launch.on_this_machine)))
        return
    if launch.flags or run.missing():
        run.require_writable()
        with wait_for_turn(run.workspace):
            jobs = run.jobs(launch.on_this_machine)
            say(run.outline(jobs))
            if jobs or launch.flags:
                _run_jobs(run, jobs, launch)
    else:
        say(run.outline([]))
    # Flags such as Snakemake's own dry run end well without making one.
    if is_finished(run.folder):
        if altered := run.alterations():
            _fail(f"{run.folder} has been altered: {', '.join(altered)}. Move it away to have it made again.")
        say(f"\n{summary_text(run.folder)}\n\nReport: {run.folder / 'report.html'}")
        print(run.folder)


def say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def _fail(text: str) -> NoReturn:
    say(text)
    sys.exit(1)


def _run_jobs(run: Run, jobs: list[Job], launch: Launch) -> None:
    write_schedule(run.workspace, run.store, jobs)
    waiting, start = list(jobs), time.monotonic()

    def show_progress() -> None:
        for job in [job for job in waiting if (run.workspace / job.receipt).exists()]:
            waiting.remove(job)
            minutes, seconds = divmod(round(time.monotonic() - start), 60)
            say(f"[{len(jobs) - len(waiting)}/{len(jobs)}] {minutes}:{seconds:02d} {job.rule} {job.label}")

    # Whoever passes flags or a profile wants to hear from Snakemake itself.
    quiet = launch.on_this_machine and not (launch.flags or launch.profile_in_force)
    log = run.workspace / "snakemake.log"
    with log.open("w") if quiet else contextlib.nullcontext() as stream:
        try:
            status = run_snakemake(launch, run.workspace, stream, show_progress)
        except KeyboardInterrupt:
            _fail(f"Interrupted. {RESUME}")
    if status:
        failures = [_failure(run, job) for job in waiting if (run.workspace / job.log).exists()]
        fallback = f"Snakemake stopped with status {status}." + (f" Its log: {log}" if quiet else "")
        if launch.profile_in_force:
            fallback += f" No job had started, so check the {launch.profile_in_force.title}." * (
                waiting == jobs
            )
        _fail("\n".join([*(failures or [fallback]), RESUME]))


def _failure(run: Run, job: Job) -> str:
    log = run.workspace / job.log
    lines = log.read_text(errors="replace").splitlines()
    causes = [line.removeprefix(FAILED) for line in lines if line.startswith(FAILED)]
    causes = causes or ["It ended without a message: it was killed, or ran out of memory, time or disk."]
    return "\n  ".join([f"Job failed: {job.rule} {job.label}", *causes, f"Log: {log}"])
