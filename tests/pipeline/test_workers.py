"""The process that forks local jobs."""

import os
import subprocess
import sys

import psutil
import pytest

from divcore.execution.launch import SCRIPT
from divcore.execution.workers import Workers
from divcore.execution.workspace import set_up

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every job starts afresh")


@pytest.fixture
def served(project, monkeypatch):
    """The server's process, and the arguments of the training job of seed 1."""
    run = project.plan()
    set_up(run, jobs := run.jobs(True))
    monkeypatch.setenv("PROBE_ORDERS", str(project.orders))
    earlier = set(psutil.Process().children())
    with Workers(SCRIPT) as workers:
        (server,) = set(psutil.Process().children()) - earlier
        project.environment |= workers.environment
        recipe = next(job.recipe for job in jobs if job.label == "survey seed 1")
        yield server, [sys.executable, SCRIPT, run.workspace / recipe, "make"]
    assert not server.is_running()


def test_a_worker_ends_with_its_job_and_without_a_server_the_job_runs_by_itself(project, served):
    server, command = served
    (project.orders / "hang-1").touch()
    with subprocess.Popen(command, env=project.environment) as job:
        project.wait_for((project.orders / "started-1").exists, job)
        (worker,) = server.children()
        job.kill()
    project.wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)

    (project.orders / "hang-1").unlink()
    server.kill()
    subprocess.run(command, env=project.environment, check=True)
    assert project.fitted() == [1]


def test_another_user_is_not_served(project, served):
    if os.geteuid():
        pytest.skip("acting as another user needs root")
    client = """
import json, os, socket, sys
os.seteuid(65534)
server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.connect("\\0" + os.environ["DIVCORE_WORKERS"])
try:
    socket.send_fds(server, [json.dumps(["/", *sys.argv[1:]]).encode()], [1, 2])
    sys.exit(server.recv(16) or None)
except ConnectionError:
    pass
"""
    server, command = served
    subprocess.run([sys.executable, "-c", client, *command[2:]], env=project.environment, check=True)
    assert (server.status() != psutil.STATUS_ZOMBIE, server.children(), project.fitted()) == (True, [], [])
