"""Speed, memory and fault targets of the workflow, measured through the `divcore` command on two cores.

python -m benchmarks.workflow [PART ...]

Parts: start (seconds), small and planning (a minute), default and seeds (minutes), kills (ten minutes;
kills=N for another count), census (a minute or more; needs DIVCORE_DATA) and paper (as long as
`divcore run paper`; paper=DIR keeps its results). The default is all but census and paper.
"""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.features import in_child, write_data

DIVCORE = [sys.executable, "-m", "divcore"]
TIMED_TABLES = ("timings", "league")
FITTING_STEPS = ("shared_fit", "fit", "hold_out", "curves", "estimate")
Rows = Iterator[tuple[str, str, str]]


@dataclass(frozen=True)
class Measured:
    wall: float
    cpu: float
    mebibytes: int
    output: str

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.2f} s of CPU)"

    @property
    def run(self) -> Path:
        return Path(self.output.splitlines()[-1])


def divcore(folder: Path, *arguments: object, status: int = 0) -> Measured:
    return measure(folder, [*DIVCORE, *map(str, arguments)], status)


def measure(folder: Path, command: list[str], status: int = 0) -> Measured:
    """CPU time covers every job; memory is the peak of the largest process."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
        _, ended, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(ended)
        out.seek(0)
        err.seek(0)
        if process.returncode != status:
            sys.exit(err.read())
        return Measured(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, out.read())


def study(folder: Path, seeds: int, methods: object, **dataset: object) -> str:
    content = {"name": "timed", "seeds": seeds, "methods": methods, "datasets": {"data": dataset}}
    (folder / "study.yaml").write_text(json.dumps(content))
    return "study.yaml"


def quickest(folder: Path, *arguments: str, status: int = 0) -> str:
    best = min((divcore(folder, *arguments, status=status) for _ in range(3)), key=lambda run: run.wall)
    return str(best)


def step_seconds(measured: Measured) -> dict[str, float]:
    """CPU time inside each step, as the manifest records it."""
    return json.loads((measured.run / "manifest.json").read_text())["cpu_seconds"]


def by_step(measured: Measured) -> str:
    seconds = step_seconds(measured)
    seconds["starting up"] = measured.cpu - sum(seconds.values())
    return ", ".join(f"{step} {value:.1f}" for step, value in seconds.items())


def outside_fitting(measured: Measured) -> str:
    inside = sum(step_seconds(measured).get(step, 0) for step in FITTING_STEPS)
    return f"{1 - inside / measured.cpu:.0%} of {measured.cpu:.0f} s"


def start(folder: Path) -> Rows:
    yield "`divcore --help`", quickest(folder, "--help"), "0.5 s"
    misspelt = study(folder, 1, ["div"], simulate="weak_instrument", alfa=1)
    yield "A config error", quickest(folder, "run", misspelt, status=2), "2 s"


def small(folder: Path) -> Rows:
    imports = [sys.executable, "-c", "import torch, pandas, scipy.stats, seaborn, snakemake"]
    floor = min((measure(folder, imports) for _ in range(3)), key=lambda run: run.wall)
    yield "Importing torch, pandas, scipy.stats, seaborn and snakemake", str(floor), ""
    in_child(partial(write_data, folder / "data.csv", 300, 1))
    command = ["fit", "data.csv", "--outcome", "Y", "--treatment", "X", "--instrument", "Z", "--cores", "2"]
    for name, roles in (("no covariate", []), ("one covariate", ["--covariate", "W"])):
        first = divcore(folder, *command, *roles)
        yield f"`divcore fit` on 300 rows, {name}", f"{first}: {first.wall / floor.wall:.1f} times", "3 times"
        yield "Its CPU seconds", by_step(first), ""
    for question in (["--threshold", "0"], ["--contrast", "0,1"], ["--level", "0.33"]):
        again = divcore(folder, *command, *roles, *question)
        yield f"A new question on that fit, `{question[0]}`", str(again), "5 s"


def census(folder: Path) -> Rows:
    (file,) = Path(os.environ["DIVCORE_DATA"]).absolute().rglob("angrist_evans.csv.gz")
    roles = ["--outcome", "hours", "--treatment", "morekids", "--instrument", "samesex"]
    roles += [word for name in ("yob", "black", "hisp", "other") for word in ("--covariate", name)]
    measured = divcore(folder, "fit", file, *roles, "--cores", 2)
    yield f"`divcore fit` on {file.name}", str(measured), "45 s"
    yield "Its CPU seconds", by_step(measured), ""


def default(folder: Path) -> Rows:
    first = divcore(folder, "run", "--cores", 2)
    yield "Default study", f"{first.wall:.0f} s", "240 s"
    peaks: dict[str, int] = {}
    for log in sorted(folder.glob("results/store/work/*/logs/*/*.log")):
        (peak,) = re.findall(r"peak memory (\d+)", log.read_text())
        peaks[log.parent.name] = max(peaks.get(log.parent.name, 0), int(peak))
    yield "Its largest job, in MiB", ", ".join(f"{rule} {peak}" for rule, peak in peaks.items()), "1,024"
    share = 1 - sum(step_seconds(first).values()) / first.cpu
    yield "Its CPU time outside every step, so starting up", f"{share:.0%} of {first.cpu:.0f} s", "15%"
    yield "Its CPU time outside fitting and sampling", outside_fitting(first), ""
    yield "Its CPU seconds", by_step(first), ""
    yield "The same command again", quickest(folder, "run"), "3 s"


def planning(folder: Path) -> Rows:
    for fits, target in ((1_000, ""), (10_000, "60 s, 2,048 MiB")):
        file = study(folder, fits // 20, ["div", "2sls"], simulate="weak_instrument", alpha=list(range(10)))
        dry = divcore(folder, "run", file, "--", "--dry-run")
        yield f"Snakemake's dry run of {fits:,} fits", f"{dry.wall:.1f} s, {dry.mebibytes} MiB", target


def seeds(folder: Path) -> Rows:
    roles = {"outcome": "Y", "treatment": "X", "instrument": "Z", "covariates": ["W1", "W2"]}
    cases = [
        (f"a file of {rows:,} rows", rows, replicates)
        for rows in (10_000, 1_000_000)
        for replicates in (0, 25)
    ]
    for name, rows, replicates in [*cases, ("a simulator, so ten data sets", 0, 0)]:
        dataset = {"simulate": "illustration", "n": 10_000}
        if rows:
            in_child(partial(write_data, folder / "data.csv", rows, 2))
            dataset = {"file": "data.csv", **roles}
        runs = []
        for count in (1, 10):
            file = study(folder, count, {"div": {"replicates": replicates}}, **dataset)
            runs.append(divcore(folder, "run", file, "--cores", 2))
            shutil.rmtree(folder / "results")
        one, ten = runs
        cost = f"{one.cpu:.0f} s and {ten.cpu:.0f} s of CPU, {one.mebibytes} and {ten.mebibytes} MiB"
        yield (
            f"Ten seeds against one: {name}, {replicates} replicates",
            f"{ten.cpu / one.cpu:.1f} times ({cost})",
            "5 times" if rows else "10 times",
        )


def kills(folder: Path, count: str = "20") -> Rows:
    def estimates(run: Path) -> dict[Path, bytes]:
        files = [*run.glob("tables/*"), *run.glob("models/*/*")]
        return {file.relative_to(run): file.read_bytes() for file in files if file.stem not in TIMED_TABLES}

    def finished_fits(results: Path) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in results.glob("store/fit/*/*")}

    command = ["run", study(folder, 2, ["div", "2sls"], simulate="small_sample"), "--cores", "2", "--results"]
    undisturbed = divcore(folder, *command, "undisturbed")
    moments, killed, same, repeated = random.Random(0), 0, 0, 0
    while killed < int(count):
        results = Path(tempfile.mkdtemp(dir=folder))
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            [*DIVCORE, *command, results], cwd=folder, stdout=quiet, stderr=quiet, start_new_session=True
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(moments.uniform(0, undisturbed.wall))
            continue
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        killed += 1
        before = finished_fits(results)
        same += estimates(divcore(folder, *command, results).run) == estimates(undisturbed.run)
        repeated += bool(before - finished_fits(results))
    outcome = f"{same} resumed to the same bytes; {repeated} repeated a finished fit"
    yield f"{count} kills at random moments", outcome, "all; none"


def paper(folder: Path, results: str = "") -> Rows:
    destination = Path(results).absolute() if results else folder / "results"
    if (destination / "store").exists():
        sys.exit(f"{destination} holds fits already, which would not be timed. Name an empty folder.")
    measured = divcore(folder, "run", "paper", "--cores", 2, "--results", destination)
    yield "`divcore run paper`", f"{measured.wall / 60:.0f} minutes, {measured.mebibytes} MiB", "90 minutes"
    yield "Its CPU time outside fitting and sampling", outside_fitting(measured), "20%"


def main(asked: list[str]) -> None:
    parts = {part.__name__: part for part in (start, small, planning, default, seeds, kills, census, paper)}
    if any(name.partition("=")[0] not in parts for name in asked):
        sys.exit(__doc__)
    print("| What | Measured | Target |\n|---|---|---|")
    for name, *option in (text.split("=", 1) for text in asked or list(parts)[:-2]):
        with tempfile.TemporaryDirectory() as folder:
            for row in parts[name](Path(folder), *option):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
