"""`divcore audit`."""

import contextlib
import io
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from divcore.cli import options
from divcore.errors import InputError

if TYPE_CHECKING:
    from divcore.audit.recompute import Verdict

SHOWN_LINES = 12
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder: results/STUDY/RUN-ID.")]
Data = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Where an input file, or a folder of them, is now. Repeats."),
]


def audit(
    run: RunFolder,
    recompute: Annotated[bool, Option("--recompute", help="Compute the numbers again and compare.")] = False,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Recompute N fits chosen at random.")
    ] = None,
    dataset: Annotated[
        list[str] | None, Option(metavar="NAME", help="Recompute this data set. Repeats.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Recompute this method. Repeats.")
    ] = None,
    data: Data = None,
    tolerance: Annotated[
        float | None,
        Option(
            min=0, max=1, help="Relative difference allowed. Default: 0 in the run's own setting, else 0.001."
        ),
    ] = None,
    run_extensions: Annotated[
        bool, Option("--run-extensions", help="Allow the study's own Python code to run.")
    ] = False,
    cores: options.Cores = None,
) -> None:
    """Check a run folder against its manifest and, on request, recompute it. Exits with 1 if it fails."""
    from divcore.audit.environments import Environment
    from divcore.audit.integrity import check_files

    narrowed = bool(sample or dataset or method)
    if not recompute and (narrowed or data or run_extensions or tolerance is not None):
        raise InputError("Those options apply to a recomputation. Add --recompute.")
    integrity = check_files(run)
    manifest, passed = integrity.manifest, not integrity.problems
    if manifest and passed:
        show(f"Files: all {len(manifest['files']):,} match the manifest.")
    else:
        show("Files: these differ from the manifest.", *(f"  {line}" for line in integrity.problems))
    if manifest:
        holds = "holds" if manifest["holds_user_rows"] else "holds no"
        show(f"The folder {holds} rows of its author's data.", "", "Today, compared with the run:")
        show_sections(Environment.recorded(manifest).changes_to(Environment.current()), SHOWN_LINES)
    if recompute and (manifest is None or "config.yaml" in integrity.changed + integrity.missing):
        show("", "Not recomputed: that needs the manifest and config.yaml as they were made.")
    elif recompute and manifest:
        from divcore.audit import recompute as again
        from divcore.audit.restoring import restore_study
        from divcore.cli.execution import execute
        from divcore.execution.launch import Launch
        from divcore.steps.prepare import prepare

        chosen = again.choose_fits(manifest, sample, dataset or [], method or [])
        with _scratch() as scratch:
            study = restore_study(run, manifest, scratch, data or [], run_extensions)
            planned = prepare(study, scratch / "results")
            if narrowed or again.found_since(manifest, planned):
                verdict = again.recompute_fits(run, manifest, planned, chosen, tolerance)
            else:
                with contextlib.redirect_stdout(io.StringIO()):
                    execute(study, scratch / "results", Launch(cores), dry_run=False)
                verdict = again.compare_runs(run, manifest, planned, tolerance)
        _show_verdict(verdict, len({fit["fit_key"] for fit in manifest["fits"]}))
        passed = passed and verdict.outcome != "different"
    show("", "Audit passed." if passed else "Audit failed.")
    if not passed:
        raise Exit(1)


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """A temporary folder. It stays after a failed job, whose message names a log in it."""
    folder, failed = Path(tempfile.mkdtemp(prefix="divcore-audit-")), False
    try:
        yield folder
    except SystemExit:
        failed = True
        raise
    finally:
        if not failed:
            shutil.rmtree(folder, ignore_errors=True)


def _show_verdict(verdict: "Verdict", fits: int) -> None:
    count = len({fit["fit_key"] for fit in verdict.fits})
    words = {"within tolerance": f"equal within a relative tolerance of {verdict.tolerance:g}"}
    show(
        "",
        f"Recomputed {count:,} of {fits:,} fits: {words.get(verdict.outcome, verdict.outcome)}.",
    )
    if count < fits:
        names = [f"{fit['dataset']}, {fit['method']}, seed {fit['seed']}" for fit in verdict.fits]
        show_sections({"fits": sorted(names)}, SHOWN_LINES)
    if verdict.differences:
        show(f"Largest difference: {verdict.differences[0]}", f"Likely cause: {verdict.cause}")
    if others := [str(found) for found in verdict.differences[1:] if found.size > verdict.tolerance]:
        show_sections({"also different": others}, SHOWN_LINES)


def show(*lines: str) -> None:
    """Names in a run folder are a stranger's text, so control characters do not reach the terminal."""
    from divcore.tables.text import printable

    print("\n".join(map(printable, lines)), flush=True)


def show_sections(sections: dict[str, list[str]], most: int | None = None) -> None:
    for title, lines in sections.items():
        more = [f"and {len(lines) - most} more"] if most and len(lines) > most else []
        show(f"{title.capitalize()}:{'' if lines else ' the same'}", *(f"  {x}" for x in lines[:most] + more))
