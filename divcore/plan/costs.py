"""Rough time and memory of each task, from the size of its data and its method."""

from dataclasses import dataclass

from divcore.data.shape import Shape
from divcore.study.components import Component

_INTERPRETER_MB = 1_000
# The CUDA context and its libraries live in host memory.
_CUDA_MB = 3_000
_BYTES_A_CELL = 100


@dataclass(frozen=True)
class Cost:
    seconds: float
    mem_mb: int
    gpu: bool = False


def _memory(shape: Shape, bytes_a_row: int = 0, device: str = "cpu") -> int:
    columns = len(shape.outcomes) + shape.treatment_width + shape.instrument_width + shape.covariate_width
    start = _INTERPRETER_MB + _CUDA_MB * (device == "cuda")
    return start + shape.rows * (max(columns, 10) * _BYTES_A_CELL + bytes_a_row) // 1_000_000


def _bootstrap_seconds(shape: Shape, method: Component) -> float:
    return method.cls.bootstrap_seconds(shape, method.settings.get("replicates", 0))


def data_cost(shape: Shape) -> Cost:
    return Cost(0.2 + 0.03 * shape.workload(), _memory(shape))


def fit_cost(shape: Shape, method: Component, device: str) -> Cost:
    seconds = method.cls.fit_seconds(shape) + _bootstrap_seconds(shape, method)
    return Cost(seconds, _memory(shape, method.cls.bytes_a_row, device), device == "cuda")


def seed_cost(shape: Shape, method: Component, device: str) -> Cost:
    """Of a fit that starts from the one that all seeds share."""
    seconds = 0.005 * shape.workload() + _bootstrap_seconds(shape, method)
    return Cost(seconds, _memory(shape, device=device), device == "cuda")


def estimate_cost(shape: Shape, method: Component, groups: int) -> Cost:
    repeats = 1 + method.settings.get("replicates", 0) / 5  # a replicate takes fewer draws
    seconds = (2.0 if method.cls.distributional else 0.3) * repeats * (1 + groups)
    # Each treatment has its own curve, and each draw holds every treatment's noise and every outcome.
    seconds *= len(shape.treatments) * (shape.treatment_width + len(shape.outcomes)) / 2
    return Cost(seconds + data_cost(shape).seconds, _memory(shape))


def with_refits(estimate: Cost, fit: Cost, refits: int) -> Cost:
    """Of an estimate that fits its method again, and queries each of those fits."""
    return Cost(refits * (estimate.seconds + fit.seconds), max(estimate.mem_mb, fit.mem_mb))


def summary_cost(estimates: int, cases: int) -> Cost:
    """Of the tables or the report, which hold every estimate at once."""
    return Cost(5 + 0.05 * estimates + 2 * cases, _INTERPRETER_MB + estimates)
