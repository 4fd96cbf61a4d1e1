"""Rough time and memory of each task, from the size of its data and its method."""

from dataclasses import dataclass

from divcore.data.shape import Shape
from divcore.study.components import Component

# Seconds of one core for a fit of 10,000 rows, by class name, where that differs much from the rest.
_FIT_SECONDS = {"IVQR": 12.0, "DIVReference": 5_000.0}
_NETWORK_SECONDS = 4.0
_CLOSED_FORM_SECONDS = 0.2
# The authors' recipe passes every row through its networks at once.
_FULL_BATCH_BYTES_A_ROW = {"DIVReference": 40_000}
_INTERPRETER_MB = 1_000
# The CUDA context and its libraries live in host memory.
_CUDA_MB = 3_000
_BYTES_A_CELL = 100
# A bootstrap replicate starts from the fitted weights, so this many cost as much as the fit itself.
_REPLICATES_A_FIT = 12
# These follow divcore.div, which planning cannot import without PyTorch.
_SKETCH_ROWS = 20_000
_GROWTH_ROWS = 100_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    mem_mb: int
    gpu: bool = False


def _memory(shape: Shape, bytes_a_row: int = 0, device: str = "cpu") -> int:
    columns = len(shape.outcomes) + shape.treatment_width + shape.instrument_width + shape.covariate_width
    start = _INTERPRETER_MB + _CUDA_MB * (device == "cuda")
    return start + shape.rows * (max(columns, 10) * _BYTES_A_CELL + bytes_a_row) // 1_000_000


def _size(shape: Shape, rows: float | None = None) -> float:
    """1 for the paper's designs, had they `rows` rows. On few rows, overhead dominates."""
    return (0.1 + 0.9 * (rows or shape.rows) / 10_000) * (
        1 + (shape.covariate_width + shape.instrument_width - 1) / 20
    )


def _equations(shape: Shape) -> float:
    """1 for one treatment and one outcome. Each column has an equation, which reads the noises before it."""
    count = shape.treatment_width + len(shape.outcomes)
    return count / 2 * (1 + (count - 2) / 5)


def _div_seconds(shape: Shape, rows: float) -> float:
    """A treatment with levels is integrated over, which takes several values a row."""
    values = 1 if set(shape.treatments) == {"continuous"} else 3
    return _NETWORK_SECONDS * _size(shape, rows) * _equations(shape) * values


def _bootstrap_seconds(shape: Shape, method: Component) -> float:
    """One pass picks the sketch on which replicates run. Large clusters leave it all the rows."""
    replicates = method.settings.get("replicates", 0)
    rows = shape.rows if shape.clustered else min(shape.rows, _SKETCH_ROWS)
    passes = replicates * _div_seconds(shape, rows) + bool(replicates) * _div_seconds(shape, shape.rows)
    return passes / _REPLICATES_A_FIT


def data_cost(shape: Shape) -> Cost:
    return Cost(0.2 + 0.03 * _size(shape), _memory(shape))


def fit_cost(shape: Shape, method: Component, device: str) -> Cost:
    name = method.cls.__name__
    if name == "DIV":
        # Terms are searched for on the first rows only, and later ones cost a tenth as much.
        seconds = _div_seconds(shape, min(shape.rows, _GROWTH_ROWS) + shape.rows / 10)
    else:
        usual = _NETWORK_SECONDS if method.cls.seeded else _CLOSED_FORM_SECONDS
        seconds = (
            _FIT_SECONDS.get(name, usual) * max(1.0, _size(shape)) * (1 + (shape.treatment_width - 1) / 5)
        )
    memory = _memory(shape, _FULL_BATCH_BYTES_A_ROW.get(name, 0), device)
    return Cost(seconds + _bootstrap_seconds(shape, method), memory, device == "cuda")


def seed_cost(shape: Shape, method: Component, device: str) -> Cost:
    """Of a fit that starts from the one that all seeds share."""
    seconds = 0.005 * _size(shape) + _bootstrap_seconds(shape, method)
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
