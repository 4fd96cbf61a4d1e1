"""Time and memory of reading and checking a long CSV and two wide ones, with every column in use.

python -m benchmarks.reading [ROWS, default 1000000]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

WIDE_ROWS = 5000
READ = """
import resource, sys
from divcore.data.ingest import ingest
path, instruments, covariates = sys.argv[1], *(names.split() for names in sys.argv[2:])
read = ingest(path, outcome=["y"], treatment=["x"], instrument=instruments, covariates=covariates)
own = resource.getrusage(resource.RUSAGE_SELF)
print(f"{len(read.sample):,} | {own.ru_utime + own.ru_stime:.1f} s | {own.ru_maxrss / 2**20:.2f} GiB")
"""


def write(path: Path, rows: int, numbers: list[str]) -> None:
    """In pieces, because a child process starts out with its parent's peak memory."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    with path.open("wb") as stream:
        for start in range(0, rows, step := 500_000 // len(numbers)):
            count = min(step, rows - start)
            columns = {name: rng.normal(size=count) for name in ["y", "x", *numbers]} | {
                "age": pa.array(rng.integers(18, 90, count), mask=rng.random(count) < 0.01),
                "region": rng.choice(["north", "south", "east", "west"], count),
                "married": rng.choice(["yes", "no"], count),
            }
            pyarrow.csv.write_csv(
                pa.table(columns), stream, pyarrow.csv.WriteOptions(include_header=start == 0)
            )


def main(rows: int) -> None:
    print("| Instruments | Covariates | File | Rows used | CPU time | Peak memory | Target |")
    print("|---" * 7 + "|")
    for count, instruments, covariates, target in (
        (rows, 1, 27, "1.5 GiB at 1,000,000 rows"),
        (WIDE_ROWS, 1, 1500, "10 s"),
        (WIDE_ROWS, 400, 3, "1 GB"),
    ):
        z, w = [f"z{j}" for j in range(instruments)], [f"w{j}" for j in range(covariates - 3)]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "large.csv")
            write(path, count, z + w)
            command = [sys.executable, "-c", READ, path, " ".join(z), " ".join([*w, "age region married"])]
            cost = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
            size = path.stat().st_size / 2**20
        print(f"| {instruments} | {covariates:,} | {size:.0f} MiB | {cost} | {target} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
