"""Options that `run` and `fit` share, and the rule that no command drops one."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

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


class Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, where the last would silently win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                raise InputError(f"{option.opts[0]} is given {count} times, and takes one value. Keep one.")
        return super().parse_args(ctx, args)


def halves(option: str, text: str, separator: str, example: str) -> tuple[str, str]:
    """The two sides of an option such as `age=30`."""
    left, _, right = text.rpartition(separator)
    if not (left and right):
        raise InputError(f"{option} {text!r} needs two parts. Write it as in {option} {example}.")
    return left, right
