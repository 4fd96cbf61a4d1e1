"""What every rule runs: `job.py RECIPE ACTION [OUTPUT]`. See divcore.execution.job.

It imports next to nothing, since it most often hands the job to a worker that has the libraries loaded.
"""

import gc
import importlib.util
import json
import os
import socket
import struct
import sys
from pathlib import Path


def status_from_a_worker(arguments: list[str]) -> int | None:
    """None if no worker took the job."""
    if not (name := os.environ.get("DIVCORE_WORKERS")):
        return None
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        try:
            server.connect(f"\0{name}")
            _, user, _ = struct.unpack("iII", server.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user != os.geteuid():
                return None
            socket.send_fds(server, [json.dumps([str(Path.cwd()), *arguments]).encode()], [1, 2])
            if not server.recv(16):
                return None
        except OSError:
            return None
        return int(server.recv(16) or 1)


def import_divcore() -> None:
    """The one that holds this script, and none of the libraries beside it, which conda may have replaced."""
    top = Path(__file__).resolve().parents[2]
    package = top if (top / "__init__.py").is_file() else top / "divcore"
    spec = importlib.util.spec_from_file_location("divcore", package / "__init__.py")
    assert spec and spec.loader
    sys.modules["divcore"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["divcore"])


def main(first: str, *rest: str) -> int:
    recipe = Path(first).absolute()
    if first != "serve" and (status := status_from_a_worker([str(recipe), *rest])) is not None:
        return status
    import_divcore()
    from divcore.execution import workers

    workers.tune_process()
    if first == "serve":
        workers.serve(int(rest[0]))
    from divcore.execution.job import run_recipe

    status = run_recipe(recipe, *rest)
    gc.freeze()  # or the interpreter spends half a second on PyTorch's objects as it exits
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
