"""CPU time and memory of every feature, through Python, `divcore` and plain `snakemake`.

python -m benchmarks.features                      everything; 1,000,000 rows take most of the time
python -m benchmarks.features --rows 100 --covariates 2 --interface python --method div

The design below is used nowhere else, so nothing was tuned to it. Each line is printed as it is measured.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
INTERFACES = ("python", "divcore", "snakemake")


def design(rows: int, covariate_count: int) -> Any:
    import numpy as np

    from divcore.scenarios.base import Array, Scenario

    class Saturating(Scenario):
        covariates = covariate_count

        def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
            return 1.5 * z + 0.4 * w[0] + h + 0.7 * e

        def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
            return 2 * np.tanh(x) + 0.3 * x + np.abs(w[0]) + 0.5 * w[-1] - h + np.exp(0.1 * x) * e

    return Saturating(n=rows)


def write_data(path: Path, rows: int, covariates: int) -> None:
    import numpy as np
    import pandas as pd

    sample = design(rows, covariates).simulate(np.random.default_rng(0))
    pd.concat([sample.y, sample.x, sample.z, sample.w], axis=1).round(6).to_csv(path, index=False)


class Bench:
    """One data size, in a scratch folder."""

    def __init__(self, options: argparse.Namespace, rows: int, covariates: int, folder: Path) -> None:
        self.options, self.rows, self.covariates, self.folder = options, rows, covariates, folder
        self.roles = {"outcome": ["Y"], "treatment": ["X"], "instrument": ["Z"]}
        self.names = [f"W{place + 1}" for place in range(covariates)]

    def line(self, interface: str, feature: str, *cells: str) -> None:
        padded = " | ".join((*cells, "", "")[:3])
        print(f"| {self.rows:,} | {self.covariates} | {interface} | {feature} | {padded} |", flush=True)

    def measured(self, interface: str, feature: str, cpu: float, wall: float, peak_kib: int) -> None:
        self.line(interface, feature, f"{cpu:.3f}", f"{wall:.3f}", f"{peak_kib / 1024:,.0f}")

    def call(self, feature: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Time a call in this process. Memory is the process's peak so far."""
        cpu, wall = time.process_time(), time.perf_counter()
        signal.alarm(self.options.limit)
        try:
            result = function(*args, **kwargs)
        except TimeoutError:
            self.line("python", feature, f"stopped after {self.options.limit} s")
            return None
        finally:
            signal.alarm(0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.measured("python", feature, time.process_time() - cpu, time.perf_counter() - wall, peak)
        return result

    def command(self, interface: str, feature: str, *words: Any, status: int = 0) -> str:
        """Time a Python command with all its children. Memory is that of the largest among them."""
        log, start = self.folder / "stderr.txt", time.perf_counter()
        with log.open("w") as errors, tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(
                [sys.executable, *map(str, words)], cwd=self.folder, stdout=output, stderr=errors
            )
            _, ended, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ended)
            if process.returncode != status:
                sys.exit(f"{feature} ended with status {process.returncode}:\n{log.read_text()[-2000:]}")
            cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
            self.measured(interface, feature, cpu, wall, usage.ru_maxrss)
            output.seek(0)
            return output.read().strip().rpartition("\n")[2]

    def python(self) -> None:
        self.command("python", "import, in a new process", "-c", "from divcore import DIV; import torch")
        import torch  # noqa: F401  (so that no fit below pays for the import)

        from divcore import DIV
        from divcore.data.ingest import ingest
        from divcore.diagnostics.checks import diagnose
        from divcore.diagnostics.held_out import held_out_fit
        from divcore.study.registry import METHODS, load_class

        path = self.folder / "data.csv"
        sample = self.call("read and check", ingest, path, **self.roles, covariates=self.names).sample
        self.call("diagnostics", diagnose, sample)
        # The authors' recipe takes most of an hour at 10,000 rows; benchmarks.reference measures it.
        for name in self.options.method or [name for name in METHODS if name != "div_reference"]:
            method = load_class(METHODS[name])()
            if reason := method.refusal(sample.shape, method.settings):
                self.line("python", f"fit {name}", f"refused: {reason}")
            else:
                self.call(f"fit {name}", method.fit_sample, sample)
        self.call("held-out check", held_out_fit, DIV(), sample)
        model = DIV(replicates=self.options.replicates)
        if self.call(f"fit div with {self.options.replicates} replicates", model.fit_sample, sample):
            self.queries(model, sample)

    def queries(self, model: Any, sample: Any) -> None:
        import numpy as np

        from divcore.estimate.answers import estimate_fit
        from divcore.study.questions import Questions

        x, levels, file = np.linspace(-2, 2, 200), [0.1, 0.5, 0.9], self.folder / "model.safetensors"
        truth = design(self.rows, self.covariates)
        self.call("sample, 200 points by 1,000 draws", model.sample, x)
        self.call("mean, 200 points", model.mean, x)
        self.call("quantile, 200 points by 3 levels", model.quantile, x, levels)
        self.call("cdf, 200 points by 200 values", model.cdf, x, x)
        self.call("mean given covariates, 100 points", model.mean, x[:100], sample.w[:100])
        self.call("ate", model.ate, 1, 0)
        self.call("qte", model.qte, 1, 0, levels)
        self.call("interval of the qte", model.interval, "qte", 1, 0, levels)
        self.call("interval of the mean, 200 points", model.interval, "mean", x)
        self.call("summary", model.summary)
        self.call("plot, with imports", model.plot)
        self.call("save", model.save, file)
        self.call("load", model.load, file)
        self.call("a study's questions", estimate_fit, model, sample, Questions())
        self.call("the same, with scores", estimate_fit, model, sample, Questions(), truth)

    def study(self, name: str, **changes: Any) -> str:
        """Write a study of the data file, as JSON, which is YAML too."""
        content = {
            "name": "features",
            "methods": {"div": {"replicates": self.options.replicates}, "2sls": {}, "ols": {}},
            "datasets": {"data": {"file": "data.csv", **self.roles, "covariates": self.names}},
        }
        (self.folder / name).write_text(json.dumps(content | changes))
        return name

    def divcore(self) -> None:
        def run(feature: str, *words: Any, status: int = 0) -> str:
            return self.command("divcore", feature, "-m", "divcore", *words, status=status)

        study, cores = self.study("study.yaml"), ("--cores", self.options.cores)
        run("--help", "--help")
        run("a config error", "run", self.study("wrong.yaml", seedz=2), status=2)
        run("read and plan", "run", study, "--dry-run")
        first = run("run, 2 seeds", "run", study, *cores)
        manifest = json.loads(Path(self.folder, first, "manifest.json").read_text())
        for step, seconds in manifest["cpu_seconds"].items():
            self.line("divcore", f"of which {step}", f"{seconds:.3f}")
        run("run again", "run", study, *cores)
        asking = self.study("asks.yaml", questions={"thresholds": [0]})
        second = run("run with a new question", "run", asking, *cores)
        run("audit", "audit", first)
        run("audit --recompute", "audit", first, "--recompute")
        run("diff", "diff", first, second)
        roles = [word for role, (name,) in self.roles.items() for word in (f"--{role}", name)]
        roles += [word for name in self.names for word in ("--covariate", name)]
        run("fit, with its defaults", "fit", "data.csv", *roles, "--results", "own", *cores)

    def snakemake(self) -> None:
        words = ("-m", "snakemake", "-s", ROOT / "Snakefile", "--cores", self.options.cores)
        words += ("--configfile", self.study("study.yaml"))
        self.command("snakemake", "read and plan", *words, "--dry-run")
        self.command("snakemake", "run, 2 seeds", *words)
        if not list(self.folder.glob("results/features/*/manifest.json")):
            sys.exit("snakemake finished without making a run folder.")
        self.command("snakemake", "run again", *words)


