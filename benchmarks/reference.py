"""Run the authors' recipe in full on one of their files, and set its error beside the published one.

Four blocks and 10,000 epochs take most of an hour on one core.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from divcore.data import public
from divcore.methods.div_reference import DIVReference
from divcore.paper.means import error_on_test_file
from divcore.paper.published import MEAN_ERRORS, public_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--design", choices=MEAN_ERRORS, default="sec5.1/Zcont_g_lin_f_sin_lin")
    parser.add_argument("--epochs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="where to keep the fitted model")
    options = parser.parse_args()
    train, test = (public.public_file(public_file(options.design, p)).fetch() for p in ("train", "test"))
    rows = pd.read_csv(train)

    DIVReference(epochs=1).fit(rows["Y"], rows["X"], rows["Z"])  # keeps imports out of the timing
    start = time.process_time()
    model = DIVReference(options.seed, blocks=4, epochs=options.epochs).fit(rows["Y"], rows["X"], rows["Z"])
    seconds = time.process_time() - start
    if options.save:
        model.save(options.save)
    result = {
        "design": options.design,
        "epochs": options.epochs,
        "seed": options.seed,
        "cpu_seconds": round(seconds, 1),
        "error": error_on_test_file(model, test),
        "published_error": MEAN_ERRORS[options.design]["div"],
    }
    print(pd.DataFrame([result]).to_string(index=False))


if __name__ == "__main__":
    main()
