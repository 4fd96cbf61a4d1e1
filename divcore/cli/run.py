"""`divcore run`."""

from typing import Annotated, Any

from typer import Argument, Context, Option

from divcore.cli import options
from divcore.errors import InputError


def run(
    context: Context,
    study: Annotated[
        str | None, Argument(help="A YAML file, `paper` or `benchmark`. Default: the default study.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run this experiment or data set. Repeats.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run this method of the study. Repeats.")
    ] = None,
    seeds: Annotated[int | None, Option(min=1, metavar="N", help="Use seeds 0 to N-1.")] = None,
    swap: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Replace a method: div=div_reference.")
    ] = None,
    setting: Annotated[
        list[str] | None,
        Option("--set", metavar="METHOD.KEY=VALUE", help="Change a setting: div.replicates=25. Repeats."),
    ] = None,
    device: options.Device = None,
    results: options.Results = options.RESULTS,
    cores: options.Cores = None,
    profile: options.Profile = None,
    account: options.Account = None,
    partition: options.Partition = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run a study, and print its run folder. Flags after `--` go to Snakemake."""
    from divcore.study.loading import load_study, narrow

    swaps = dict(options.halves("--swap", pair, "=", "div=div_reference") for pair in swap or ())
    if len(swaps) < len(swap or ()):
        raise InputError("--swap replaces one method twice. Keep one.")
    chosen = narrow(
        load_study(study), only or (), method or (), seeds, swaps, device, _settings(setting or [])
    )

    from divcore.cli.execution import execute
    from divcore.execution.launch import Launch

    execute(chosen, results, Launch(cores, profile, account, partition, context.obj), dry_run)


def _settings(assignments: list[str]) -> dict[str, dict[str, Any]]:
    from divcore.study.yaml_io import read_value

    settings: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        name, value = options.halves("--set", assignment, "=", "div.replicates=25")
        label, key = options.halves("--set", name, ".", "div.replicates=25")
        if key in settings.setdefault(label, {}):
            raise InputError(f"--set changes {name} twice. Keep one.")
        settings[label][key] = read_value(value)
    return settings
