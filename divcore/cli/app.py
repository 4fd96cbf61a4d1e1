"""The commands. Each has its own module."""

from typing import Annotated

import typer

from divcore.cli.audit import audit
from divcore.cli.fit import fit
from divcore.cli.options import Command
from divcore.cli.run import run
from divcore.cli.runs import clean, diff, export, runs, trace

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (run, fit, audit, diff, trace, export, runs, clean):
    app.command(cls=Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"divcore {version('divcore')}")
        raise typer.Exit


@app.callback()
def divcore(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Interventional distributions from an instrument: the DIV method as a reproducible pipeline."""
