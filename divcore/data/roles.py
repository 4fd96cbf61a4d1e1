"""Whether the columns can play their roles: refuses what IV cannot answer, finds what is redundant."""

import copy
from typing import NoReturn

import numpy as np
import pandas as pd

from divcore.data.absorption import ABSORBED
from divcore.data.collinearity import Span, triangular_factor
from divcore.data.columns import Columns, Term
from divcore.data.derived import check_derived
from divcore.data.limits import MAX_ENCODED_CELLS, MAX_ENCODED_COLUMNS, MIN_ROWS
from divcore.data.remainders import separate
from divcore.data.values import as_numbers, is_categorical
from divcore.errors import InputError

# Columns to drop, each with its reason, and columns to encode as a remainder, each with its terms.
Redundancy = tuple[dict[str, str], dict[str, list[Term]]]
# An outcome may be nearly all trend, so only what double precision leaves counts as nothing.
_EXACT = 1e-11


def redundant_columns(
    y: pd.DataFrame, x: pd.DataFrame, z: pd.DataFrame, w: pd.DataFrame, are_terms: bool = False
) -> Redundancy:
    """Covariates and instruments that add nothing, or little. The frames are typed and complete."""
    for role, frame in (("outcome", y), ("treatment", x), ("instrument", z)):
        for name in frame.columns:
            if _is_constant(frame[name]):
                raise InputError(f"{role} {name!r} never varies in the rows used. Choose a column that does.")
    _check_size(x, z, w)
    _check_copies(x, z)
    constant = {name: "constant covariate" for name in w.columns if _is_constant(w[name])}
    w = w.drop(columns=list(constant))
    dropped, remainders = _collinear(y, x, _finest_first(z), _finest_first(w))
    if not are_terms:
        check_derived(x, z, w)
    return constant | dropped, remainders


def absorbed_columns(
    columns: dict[str, Columns], within: dict[str, np.ndarray], sets: list[str]
) -> dict[str, str]:
    """Covariates and instruments that add nothing to the fixed effects. `within` has each role less those."""
    blocks, rows = [within[role] for role in "wzxy"], len(within["y"])
    factor, _ = triangular_factor(lambda some: np.hstack([block[some] for block in blocks]), rows)
    starts = dict(zip("wzxy", np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist(), strict=False))
    places = {
        name: range(starts[role] + at.start, starts[role] + at.stop)
        for role in starts
        for name, at in columns[role].slices.items()
    }

    def refuse(role: str, name: str, consequence: str) -> NoReturn:
        helped = "" if not factor[:, places[name]].any(axis=0).all() else ", with the other columns,"
        raise InputError(
            f"the fixed effects ({', '.join(map(repr, sets))}){helped} absorb {role} {name!r}, so "
            f"{consequence}. Use fixed effects within whose levels it varies."
        )

    span = Span(factor)
    dropped = [name for name in columns["w"].names if not span.add(places[name])]
    given_covariates = copy.deepcopy(span)
    for name in columns["y"].names:
        if span.unexplained(places[name][0]) < ABSORBED:
            refuse("outcome", name, "any effect would come out as zero")
    for name in columns["x"].names:
        if len(given_covariates.add(places[name])) < len(places[name]):
            refuse("treatment", name, "nothing is left for the instrument to move")
    dropped += [name for name in columns["z"].names if not span.add(places[name])]
    if set(columns["z"].names) <= set(dropped):
        refuse("instrument", columns["z"].names[0], "it adds nothing to them")
    for name in columns["x"].names:
        if all(map(span.contains, places[name])):
            raise InputError(
                f"within the fixed effects the instruments determine treatment {name!r} exactly, so IV would "
                "silently be OLS. Use an instrument that is a separate source of variation."
            )
    return dict.fromkeys(dropped, "absorbed by the fixed effects")


def check_clusters(z: pd.DataFrame, clusters: np.ndarray) -> None:
    """One cluster cannot show how clusters vary, and its errors would come out near zero."""

    def sets_one_apart(values: np.ndarray) -> bool:
        ends = [values != end for end in (values.min(), values.max())]
        return any(np.ptp(clusters[others]) == 0 for others in ends)

    if all(sets_one_apart(as_numbers(z[name])) for name in z.columns):
        raise InputError(
            f"instrument {z.columns[0]!r} is the same in all clusters but one, so its effect cannot be told "
            "from that cluster's own. Use more clusters or, if clusters differ in nothing else, none."
        )


def _is_constant(column: pd.Series) -> bool:
    values = as_numbers(column)
    return bool((values == values[0]).all())


def _check_size(x: pd.DataFrame, z: pd.DataFrame, w: pd.DataFrame) -> None:
    rows = len(x)
    for role, frame in (("treatment", x), ("instrument", z), ("covariate", w)):
        for name, levels in Columns.of(frame).levels.items():
            if len(levels) > rows / 2:
                raise InputError(
                    f"{role} {name!r} has {len(levels)} levels in {rows} rows, like a row id, and would fit "
                    "the data by itself. Leave it out, merge its levels, or give it as a fixed effect."
                )
    width = sum(Columns.of(frame).width for frame in (x, z, w))
    if width > MAX_ENCODED_COLUMNS or width * rows > MAX_ENCODED_CELLS:
        raise InputError(
            f"with a dummy for each level the data have {width:,} columns and {width * rows:,} cells; the "
            f"limits are {MAX_ENCODED_COLUMNS:,} and {MAX_ENCODED_CELLS:,}. Use fewer columns or levels."
        )
    if rows < width + MIN_ROWS // 2:
        raise InputError(
            f"{rows} rows are too few for {width} columns (a level counts as one). Use fewer covariates."
        )


