"""Spreads the jobs on one machine over its GPUs."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout


@contextlib.contextmanager
def least_busy(folder: Path, count: int) -> Iterator[int]:
    """The GPU that the fewest jobs hold. The system releases the claim however the job ends."""
    folder.mkdir(parents=True, exist_ok=True)
    for turn in itertools.count():
        with contextlib.suppress(Timeout):
            claim = FileLock(folder / f"gpu-{turn}.lock").acquire(blocking=False)
            break
    with claim:
        yield turn % count


@contextlib.contextmanager
def own_gpu(folder: Path) -> Iterator[None]:
    """Within this, "cuda" is the least busy device. A cluster shows a job only the one it was given."""
    import torch

    if (count := torch.cuda.device_count()) < 2:
        yield
        return
    with least_busy(folder, count) as index:
        torch.cuda.set_device(index)
        yield
