"""What differs between two runs, and how far their estimates lie apart."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from divcore.audit.environments import Environment, changed_values
from divcore.audit.integrity import Manifest, intact_manifest
from divcore.study.yaml_io import read_yaml
from divcore.tables.files import RunTables

_SERIES = ["dataset", "method", "outcome", "group", "treatment"]


def differences(first: Path, second: Path) -> dict[str, list[str]]:
    """Lines under "config", "data", "code", "libraries", "hardware" and "estimates"; none where equal."""
    before, after = intact_manifest(first), intact_manifest(second)
    configs = (dict(_flattened(read_yaml(run / "config.yaml"))) for run in (first, second))
    tables = RunTables(first), RunTables(second)
    return {
        "config": changed_values(*configs),
        "data": changed_values(_inputs(before), _inputs(after)) + _other_rows(before, after),
        **Environment.recorded(before).changes_to(Environment.recorded(after)),
        "estimates": [*_one_sided(before, after), *_effect_moves(*tables), *_curve_moves(*tables)],
    }


def _flattened(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _inputs(manifest: Manifest) -> dict[str, str]:
    return {f"{row['dataset']}, {row['name']}": f"SHA-256 {row['sha256'][:12]}" for row in manifest["inputs"]}


def _other_rows(before: Manifest, after: Manifest) -> list[str]:
    """Data sets whose checked rows differ, whether the file, its roles or the simulator is the reason."""
    one, other = (
        {(fit["dataset"], fit["seed"]): side["entries"][fit["data_key"]]["files"] for fit in side["fits"]}
        for side in (before, after)
    )
    names = {name for name, seed in one.keys() & other.keys() if one[name, seed] != other[name, seed]}
    return [f"{name}: the fits saw other data" for name in sorted(names)]


def _one_sided(before: Manifest, after: Manifest) -> Iterator[str]:
    one, other = ({(fit["dataset"], fit["method"]) for fit in side["fits"]} for side in (before, after))
    for which, pairs in (("first", one - other), ("second", other - one)):
        yield from (f"{dataset}, {method}: only in the {which} run" for dataset, method in sorted(pairs))


def _label(series: tuple[Any, ...]) -> str:
    dataset, method, outcome, group, treatment = series
    return f"{dataset}, {method}, {outcome} on {treatment}" + ("" if group == "all" else f" in {group}")


def _effect_moves(first: RunTables, second: RunTables) -> Iterator[str]:
    """Contrasts pair up by position, since the default ones move with the data's quartiles."""
    keys = [*_SERIES, "estimand", "level"]
    sides = [side["effects"].fillna({"level": -1}) for side in (first, second)]
    if any(side.empty for side in sides):
        return
    one, other = (side.assign(contrast=side.groupby(keys).cumcount()) for side in sides)
    both = one.merge(other, on=[*keys, "contrast"], suffixes=("", "_after"))
    lost = both["estimate"].isna() != both["estimate_after"].isna()
    both["move"] = (both["estimate_after"] - both["estimate"]).abs().mask(lost, np.inf)
    for (*series, estimand), rows in both[both["move"] > 0].groupby([*_SERIES, "estimand"], sort=False):
        row = rows.iloc[int(rows["move"].argmax())]
        what = "average effect" if estimand == "ate" else f"quantile effect, most at level {row['level']:g}:"
        line = f"{_label(tuple(series))}: {what} {row['estimate']:.6g} -> {row['estimate_after']:.6g}"
        if np.isfinite(row["move"]):
            errors = f", {row['move'] / row['std_error']:.2g} standard errors" if row["std_error"] > 0 else ""
            line += f" (by {row['move']:.3g}{errors})"
        if (row["x0"], row["x1"]) != (row["x0_after"], row["x1_after"]):
            line += ", for another contrast"
        yield line.replace(" nan", " not identified")


def _curve_moves(first: RunTables, second: RunTables) -> Iterator[str]:
    sides = [side.rows("pooled_curves", statistic="mean", continuous=True) for side in (first, second)]
    if any(side.empty for side in sides):
        return
    one, other = (dict(iter(side.dropna(subset="estimate").groupby(_SERIES, sort=False))) for side in sides)
    for series in filter(other.__contains__, one):
        x, other_x = (pd.to_numeric(side[series]["x"]).to_numpy() for side in (one, other))
        values = np.interp(x, other_x, other[series]["estimate"], left=np.nan, right=np.nan)
        gaps = np.nan_to_num(np.abs(values - one[series]["estimate"].to_numpy()))
        if gaps.max() > 0:
            yield f"{_label(series)}: mean curve moved by up to {gaps.max():.3g}, at {x[gaps.argmax()]:.4g}"
