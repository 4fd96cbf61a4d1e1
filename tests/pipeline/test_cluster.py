"""`--profile slurm` on a real one-node SLURM."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest

RUN = ("run", "study.yaml", "--profile", "slurm")
POLL_OFTEN = ("--", "--slurm-init-seconds-before-status-checks", 1, "--seconds-between-status-checks", 1)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """What to put before a command so that it sees the cluster."""
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "unshare", "ip"))):
        pytest.skip("SLURM is not installed")
    script = Path(__file__).with_name("one_node_slurm.sh")
    command = ["unshare", "--net", "--mount", "bash", script, tmp_path_factory.mktemp("slurm")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        if server.stdout.readline() != "ready\n":
            pytest.skip("SLURM cannot start here")
        yield ["nsenter", "--target", str(server.pid), "--net", "--mount"]


def queue(cluster, columns, states="pending,running"):
    command = [*cluster, "squeue", "--noheader", "--states", states, "--format", columns]
    return subprocess.check_output(command, text=True).splitlines()


def submit(project, cluster, *options):
    return project.start(*RUN, *options, *POLL_OFTEN, prefix=[*cluster, f"--wd={project.folder}"])


def test_a_cancelled_job_is_retried_with_more_and_the_bytes_match_a_local_run(project, cluster, undisturbed):
    (project.orders / "hang-1").touch()
    process = submit(project, cluster, "--partition", "other")
    stuck = project.orders / "started-1"
    project.wait_for(lambda: stuck.exists() and project.fitted() and len(queue(cluster, "%i")) == 1, process)
    (job,) = queue(cluster, "%i")
    subprocess.run([*cluster, "scancel", job], check=True)
    project.wait_for(lambda: queue(cluster, "%i", "cancelled") == [job], process)
    (project.orders / "hang-1").unlink()

    run = Path(project.finish(process).stdout.splitlines()[-1])
    assert project.estimates(run) == project.estimates(undisturbed)
    assert project.fitted() == [0, 1]
    assert queue(cluster, "%P %l %m", "cancelled") == ["other 6:00 1000M"]
    assert sorted(queue(cluster, "%P %l %m", "completed")) == ["other 12:00 2000M", "other 6:00 1000M"]


def test_cuda_asks_for_a_gpu_and_an_interrupt_cancels_the_jobs(project, cluster):
    (project.orders / "hang-0").touch()
    project.study(methods={"a": {"method": "probe"}, "div": {}}, seeds=1, device="cuda")
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    process = submit(project, cluster)
    project.wait_for((project.orders / "started-0").exists, process)

    def asks_for_a_gpu(job):
        return "gpu:1" in subprocess.check_output([*cluster, "scontrol", "show", "job", job], text=True)

    project.wait_for(lambda: any(map(asks_for_a_gpu, queue(cluster, "%i", "all"))), process)
    (job,) = [job for job in queue(cluster, "%i") if not asks_for_a_gpu(job)]
    process.send_signal(signal.SIGINT)
    assert "Interrupted" in project.finish(process, status=1).stderr
    assert job in queue(cluster, "%i", "cancelled,completing")


def test_plain_snakemake_recomputes_on_the_cluster(project, cluster, undisturbed):
    shutil.copytree(undisturbed.parents[1], project.results)
    profile = Path(__file__).parents[2] / "profiles" / "slurm"
    flags = ("--profile", profile, *POLL_OFTEN[1:], "--forcerun", "train", "--until", "train")
    project.snakemake(*flags, prefix=[*cluster, f"--wd={project.folder}"])
    assert project.fitted() == [0, 1]
