"""The commands. Each has its own module."""

from typing import Annotated

import typer

from divcore.cli.audit import audit
from divcore.cli.fit import fit
from divcore.cli.run import run
from divcore.cli.runs import clean, diff, export, runs, trace

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(run)
app.command()(fit)
app.command()(audit)
app.command()(diff)
app.command()(trace)
app.command()(export)
app.command()(runs)
app.command()(clean)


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
