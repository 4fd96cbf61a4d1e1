import json
import os
import shlex
import sys
from pathlib import Path

import divcore
from divcore.cli import hosted

# `divcore run` has planned already, and so has the Snakemake that submitted a cluster job.
if hosted.VARIABLE not in os.environ:
    hosted.plan_study(workflow.config_settings.configfiles, workflow.config_settings.config)

JOBS, LOCAL_RULES = {}, []
if hosted.VARIABLE in os.environ:
    WORKSPACE = Path(os.environ[hosted.VARIABLE])
    SCHEDULE = json.loads((WORKSPACE / "schedule.json").read_bytes())
    JOBS, LOCAL_RULES = SCHEDULE["jobs"], SCHEDULE["local"]

    envvars:
        hosted.VARIABLE,

    workdir: WORKSPACE

    if workflow.is_main_process:
        hosted.hold_workspace(WORKSPACE)
        hosted.interrupt_once()


onstart:
    if not workflow.non_local_exec and any(job["gpu"] for job in JOBS.values()):
        hosted.require_gpu()


onsuccess:
    hosted.announce_run()


def planned(rule, name):
    """What the schedule says about a job of this rule."""
    return lambda wildcards: JOBS[f"done/{rule}/{wildcards.job}"][name]


def growing(rule, name):
    """A resource that doubles with each retry."""
    return lambda wildcards, attempt: planned(rule, name)(wildcards) * 2 ** (attempt - 1)


# Jobs run the divcore that planned them, even where another one is installed.
PYTHON = (
    f"PYTHONPATH={shlex.quote(str(Path(divcore.__file__).parents[1]))}${{PYTHONPATH:+:$PYTHONPATH}} "
    + shlex.quote(sys.executable)
)
STEP = "{PYTHON} -m divcore.steps jobs/{rule}/{wildcards.job}.json > {log} 2>&1 && touch {output}"
