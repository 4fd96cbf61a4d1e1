"""Time and memory of reading and checking a large CSV, with all of its 30 columns in use.

python -m benchmarks.reading [ROWS, default 1000000]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

NUMBERS = [f"w{place}" for place in range(24)]
READ = f"""
import sys
from divcore.data.ingest import ingest
read = ingest(sys.argv[1], outcome=["y"], treatment=["x"], instrument=["z"],
              covariates={NUMBERS} + ["age", "region", "married"])
print(len(read.sample))
"""


def write(path: Path, rows: int) -> None:
    """In pieces, because a child process starts out with its parent's peak memory."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    with path.open("wb") as stream:
        for start in range(0, rows, 20_000):
            count = min(20_000, rows - start)
            columns = {name: rng.normal(size=count) for name in ["y", "x", "z", *NUMBERS]} | {
                "age": pa.array(rng.integers(18, 90, count), mask=rng.random(count) < 0.01),
                "region": rng.choice(["north", "south", "east", "west"], count),
                "married": rng.choice(["yes", "no"], count),
            }
            pyarrow.csv.write_csv(
                pa.table(columns), stream, pyarrow.csv.WriteOptions(include_header=start == 0)
            )


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.csv")
        write(path, rows)
        size = path.stat().st_size
        used = subprocess.run([sys.executable, "-c", READ, path], check=True, stdout=subprocess.PIPE).stdout
    child = resource.getrusage(resource.RUSAGE_CHILDREN)
    print("| Rows | Rows used | File | CPU time | Peak memory | Target |\n|---|---|---|---|---|---|")
    print(
        f"| {rows:,} | {int(used):,} | {size / 2**20:.0f} MiB | {child.ru_utime + child.ru_stime:.1f} s "
        f"| {child.ru_maxrss / 2**20:.2f} GiB | 15 s and 2 GiB at 1,000,000 rows |"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
