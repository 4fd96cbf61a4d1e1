"""`divcore fit`: a study of one file, written from options."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from divcore.cli import options
from divcore.errors import InputError

SOURCE = "divcore fit"
METHODS = ["div", "ols", "2sls"]
SEEDS = 4
REPLICATES_A_SEED = 25


def _repeated(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=f"{text} Repeats.")


def fit(
    context: Context,
    file: Annotated[Path, Argument(help="Text, Parquet, Feather, Stata, SPSS, SAS, .rds or Excel.")],
    outcome: Annotated[list[str] | None, _repeated("COLUMN", "What the treatment affects.")] = None,
    treatment: Annotated[list[str] | None, _repeated("COLUMN", "What is intervened on.")] = None,
    instrument: Annotated[
        list[str] | None, _repeated("COLUMN", "Moves the outcome only through the treatment.")
    ] = None,
    covariate: Annotated[list[str] | None, _repeated("COLUMN", "An observed control.")] = None,
    fixed_effect: Annotated[list[str] | None, _repeated("COLUMN", "Absorb an effect for each level.")] = None,
    formula: Annotated[
        str | None, Option(metavar="TEXT", help="The roles, as in fixest: y ~ w | fixed effects | x ~ z.")
    ] = None,
    categorical: Annotated[list[str] | None, _repeated("COLUMN", "Read these numbers as categories.")] = None,
    ordered: Annotated[
        list[str] | None, _repeated("COLUMN=LEVELS", "Levels from the lowest: health=poor,fair,good.")
    ] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Sampling weights.")] = None,
    frequencies: Annotated[
        str | None, Option(metavar="COLUMN", help="How many rows each stands for.")
    ] = None,
    clusters: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Groups of dependent rows. Twice for two-way.")
    ] = None,
    rows: Annotated[
        list[str] | None, _repeated("COLUMN=VALUES", "Keep rows: sex=f, year=1,2 or age=30..50.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of an Excel file.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Overrule the detected one: cp1250.")] = None,
    missing: Annotated[list[str] | None, _repeated("CODE", "Read this as missing: NA, -999.")] = None,
    contrast: Annotated[list[str] | None, _repeated("X0,X1", "The effect of moving the treatment.")] = None,
    level: Annotated[list[float] | None, _repeated("P", "A quantile level.")] = None,
    threshold: Annotated[list[str] | None, _repeated("Y", "Report P(outcome <= Y).")] = None,
    among: Annotated[
        list[str] | None, _repeated("COLUMN=VALUES", "Also answer for this group of rows.")
    ] = None,
    at: Annotated[list[str] | None, _repeated("COLUMN=VALUE", "Also answer with this covariate set.")] = None,
    compliers: Annotated[
        list[str] | None,
        _repeated("Z0,Z1", "Also answer for those whom this change of the instrument moves."),
    ] = None,
    treated: Annotated[
        list[str] | None, _repeated("VALUES", "Also answer for those with this treatment: 1 or 12..16.")
    ] = None,
    rank: Annotated[
        list[str] | None, _repeated("U", "Also answer at this rank of the treatment's noise, from 0 to 1.")
    ] = None,
    shift: Annotated[list[str] | None, _repeated("SIZE", "Add this to each unit's own treatment.")] = None,
    statistic: Annotated[
        list[str] | None, _repeated("NAME", "variance, sd, iqr, gini, or your own FILE.py:function.")
    ] = None,
    ratios: Annotated[bool, Option("--ratios", help="Also give ratios of means and statistics.")] = False,
    test: Annotated[
        list[str] | None, _repeated("NAME", "no_effect, constant_effect or dominance. Default: all.")
    ] = None,
    placebo: Annotated[list[str] | None, _repeated("COLUMN", "What the treatment cannot affect.")] = None,
    direct_effect: Annotated[
        list[float] | None, _repeated("SIZE", "Refit as if a unit of the instrument adds this by itself.")
    ] = None,
    draws: Annotated[int, Option(metavar="N", help="Export N interventional draws a treatment value.")] = 0,
    confidence: Annotated[float, Option(metavar="P", help="Level of the intervals.")] = 0.95,
    method: Annotated[list[str] | None, _repeated("NAME", f"Default: {', '.join(METHODS)}.")] = None,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Use seeds 0 to N-1.")] = SEEDS,
    replicates: Annotated[
        int, Option(min=0, metavar="N", help="DIV's bootstrap replicates a seed; 0 for no intervals.")
    ] = REPLICATES_A_SEED,
    save_models: Annotated[
        bool, Option(help="Keep the models, which hold covariates and instruments, in the run folder.")
    ] = True,
    device: options.Device = None,
    results: options.Results = options.RESULTS,
    cores: options.Cores = None,
    profile: options.Profile = None,
    account: options.Account = None,
    partition: options.Partition = None,
    dry_run: options.DryRun = False,
) -> None:
    """Estimate a treatment's effects from your own file, with intervals and diagnostics."""
    from divcore.cli.execution import execute
    from divcore.execution.launch import Launch
    from divcore.study.loading import parse_study

    name = _study_name(file)
    if formula is not None:
        from divcore.data.formula import parse_formula

        causes, effects = parse_formula(formula).labels("x"), parse_formula(formula).labels("y")
    elif not (outcome and treatment and instrument):
        lacking = "outcome" if not outcome else "treatment" if not treatment else "instrument"
        raise InputError(f"Missing option '--{lacking}'. Give it, or all the roles in --formula.")
    else:
        causes, effects = treatment, outcome
    dataset = {
        "file": str(file),
        "outcome": outcome,
        "treatment": treatment,
        "instrument": instrument,
        "covariates": covariate or [],
        "categorical": categorical or [],
        "formula": formula,
        "fixed_effects": fixed_effect,
        "weights": weights,
        "frequencies": frequencies,
        "clusters": clusters,
        "rows": _selection("--rows", rows or []),
        "placebos": placebo,
        "direct_effects": direct_effect,
        "sheet": sheet,
        "encoding": encoding,
        "missing": missing and [code for code in missing if code],
        "ordered": {name: text.split(",") for name, text in _by_column("--ordered", ordered or [])} or None,
    }
    groups = {text: {"among": _selection("--among", [text])} for text in among or ()}
    groups |= {f"at {text}": {"at": _selection("--at", [text])} for text in at or ()}
    questions = {
        "contrasts": [_contrast(text) for text in contrast or ()],
        "thresholds": [_value(text) for text in threshold or ()],
        "groups": groups,
        "compliers": [_compliers(text) for text in compliers] if compliers else None,
        "treated": [_of_treatment(text, _condition) for text in treated or ()],
        "ranks": [_of_treatment(text, _value) for text in rank or ()],
        "shifts": [{"by": _of_treatment(text, _value)} for text in shift or ()],
        "statistics": [text.rpartition(":")[2] for text in statistic or ()],
        "ratios": ratios,
        "tests": test or None,
        "draws": draws,
        "confidence": confidence,
    }
    study = {
        "name": name,
        "title": f"The effect of {', '.join(causes)} on {', '.join(effects)}",
        "seeds": seeds,
        "device": device or "cpu",
        "methods": {
            label: {"replicates": replicates} if label == "div" else {} for label in method or METHODS
        },
        "questions": questions | ({"levels": level} if level else {}),
        "extensions": {text.rpartition(":")[2]: text for text in statistic or () if ":" in text},
        "save_models": save_models,
        "datasets": {name: dataset},
    }
    launch = Launch(cores, profile, account, partition, context.obj)
    try:
        execute(parse_study(study, Path.cwd(), SOURCE), results, launch, dry_run)
    except InputError as error:
        # The user wrote no study, so a place in one would only confuse.
        raise InputError(re.sub(rf"^{SOURCE}, at (datasets\.{name}(: |\.))?", "", str(error))) from error


