"""One thread for numerical work: sums are then added in one order, whatever the machine's core count."""

import importlib.util
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_blas_limited: ContextVar[bool] = ContextVar("blas_limited", default=False)


@contextmanager
def one_thread(uses_torch: bool) -> Iterator[None]:
    """Limit BLAS, and PyTorch if it is used, and restore the caller's settings afterwards."""
    with ExitStack() as stack:
        if uses_torch:
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        # Finding the BLAS libraries takes milliseconds, so nested calls skip it. DIV itself must also run
        # on a node that has only torch, numpy, pandas and scipy.
        if not _blas_limited.get() and importlib.util.find_spec("threadpoolctl"):
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(1, user_api="blas"))
            stack.callback(_blas_limited.reset, _blas_limited.set(True))
        yield
