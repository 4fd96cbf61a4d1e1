"""Commands on finished runs: `diff`, `trace`, `export`, `runs` and `clean`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from divcore.cli import options
from divcore.cli.audit import Data, RunFolder, show, show_sections
from divcore.errors import InputError


def diff(first: RunFolder, second: RunFolder) -> None:
    """Say what differs between two runs, and how far their estimates moved."""
    from divcore.audit.differences import differences

    show_sections(differences(first, second))


def trace(
    run: RunFolder,
    table: Annotated[str, Argument(help="A table of the run, such as effects.")],
    row: Annotated[int, Argument(help="Its row, counted as in a spreadsheet: the header is row 1.")],
) -> None:
    """Show the fits, seeds, settings and data checksums behind a row of a table."""
    from divcore.audit import tracing
    from divcore.study.yaml_io import to_yaml

    show(*to_yaml(tracing.trace(run, table, row)).splitlines())


def export(
    run: RunFolder,
    archive: Annotated[Path | None, Argument(help="The ZIP file to write. Default: RUN-ID.zip.")] = None,
    include_data: Annotated[
        bool, Option("--include-data", help="Add your input files, and the models that hold rows of them.")
    ] = False,
    data: Data = None,
    licence: Annotated[str | None, Option("--license", metavar="URL", help="The deposit's licence.")] = None,
) -> None:
    """Pack a run into one archive with RO-Crate metadata, and print its path."""
    from divcore.audit.export import export_run

    if data and not include_data:
        raise InputError("--data says where the files for --include-data are. Add that, or leave both out.")
    archive = archive or Path(f"{run.resolve().name}.zip")
    manifest = export_run(run, archive, include_data, data or [], licence)
    note = f"The archive holds {'' if manifest['holds_user_rows'] else 'no '}rows of your data."
    if withheld := manifest["export"]["withheld"]:
        note += f" {len(withheld)} files that do were left out; --include-data adds them."
    print(note, file=sys.stderr)
    print(archive)


def runs(
    study: Annotated[str | None, Argument(help="Only the runs of this study.")] = None,
    latest: Annotated[bool, Option("--latest", help="Print only the newest run's folder.")] = False,
    results: options.Results = options.RESULTS,
) -> None:
    """List finished runs, oldest first."""
    from divcore.audit.inventory import finished_runs, size_of

    found = [run for run in finished_runs(results) if study in (None, run.folder.parent.name)]
    if latest:
        if not (found and found[-1].manifest):
            raise InputError(
                f"{results / (study or '')} holds no finished run. Check the name and --results."
            )
        print(found[-1].folder)
        return
    show(f"{'Finished (UTC)':19}  {'Fits':>6}  {'Size':>10}  Folder")
    for run in found:
        created = run.manifest["created"][:19].replace("T", " ") if run.manifest else "unreadable manifest"
        fits = len({fit["fit_key"] for fit in run.manifest["fits"]}) if run.manifest else "?"
        show(f"{created:19}  {fits:>6}  {_size(size_of(run.folder)):>10}  {run.folder}")


def clean(
    delete: Annotated[bool, Option("--delete", help="Delete what is listed.")] = False,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Include what interrupted runs would resume from.")
    ] = False,
    results: options.Results = options.RESULTS,
) -> None:
    """List the store space that no run needs, and free it with --delete. Finished runs are never deleted."""
    from divcore.audit.inventory import idle, unneeded
    from divcore.store.entries import Store

    store = Store(results)
    with idle(store):
        found = unneeded(store, unfinished)
        for item in found:
            show(f"{_size(item.size):>10}  {item.path}")
            if delete:
                store.discard(item.path)
    total = _size(sum(item.size for item in found))
    advice = f"Freed {total}." if delete else f"Nothing was deleted. Add --delete to free {total}."
    show(advice if found else "The store holds nothing that no run needs.")


def _size(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size / 2**10:,.1f} KiB"
