"""Options that `run` and `fit` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from divcore.errors import InputError

RESULTS = Path("results")
Results = Annotated[Path, Option(metavar="DIR", help="Folder for run folders and the store of fits.")]
Cores = Annotated[
    int | None, Option(min=1, metavar="N", help="Jobs at once. Default: this machine's cores, up to 8.")
]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Where networks train.")]
Profile = Annotated[str | None, Option(metavar="NAME", help="`slurm`, or any Snakemake profile.")]
Account = Annotated[str | None, Option(metavar="NAME", help="SLURM account to charge.")]
Partition = Annotated[str | None, Option(metavar="NAME", help="SLURM partition to submit to.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the input and count the jobs, but run none.")]


def halves(option: str, text: str, separator: str, example: str) -> tuple[str, str]:
    """The two sides of an option such as `age=30`."""
    left, _, right = text.rpartition(separator)
    if not (left and right):
        raise InputError(f"{option} {text!r} needs two parts. Write it as in {option} {example}.")
    return left, right