def in_child(task: Callable[[], None]) -> None:
    """Keeps this process small: a child's peak memory starts at its parent's."""
    child = multiprocessing.get_context("fork").Process(target=task)
    child.start()
    child.join()
    if child.exitcode:
        sys.exit(1)


def _out_of_time(*_: Any) -> None:
    raise TimeoutError


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    parser.add_argument("--covariates", type=int, nargs="+", default=[2, 20], help="2 or more")
    parser.add_argument("--interface", choices=INTERFACES, nargs="+", default=INTERFACES)
    parser.add_argument("--method", nargs="+", help="fits to time in Python; default: all but div_reference")
    parser.add_argument("--replicates", type=int, default=10, help="bootstrap replicates a seed")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--limit", type=int, default=300, help="seconds after which a Python call is stopped")
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, _out_of_time)
    warnings.simplefilter("ignore")
    print("| Rows | Covariates | Interface | Feature | CPU s | Wall s | Peak MiB |")
    print("|---" * 7 + "|", flush=True)
    for rows in options.rows:
        for covariates in options.covariates:
            with tempfile.TemporaryDirectory() as folder:
                bench = Bench(options, rows, covariates, Path(folder))
                in_child(partial(write_data, bench.folder / "data.csv", rows, covariates))
                for interface in options.interface:
                    in_child(getattr(bench, interface))
                    shutil.rmtree(Path(folder, "results"), ignore_errors=True)  # each starts from nothing


if __name__ == "__main__":
    main()
