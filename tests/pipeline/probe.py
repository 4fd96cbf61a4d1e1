"""A seeded method that fits at once, notes each fit, and fails, strays or hangs when a file tells it to."""

import os
import time
from pathlib import Path

import numpy as np

from divcore.methods.base import Method


class Probe(Method):
    name = "probe"
    seeded = True
    uses_instrument = False

    def _fit(self, sample):
        orders = Path(os.environ["PROBE_ORDERS"])
        (orders / f"started-{self.seed}").touch()
        while (orders / f"hang-{self.seed}").exists():
            time.sleep(0.1)
        self.history = [np.nan if (orders / f"diverge-{self.seed}").exists() else 1.0]
        rows = np.random.default_rng(self.seed).integers(len(sample), size=len(sample))
        self.line = np.polyfit(sample.x.to_numpy()[rows, 0], sample.y.to_numpy()[rows, 0], 1)
        self.line += (orders / f"stray-{self.seed}").exists()
        with (orders / "fitted").open("a") as file:
            file.write(f"{self.seed}\n")

    def _mean(self, x, w):
        return np.polyval(self.line, x.to_numpy())

    def _state(self):
        return {"line": self.line}, {}

    def _restore(self, arrays, values):
        self.line = arrays["line"]
