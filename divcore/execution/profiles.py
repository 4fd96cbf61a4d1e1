"""What a Snakemake profile says, as Snakemake itself reads it."""

import json
import subprocess
import sys
from dataclasses import dataclass

from divcore.errors import InputError

VARIABLE = "SNAKEMAKE_PROFILE"
_PROBE = """
import json, sys
from snakemake.cli import parse_args
_, given = parse_args(sys.argv[1:])
conda = given.use_conda or any(method.name == "CONDA" for method in given.software_deployment_method)
print(json.dumps([given.executor in (None, "local"), bool(given.cores or given.jobs), conda]))
"""


@dataclass(frozen=True)
class Profile:
    """`title` names it and what chose it. `local` is whether it runs jobs on this machine."""

    title: str
    local: bool
    sets_cores: bool
    conda: bool


def read_profile(name: str, chosen_by: str) -> Profile:
    title = f"profile {name!r} (from {chosen_by})"
    command = [sys.executable, "-c", _PROBE, f"--profile={name}", "--workflow-profile=none"]
    probe = subprocess.run(command, capture_output=True, text=True, check=False)
    if probe.returncode:
        # An error in the file is reported after Snakemake's whole usage text, or after a traceback.
        cause = probe.stderr.rpartition("error: ")[2].rpartition("Error: ")[2].partition(" Profile has to")[0]
        remedy = f"unset {VARIABLE}" if chosen_by == VARIABLE else "name another"
        raise InputError(
            f"Snakemake cannot use the {title}: {' '.join(cause.split()).rstrip('.')}. Mend it, or {remedy}."
        )
    return Profile(title, *json.loads(probe.stdout.splitlines()[-1]))
