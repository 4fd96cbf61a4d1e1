"""One process that imports the libraries, and forks a worker for each local job.

Importing PyTorch and pandas costs more than many jobs do. A job's own process, workflow/scripts/job.py, hands
its arguments and its log to a worker, and does the work itself if none answers. The server takes requests
only from its own user, and ends with the command that started it. A worker ends with its job's process.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import traceback
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

# Holds the socket's name. workflow/scripts/job.py reads it.
VARIABLE = "DIVCORE_WORKERS"
# With one thread, sums are added in the same order on every machine, and a fork is safe.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MPLBACKEND": "Agg",
}
# Every job needs these. divcore's own modules wait for the plan, against which they are checked.
FIRST_IMPORTS = ("numpy", "pandas", "scipy.special", "scipy.linalg", "scipy.sparse", "pydantic.dataclasses")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
MOST_BYTES = 65_536


def tune_process() -> None:
    """For a job or the server, before NumPy loads."""
    os.environ.update(ONE_THREAD)
    # glibc would hand each large temporary array back to the system, and fault its pages in again.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 128 * 2**20)


class Workers:
    """The server as a context. Elsewhere than on Linux a fork is not safe, and every job starts afresh."""

    def __init__(self, script: Path, wanted: bool = True) -> None:
        self.environment: dict[str, str] = {}
        self._server: subprocess.Popen[bytes] | None = None
        if not wanted or sys.platform != "linux":
            return
        name = f"divcore-{uuid.uuid4().hex}"
        # An abstract socket leaves no file behind. It listens at once, so no job is too early.
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"\0{name}")
            listener.listen(socket.SOMAXCONN)
            self._server = subprocess.Popen(
                [sys.executable, script, "serve", str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                bufsize=0,
            )
            self.environment = {VARIABLE: name}

    def expect(self, workspace: Path, jobs: Iterable[tuple[str, str]]) -> None:
        """Have the server import, while it is idle, what jobs of these rules and names will need."""
        first = {rule: name for rule, name in reversed(list(jobs))}
        recipes = [workspace / "jobs" / rule / f"{name}.json" for rule, name in reversed(first.items())]
        if self._server and self._server.stdin:
            with contextlib.suppress(OSError):
                self._server.stdin.write(json.dumps(list(map(str, recipes))).encode() + b"\n")

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        if self._server:
            self._server.terminate()
            self._server.communicate()


def serve(descriptor: int) -> NoReturn:
    """Until standard input closes, as it does however the command ends."""
    workers: set[int] = set()

    def stop(*_: object) -> NoReturn:
        for worker in workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        _exit_after_workers()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # imports make little garbage, and looking for it takes a tenth of their time
    with contextlib.suppress(Exception), socket.socket(fileno=descriptor) as listener:
        loader = _Loader()
        ahead: Iterator[object] | None = (importlib.import_module(name) for name in FIRST_IMPORTS)
        while True:
            ready = select.select([listener, sys.stdin], [], [], 0 if ahead else None)[0]
            workers -= {worker for worker in workers if os.waitpid(worker, os.WNOHANG)[0]}
            if sys.stdin in ready:
                if not (line := sys.stdin.readline()):
                    break
                ahead = loader.steps(map(Path, json.loads(line)))
            elif ready:
                with listener.accept()[0] as job:
                    workers.update(_start_worker(job, listener, loader))
            elif ahead and next(ahead, None) is None:
                ahead = None
    # After a failure too: jobs then start afresh, and say what is wrong in their own logs.
    _exit_after_workers()


def _exit_after_workers() -> NoReturn:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


class _Loader:
    """Imports what tasks need, and raises if that is no longer the code that their keys describe."""

    def __init__(self) -> None:
        self._loaded: set[tuple[str, ...]] = set()

    def steps(self, recipes: Iterable[Path]) -> Iterator[object]:
        """Yields between imports, so that a job can come in between."""
        from divcore.execution.job import read_tasks
        from divcore.steps.runner import import_ahead
        from divcore.store.code import code_digest

        for task in (task for recipe in recipes for task in read_tasks(recipe)):
            if task.code not in self._loaded:
                yield from import_ahead(task)
                if code_digest(task.code) != task.recipe["code"]:
                    raise RuntimeError("the code has changed since this run was planned")
                self._loaded.add(task.code)


def _start_worker(job: socket.socket, listener: socket.socket, loader: _Loader) -> list[int]:
    _, user, _ = struct.unpack("iII", job.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.geteuid():
        return []
    message, streams, *_ = socket.recv_fds(job, MOST_BYTES, 2)
    try:
        if not message:
            return []
        folder, recipe, *arguments = json.loads(message)
        list(loader.steps([Path(recipe)]))
        gc.freeze()
        if worker := os.fork():
            return [worker]
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            listener.close()
            os.chdir(folder)
            _work(job, streams, Path(recipe), arguments)
        finally:
            os._exit(0)
    finally:
        for stream in streams:
            os.close(stream)


def _work(job: socket.socket, streams: list[int], recipe: Path, arguments: list[str]) -> None:
    from divcore.execution.job import run_recipe

    def end_with_the_job() -> None:
        with contextlib.suppress(OSError):
            job.recv(1)
        os._exit(1)

    for number, stream in enumerate([os.open(os.devnull, os.O_RDONLY), *streams]):
        os.dup2(stream, number)
    gc.enable()
    job.send(b"started")
    threading.Thread(target=end_with_the_job, daemon=True).start()
    try:
        status = run_recipe(recipe, *arguments)
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    job.send(b"%d" % status)
