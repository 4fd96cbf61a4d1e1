"""`python -m divcore.steps JOB.json`: what every rule runs."""

import gc
import os
import sys
from pathlib import Path

# Before NumPy loads. With one thread, sums are added in the same order on every machine.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", MPLBACKEND="Agg")

from divcore.plan.workspace import extend_import_path, read_job
from divcore.steps.runner import run_job

job = Path(sys.argv[1])
extend_import_path(job)
status = run_job(*read_job(job))
gc.freeze()  # or the interpreter spends half a second on PyTorch's objects as it exits
sys.exit(status)
