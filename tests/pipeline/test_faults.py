"""A run that fails, is killed or is interrupted resumes to the same bytes, and repeats no finished fit."""

import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

RUN = ("run", "study.yaml", "--cores", 2)


def resumes(project, undisturbed, **options):
    assert not (project.results / "trial").exists()
    project.command(*RUN, **options)
    assert project.estimates(project.results / "trial" / undisturbed.name) == project.estimates(undisturbed)
    assert project.fitted() == [0, 1]


def test_a_failed_fit_is_named_and_the_others_are_kept(project, undisturbed):
    (project.orders / "diverge-1").touch()
    result = project.command(*RUN, status=1)
    assert result.stdout == ""
    assert re.search(
        r"Job failed: train survey seed 1\n.*probe on survey seed 1: .*not finite", result.stderr
    )
    assert "FitError" in Path(re.search(r"Log: (.*)", result.stderr)[1]).read_text()
    assert len(list((project.results / "store" / "fit").iterdir())) == 2

    (project.orders / "diverge-1").unlink()
    (project.orders / "fitted").write_text("0\n")
    resumes(project, undisturbed)


def test_an_interrupt_and_then_a_kill(project, undisturbed):
    (project.orders / "hang-1").touch()
    process = project.start(*RUN)
    fits = project.results / "store" / "fit"
    project.wait_for(
        lambda: (project.orders / "started-1").exists() and len(list(fits.glob("*"))) == 2, process
    )
    jobs = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "Interrupted" in project.finish(process, status=1).stderr
    assert not [job for job in jobs if job.is_running() and job.status() != psutil.STATUS_ZOMBIE]

    (project.orders / "started-1").unlink()
    process = project.start(*RUN)
    project.wait_for((project.orders / "started-1").exists, process)
    os.killpg(process.pid, signal.SIGKILL)
    project.finish(process, status=-signal.SIGKILL)

    (project.orders / "hang-1").unlink()
    resumes(project, undisturbed)


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_command_waits_for_the_first_or_for_what_it_left_running(project, killed):
    (project.orders / "hang-1").touch()
    first = project.start(*RUN)
    project.wait_for((project.orders / "started-1").exists, first)
    helpers = psutil.Process(first.pid).children(recursive=True)
    if killed:
        first.kill()
    second = project.start(*RUN)
    assert "Waiting" in second.stderr.readline()
    (project.orders / "hang-1").unlink()
    project.finish(first, status=-signal.SIGKILL if killed else 0)
    assert "nothing to do" in project.finish(second).stderr
    assert not [
        helper for helper in helpers if helper.is_running() and helper.status() != psutil.STATUS_ZOMBIE
    ]
    assert project.fitted() == [0, 1]


def test_a_full_disk(project, undisturbed):
    """The disk is a small one, mounted for this command alone. It fills after the fits."""
    project.results.mkdir()
    script = """
        mount -t tmpfs -o size=300k none results || exit 77
        "$@" 2> full.txt; echo $? >> full.txt; ls results >> full.txt
        mount -o remount,size=50m results && "$@" && cp -r results kept
    """
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    project.command(*RUN, prefix=["unshare", "--mount", "sh", "-c", script, "sh"])
    message = (project.folder / "full.txt").read_text()
    assert message.endswith("1\nstore\n")
    assert "Traceback" not in message
    assert project.estimates(project.folder / "kept" / "trial" / undisturbed.name) == project.estimates(
        undisturbed
    )
    assert project.fitted() == [0, 1]