def _study_name(file: Path) -> str:
    name = re.sub(r"\W+", "-", file.name.partition(".")[0])[:60].strip("-_")
    return name if name.lower() not in ("", "store") else "fit"


def _value(text: str) -> float | str:
    try:
        return float(text) if math.isfinite(float(text)) else text
    except ValueError:
        return text


def _code(text: str) -> float | str:
    """Zeros that a number would lose, as in 01 or 1.10, may tell two codes apart."""
    return text if re.fullmatch(r"0\d+|\d+\.\d+0", text) else _value(text)


def _contrast(text: str) -> dict[str, Any]:
    x0, x1 = options.halves("--contrast", text, ",", "0,1")
    if re.fullmatch(r"[-\d.]*,[-\d.,]*", x0):
        raise InputError(
            f"--contrast {text!r} needs two parts. Write numbers without commas, as in 0.5,1000."
        )
    return {"x0": _code(x0), "x1": _code(x1)}


def _by_column(option: str, assignments: list[str]) -> Iterable[tuple[str, str]]:
    texts: dict[str, str] = {}
    for assignment in assignments:
        column, text = options.halves(option, assignment, "=", "year=1990,1991")
        if column in texts:
            raise InputError(f"{option} names {column!r} twice. List its values once, as in {column}=1,2.")
        texts[column] = text
    return texts.items()


def _selection(option: str, conditions: list[str]) -> dict[str, Any]:
    return {column: _condition(text) for column, text in _by_column(option, conditions)}


def _condition(text: str) -> Any:
    if ".." in text:
        bounds = zip(("min", "max"), text.split("..", 1), strict=True)
        return {side: _value(bound) for side, bound in bounds if bound}
    values = [_code(part) for part in text.split(",")]
    return values if len(values) > 1 else values[0]


def _of_treatment(text: str, read: Callable[[str], Any]) -> Any:
    """With several treatments the text names one, as in educ=1."""
    name, _, value = text.rpartition("=")
    return {name: read(value)} if name else read(value)


def _compliers(text: str) -> dict[str, Any]:
    name, _, values = text.rpartition("=")
    sides = map(_code, options.halves("--compliers", values, ",", "0,1"))
    return {key: {name: side} if name else side for key, side in zip(("z0", "z1"), sides, strict=True)}
