"""Snakemake as a child process."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from divcore.cli.hosted import VARIABLE
from divcore.errors import InputError
from divcore.study.loading import TOP_LEVEL

SNAKEFILE = TOP_LEVEL / "workflow" / "Snakefile"
PROFILES = TOP_LEVEL / "profiles"
MOST_DEFAULT_CORES = 8
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Launch:
    """How and where jobs run. None of it changes a result."""

    cores: int | None = None
    profile: str | None = None
    account: str | None = None
    partition: str | None = None
    flags: Sequence[str] = ()

    @property
    def on_this_machine(self) -> bool:
        """False wherever a profile or a flag may send jobs elsewhere."""
        elsewhere = ("--executor", "-e", "--profile", "--workflow-profile")
        chosen = self.profile or os.environ.get("SNAKEMAKE_PROFILE")
        return not (chosen or any(flag.partition("=")[0] in elsewhere for flag in self.flags))

    def check(self) -> None:
        if self.profile == "slurm" and not shutil.which("sbatch"):
            raise InputError(
                "--profile slurm: there is no `sbatch` here. Run this on a cluster's login node."
            )
        if (self.account or self.partition) and self.on_this_machine:
            raise InputError("--account and --partition apply to a cluster. Add --profile slurm.")

    def command(self, workspace: Path) -> list[str]:
        command = [sys.executable, "-m", "snakemake", "--snakefile", str(SNAKEFILE)]
        command += ["--directory", str(workspace)]
        site = {"slurm_account": self.account, "slurm_partition": self.partition}
        if any(site.values()):
            command += ["--default-resources", *(f"{key}={name!r}" for key, name in site.items() if name)]
        if self.profile:
            command += ["--profile", str(PROFILES / "slurm") if self.profile == "slurm" else self.profile]
        if self.cores or self.on_this_machine:
            command += ["--cores", str(self.cores or min(_usable_cores(), MOST_DEFAULT_CORES))]
        return [*command, "--workflow-profile", str(PROFILES / "default"), *self.flags]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_snakemake(launch: Launch, workspace: Path, log: IO[str] | None, on_poll: Callable[[], None]) -> int:
    """Snakemake's exit status. An interrupt is raised again once Snakemake has cancelled its jobs."""
    environment = os.environ | {VARIABLE: str(workspace)}
    process = subprocess.Popen(launch.command(workspace), env=environment, stdout=log, stderr=log)
    interrupts: list[int] = []

    def pass_on(number: int, _: object) -> None:
        interrupts.append(number)
        _interrupt(process.pid)

    earlier = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            on_poll()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if interrupts:
        raise KeyboardInterrupt
    return process.returncode


def _interrupt(pid: int) -> None:
    """Snakemake cancels its cluster jobs when interrupted, but it would wait for local ones to end."""
    import psutil

    with contextlib.suppress(psutil.Error):
        snakemake = psutil.Process(pid)
        descendants = snakemake.children(recursive=True)
        snakemake.send_signal(signal.SIGINT)
        for child in descendants:
            with contextlib.suppress(psutil.Error):
                if "divcore.steps" in child.cmdline():
                    child.terminate()
