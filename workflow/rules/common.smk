import json
import os
import sys
from pathlib import Path

from divcore.execution import hosted
from divcore.execution.captions import Captions
from divcore.execution.schedule import VERIFICATION

WORKFLOW = Path(str(workflow.current_basedir)).resolve().parent
CONDA = any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method)
HOST = hosted.Host(WORKFLOW / "scripts" / "job.py", CONDA)

# `divcore run` has planned already, and so has the Snakemake that submitted a cluster job.
if hosted.VARIABLE not in os.environ:
    HOST.plan(workflow.config_settings.configfiles, workflow.config_settings.config)
elif workflow.is_main_process:
    HOST.join()

if workflow.is_main_process:
    hosted.interrupt_once()

if HOST.needs_own_directory:

    workdir: HOST.workspace


envvars:
    hosted.VARIABLE,


STUDY = HOST.schedule()
work = STUDY.path
ENVIRONMENT = work("environment.yml") if CONDA else WORKFLOW.parent / "environment.yml"
ENVIRONMENT = os.path.abspath(ENVIRONMENT)
SHELL = "{params.command} {input.recipe:q} {params.action} > {log:q} 2>&1"


wildcard_constraints:
    job="[a-z0-9_-]+",


onstart:
    HOST.start(forced(), local=not workflow.non_local_exec)


onsuccess:
    HOST.announce_run()


def forced():
    """Whether a flag asks for finished jobs to run again. It is known only once the rules are read."""
    if not workflow.is_main_process:
        return HOST.was_forced
    flags = workflow.dag_settings
    return bool(flags.forceall or flags.forcerun or flags.forcetargets)


def targets(wildcards):
    # No setting tells of this flag, which would take the manifest out of a finished run.
    return STUDY.targets(forced() or "--delete-all-output" in sys.argv)


def job_of(rule, wildcards):
    return rule, wildcards.get("job", STUDY.name)


def recipe(rule, name="{job}"):
    """The job's tasks, each with all that determines its result."""
    return ancient(work(f"jobs/{rule}/{name}.json"))


def files(rule):
    return lambda wildcards: ancient(STUDY.files(job_of(rule, wildcards)))


def made_by(*makers, for_rule):
    """Keys say what is out of date, and times do not. Only a forced job makes those after it run again."""

    def inputs(wildcards):
        paths = STUDY.inputs(job_of(for_rule, wildcards), makers, forced())
        return paths if forced() else ancient(paths)

    return inputs


def unless_finished(wildcards):
    HOST.guard_manifest(forced())
    return []


def command(wildcards):
    return HOST.command


def action(wildcards):
    return "recompute" if forced() else "make"


def planned(rule, name):
    return lambda wildcards: STUDY.jobs[rule][job_of(rule, wildcards)[1]][name]


def growing(rule, name):
    """A resource that doubles with each retry."""
    return lambda wildcards, attempt: planned(rule, name)(wildcards) * 2 ** (attempt - 1)