def _check_copies(x: pd.DataFrame, z: pd.DataFrame) -> None:
    for treatment in x.columns:
        for instrument in z.columns:
            # Nearly every pair is cleared by its first rows, which saves sorting the rest.
            if all(
                _is_recoding(x[treatment].iloc[:rows], z[instrument].iloc[:rows]) for rows in (500, len(x))
            ):
                raise InputError(
                    f"instrument {instrument!r} is a copy or recoding of treatment {treatment!r}, so IV "
                    "would silently be OLS. Use an instrument that is a separate source of variation."
                )


def _is_recoding(treatment: pd.Series, instrument: pd.Series) -> bool:
    """Whether the treatment is a monotone function of the instrument, or any function of its levels."""
    given, taken = as_numbers(instrument), as_numbers(treatment).astype(np.float64)
    order = np.argsort(given, kind="stable")
    steps = np.diff(taken[order])
    if steps[np.diff(given[order]) == 0].any():
        return False
    return is_categorical(instrument) or bool((steps >= 0).all() or (steps <= 0).all())


def _finest_first(frame: pd.DataFrame) -> pd.DataFrame:
    """So that a region is dropped whole beside its states, and not the states in part."""
    slices = Columns.of(frame).slices
    return frame[sorted(slices, key=lambda name: slices[name].start - slices[name].stop)]


def _collinear(y: pd.DataFrame, x: pd.DataFrame, z: pd.DataFrame, w: pd.DataFrame) -> Redundancy:
    parts = [(Columns.of(frame), frame) for frame in (w, z, x, y)]
    factor, means = triangular_factor(
        lambda rows: np.hstack([columns.matrix(frame.iloc[rows]) for columns, frame in parts]), len(x)
    )
    places: dict[str, range] = {}
    dropped: dict[str, str] = {}
    remainders: dict[str, list[Term]] = {}
    start, reasons = 0, ("the other covariates", "the covariates and other instruments", None, None)
    for (columns, frame), others in zip(parts, reasons, strict=True):
        places |= {name: range(start + at.start, start + at.stop) for name, at in columns.slices.items()}
        block = slice(start, start := start + columns.width)
        if others:
            repeats, terms = separate(frame, factor[:, block], means[block])
            dropped |= dict.fromkeys(repeats, f"determined by {others}")
            remainders |= terms
    covariates = [name for name in w.columns if name not in dropped]

    def determined(span: Span, name: str) -> bool:
        return all(span.contains(place) for place in places[name])

    def culprits(treatment: str, names: list[str]) -> str:
        used = np.array(span.members)[np.abs(span.slopes(places[treatment][0])) > 1e-4]
        return ", ".join(repr(name) for name in names if np.isin(places[name], used).any())

    span = Span(factor)
    span.add(place for name in covariates for place in places[name])
    given_covariates = copy.deepcopy(span)
    for name in x.columns:
        if determined(span, name):
            raise InputError(
                f"the covariates ({culprits(name, covariates)}) determine treatment {name!r} exactly, so "
                "nothing is left for the instrument to move. Leave one of them out."
            )
    for name in y.columns:
        if span.unexplained(places[name][0]) < _EXACT:
            raise InputError(
                f"the covariates ({culprits(name, covariates)}) determine outcome {name!r} exactly, so any "
                "effect would come out as zero. Leave out those that measure the outcome or its parts."
            )
    for name in z.columns:
        if name not in dropped and not span.add(places[name]):
            dropped[name] = f"determined by {reasons[1]}"
    instruments = [name for name in z.columns if name not in dropped]
    if not instruments:
        raise InputError(
            f"the covariates determine instrument {z.columns[0]!r} exactly, so it adds nothing to them. "
            "Leave out the covariate that repeats it or, if they are powers of one variable, centre that."
        )
    for name in x.columns:
        if determined(span, name):
            raise InputError(
                f"treatment {name!r} is an exact function of {culprits(name, instruments + covariates)}, so "
                "IV would silently be OLS. Use an instrument that is a separate source of variation."
            )
    for name in x.columns:
        added = given_covariates.add(places[name])
        if not added:
            raise InputError(
                f"the other treatments and the covariates determine treatment {name!r} exactly, so their "
                "effects cannot be told apart. Leave it out."
            )
        if lost := set(places[name]) - set(added):
            level = x[name].cat.categories[1 + places[name].index(min(lost))]
            raise InputError(
                f"the covariates or other treatments determine some levels of treatment {name!r} ({level!r} "
                "among them), as when one site has an arm to itself. Leave out those rows or that covariate."
            )
    kept = {name: terms for name, terms in remainders.items() if name not in dropped}
    return dropped, {name: [term for term in terms if term[0] not in dropped] for name, terms in kept.items()}
