"""One fit on 1,000,000 rows of the small-sample design, whose slope is 1."""

import argparse
import resource

from benchmarks.harness import samples, scenario, show, timed_fit
from divcore import DIV


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=3)
    options, rows = parser.parse_args(), []
    for sample in samples(scenario("small_sample", n=1_000_000), options.sets):
        model = DIV()
        seconds = timed_fit(model, sample)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append({"slope": model.ate(1, -1) / 2, "cpu seconds": seconds, "peak GiB": peak})
    show("1,000,000 rows", rows)


if __name__ == "__main__":
    main()
