"""Snakemake as a child process."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from divcore.errors import InputError
from divcore.execution import profiles
from divcore.execution.hosted import SITE_VARIABLE, VARIABLE
from divcore.execution.workers import Workers
from divcore.study.loading import TOP_LEVEL

SNAKEFILE = TOP_LEVEL / "workflow" / "Snakefile"
SCRIPT = TOP_LEVEL / "workflow" / "scripts" / "job.py"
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
    def chosen_profile(self) -> str | None:
        return str(PROFILES / "slurm") if self.profile == "slurm" else self.profile

    @cached_property
    def profile_in_force(self) -> profiles.Profile | None:
        """That of `--profile`, or else of the environment. One among the flags is Snakemake's to report."""
        name = self.chosen_profile or (
            None if self._has_flag("--profile") else os.environ.get(profiles.VARIABLE)
        )
        if not name or name == "none":
            return None
        return profiles.read_profile(name, "--profile" if self.profile else profiles.VARIABLE)

    @property
    def on_this_machine(self) -> bool:
        """False wherever a profile or a flag may send jobs elsewhere."""
        if self._has_flag("--executor", "-e", "--profile", "--workflow-profile"):
            return False
        return self.profile_in_force is None or self.profile_in_force.local

    @property
    def conda(self) -> bool:
        """Whether jobs run in a conda environment, and so with its libraries."""
        words = [word for flag in self.flags for word in flag.split("=", 1)]
        deployed = self._has_flag(
            "--sdm", "--software-deployment-method", "--deployment-method", "--deployment"
        )
        if (deployed and "conda" in words) or "--use-conda" in words:
            return True
        return bool(self.profile_in_force and self.profile_in_force.conda)

    @property
    def site(self) -> dict[str, str]:
        """Resources that every job takes on top of the profile's."""
        given = {"slurm_account": self.account, "slurm_partition": self.partition}
        return {resource: name for resource, name in given.items() if name}

    def check(self) -> None:
        if self.profile == "slurm" and not shutil.which("sbatch"):
            raise InputError(
                "--profile slurm: there is no `sbatch` here. Run this on a cluster's login node."
            )
        if self.on_this_machine and self.site:
            raise InputError("--account and --partition apply to a cluster. Add --profile slurm.")

    def command(self, workspace: Path) -> list[str]:
        command = [sys.executable, "-m", "snakemake", "--snakefile", str(SNAKEFILE)]
        command += ["--directory", str(workspace)]
        if self.chosen_profile:
            command += ["--profile", self.chosen_profile]
        if self.conda and "SNAKEMAKE_CONDA_PREFIX" not in os.environ:  # or each run would build its own
            command += ["--conda-prefix", str(workspace.parents[1] / "conda")]
        profile = self.profile_in_force
        if self.cores or (self.on_this_machine and not (profile and profile.sets_cores)):
            command += ["--cores", str(self.cores or min(_usable_cores(), MOST_DEFAULT_CORES))]
        return [*command, "--workflow-profile", str(PROFILES / "default"), *self.flags]

    def _has_flag(self, *names: str) -> bool:
        return any(flag.partition("=")[0] in names for flag in self.flags)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_snakemake(
    launch: Launch, workspace: Path, workers: Workers, log: IO[str] | None, on_poll: Callable[[], None]
) -> int:
    """Snakemake's exit status. An interrupt is raised again once Snakemake has cancelled its jobs."""
    environment = os.environ | {VARIABLE: str(workspace), SITE_VARIABLE: json.dumps(launch.site)}
    environment |= workers.environment
    if launch.profile:
        environment.pop(profiles.VARIABLE, None)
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
                if str(SCRIPT) in child.cmdline():
                    child.terminate()
