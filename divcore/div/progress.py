"""A line on standard error now and then, once a fit has run long enough to look stuck."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

QUIET_SECONDS = 8.0

log = logging.getLogger("divcore.div")
log.setLevel(logging.INFO)
log.propagate = False


@contextmanager
def occasional_progress() -> Iterator[None]:
    due = time.monotonic() + QUIET_SECONDS

    def is_due(record: logging.LogRecord) -> bool:
        nonlocal due
        if time.monotonic() < due:
            return False
        due = time.monotonic() + QUIET_SECONDS
        return True

    handler = logging.StreamHandler()
    handler.addFilter(is_due)
    log.addHandler(handler)
    finished = threading.Event()

    def beat() -> None:
        """For the stages that report nothing, which take long on wide data."""
        while not finished.wait(1):
            if time.monotonic() > due + 0.5:
                log.info("DIV: still fitting")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
        log.removeHandler(handler)
