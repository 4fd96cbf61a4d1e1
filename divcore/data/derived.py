"""Finds a column that was computed from a treatment: a function of it, or its product with another column.

Intervening on the treatment would move such a column, so it can be neither held fixed nor averaged over.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import gammaln

from divcore.data.values import as_numbers, is_categorical, kind_of
from divcore.errors import InputError

# Candidates are found on this many rows and confirmed on all.
_SCREENED_ROWS = 5000
_SKETCHES = 16
_MOST_TURNS = 6
_KNOTS = 60
# Share of a column's spread that rounding in a file may account for.
_ROUNDING = 1e-3
_PRODUCT_ROUNDING = 1e-2
_LEAST_SUPPORT = 8
_OUTLIERS = 3
_LEAST_DOSES = 8
_RANKED_DOSES = 500
_BANDED_ROWS = 100
_BY_GROUP = (
    "For effects by group, keep the group's own column as a covariate and use `among` (--among g=1), "
    "or fit each group by itself (--rows g=1). For a linear method's interaction, write x + x:g in a formula."
)
_CURVE = "DIV fits the curve itself, so give the treatment once, in the form that you want effects in."


# A column's name and a form of it: None for its own numbers, a level's code, or _RECIPROCAL.
_Form = tuple[str, int | None]
_RECIPROCAL = -1
# A column, what it is, and the remedy.
_Finding = tuple[str, str, str]


def check_derived(x: pd.DataFrame, z: pd.DataFrame, w: pd.DataFrame) -> None:
    """Refuse a covariate or a second treatment that was made from a treatment."""
    if w.shape[1] + x.shape[1] == 1:
        return
    search = _Search(pd.concat([w, x, z], axis=1), z)
    for treatment in x.columns:
        suspects = [name for name in (*w.columns, *x.columns) if name != treatment]
        for name, what, remedy in itertools.chain(
            search.functions(treatment, suspects, in_part=False),
            search.products(treatment, suspects),
            search.functions(treatment, suspects, in_part=True),
            search.switches(treatment, list(w.columns)),
        ):
            raise InputError(
                f"{'covariate' if name in w else 'treatment'} {name!r} is {what}, so it cannot stay fixed "
                f"while {treatment!r} moves. Leave it out. {remedy}"
            )


class _Search:
    """Each method yields the suspects that are made from the treatment in one way."""

    def __init__(self, table: pd.DataFrame, z: pd.DataFrame) -> None:
        self.table, self.z = table, z
        rows = np.random.default_rng(0).choice(len(z), min(len(z), _SCREENED_ROWS), replace=False)
        self.screened = dict(table.iloc[rows].items())
        self.forms: list[_Form] = [(name, level) for name in table for level in _levels(self.screened[name])]
        self.forms += [(name, _RECIPROCAL) for name in table if as_numbers(table[name]).min() > 1e-100]
        self.matrix = _standard(np.column_stack([_form(self.screened[n], at) for n, at in self.forms]))

    def functions(self, treatment: str, suspects: list[str], in_part: bool) -> Iterator[_Finding]:
        if is_categorical(self.table[treatment]):
            return
        dose = as_numbers(self.screened[treatment])
        order = np.argsort(dose)
        for name in suspects:
            values = _form(self.screened[name], None)[order]
            kept = _nonzero(values) if in_part else slice(None)
            if _could_be_function(dose[order][kept], values[kept]) and _is_function(
                self.table[treatment], self.table[name], self.z, in_part
            ):
                what = f"a function of treatment {treatment!r}"
                if in_part:
                    yield name, f"{what} in some rows and zero in the others", f"{_BY_GROUP} {_CURVE}"
                yield name, what, _CURVE

    def products(self, treatment: str, suspects: list[str]) -> Iterator[_Finding]:
        names, doses = set(suspects), self.screened[treatment].nunique()
        targets = [place for place, (name, at) in enumerate(self.forms) if name in names and at is None]
        for level in _levels(self.screened[treatment]):
            for target, factor in _products(_form(self.screened[treatment], level), self.matrix, targets):
                parts = self.forms[target], (treatment, level), self.forms[factor]
                (name, _), _, (other, form) = parts
                # A parabola runs through any function of a few doses.
                if other == name or (other == treatment and (level is not None or doses < _LEAST_DOSES)):
                    continue
                if _is_product(*(_form(self.table[column], at) for column, at in parts)):
                    if other == treatment:
                        yield name, f"a function of treatment {treatment!r}", _CURVE
                    what = "ratio" if form == _RECIPROCAL else "product"
                    yield name, f"the {what} of treatment {treatment!r} and {other!r}", _BY_GROUP

    def switches(self, treatment: str, suspects: list[str]) -> Iterator[_Finding]:
        """Products of a binary treatment with an amount that is not among the columns."""
        if kind_of(self.table[treatment]) != "binary":
            return
        taken = (dose := as_numbers(self.table[treatment])) == dose.max()
        if min(taken.sum(), (~taken).sum()) < _LEAST_SUPPORT:
            return
        for name in suspects:
            present = as_numbers(self.table[name]) != 0
            if (present == taken).all() or (present != taken).all():
                yield name, f"zero just where treatment {treatment!r} has one of its two values", _BY_GROUP


def _levels(column: pd.Series) -> list[int | None]:
    """Codes that each need an indicator, or just None where the column's own numbers serve."""
    count = len(column.cat.categories) if is_categorical(column) else 0
    return list(range(count)) if count > 2 else [None]


def _form(column: pd.Series, form: int | None) -> np.ndarray:
    values = as_numbers(column).astype(np.float64)
    return values if form is None else 1 / values if form == _RECIPROCAL else 1.0 * (values == form)


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)


def _products(x: np.ndarray, matrix: np.ndarray, targets: list[int]) -> list[tuple[int, int]]:
    """Pairs of columns (w, g) where w may be a + bx + cg + dxg, and is not without the last term.

    A few random sums of rows keep such a relation, which makes it cheap to try every pair. The matrix is
    `_standard`.
    """
    x = _standard(x)
    sums = _standard(np.random.default_rng(0).normal(size=(len(x), _SKETCHES)))
    sums -= np.outer(x, x @ sums)
    plain, crossed = _unit(sums.T @ matrix), _unit((sums * x[:, None]).T @ matrix * np.sqrt(len(x)))
    crossed = _unit(crossed - plain * (plain * crossed).sum(axis=0))
    unexplained = 1 - (plain[:, targets].T @ plain) ** 2
    left = unexplained - (plain[:, targets].T @ crossed) ** 2
    found = np.argwhere((unexplained > 1e-12) & (left < 50 * _PRODUCT_ROUNDING**2 * unexplained))
    return [(targets[target], int(factor)) for target, factor in found]


def _unit(columns: np.ndarray) -> np.ndarray:
    """Columns of length one, or zero where only rounding is left."""
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 1e-9, lengths, np.inf)


def _is_product(w: np.ndarray, x: np.ndarray, g: np.ndarray) -> bool:
    # Rare dummies, or a few huge rows, can meet such a relation by chance.
    if min((values != np.median(values)).sum() for values in (w, g)) < _LEAST_SUPPORT:
        return False
    rows = np.argpartition(np.abs(w - np.median(w)), -_OUTLIERS)[:-_OUTLIERS]
    w, x, g = (_standard(values[rows]) for values in (w, x, g))

    def residuals(*terms: np.ndarray) -> np.ndarray:
        regressors = np.column_stack(terms)
        return w - regressors @ np.linalg.lstsq(regressors, w, rcond=1e-10)[0]

    without, left = residuals(x, g), residuals(x, g, _standard(x * g))
    return bool(np.linalg.norm(left) < _PRODUCT_ROUNDING * np.linalg.norm(without))


def _nonzero(values: np.ndarray) -> np.ndarray:
    """The rows that a product with a dummy leaves: all but those of the commonest value."""
    distinct, counts = np.unique(values, return_counts=True)
    return values != (0 if 0 in distinct else distinct[counts.argmax()])


def _could_be_function(x: np.ndarray, w: np.ndarray) -> bool:
    """Whether, along sorted x, equal x have equal w and w seldom changes direction."""
    if len(w) < 2:
        return False
    steps = np.diff(w)
    moves = np.abs(steps) > _ROUNDING * np.ptp(np.quantile(w, [0.25, 0.75]))
    turns = np.count_nonzero(np.diff(np.sign(steps[moves])))
    return int(turns) <= _MOST_TURNS and not moves[np.diff(x) == 0].any()


def _is_function(treatment: pd.Series, column: pd.Series, z: pd.DataFrame, in_part: bool) -> bool:
    """Any trait of a state is a function of a treatment that differs by state, so more is asked for."""
    x, w = as_numbers(treatment), _form(column, None)
    rows = np.flatnonzero(_nonzero(w)) if in_part else np.arange(len(w))
    rows = rows[np.argsort(x[rows])]
    if not _could_be_function(x[rows], w[rows]):
        return False
    cells = pd.DataFrame({"x": x[rows], "z": pd.util.hash_pandas_object(z.iloc[rows], index=False).array})
    instruments = cells.drop_duplicates().groupby("x").size().to_numpy()
    doses, first = np.unique(x[rows], return_index=True)
    values = w[rows][first]
    steps = np.diff(values)
    if _is_smooth(doses, values) or (len(doses) >= _RANKED_DOSES and abs(np.sign(steps).mean()) == 1):
        return True
    if (count := len(np.unique(values))) > len(doses) / 2:
        # Too few doses to see a curve, but the instrument varies within them and the column does not.
        return count > 2 and bool(np.mean(instruments > 1) > 0.5) and not is_categorical(column)
    # In a short series, a treatment that only grows falls into bands by any date.
    return not in_part and len(rows) >= _BANDED_ROWS and _is_banded(doses, values, instruments)


def _is_smooth(x: np.ndarray, w: np.ndarray) -> bool:
    """Whether a cubic through its four neighbours mostly finds a point, to a hundredth of their distance."""
    knots = np.unique(np.linspace(0, len(x) - 1, _KNOTS).round().astype(int))
    if len(knots) < _LEAST_DOSES:
        return False
    xs, ws = (np.lib.stride_tricks.sliding_window_view(values[knots], 5) for values in (x, w))
    xs, ws = np.delete(xs - xs[:, [2]], 2, axis=1), np.delete(ws - ws[:, [2]], 2, axis=1)
    powers = (xs / np.abs(xs).max(axis=1, keepdims=True))[..., None] ** np.arange(4)
    error = np.abs((np.linalg.pinv(powers) @ ws[..., None])[:, 0, 0])
    return bool(np.mean(error < 0.01 * np.abs(ws[:, 2] - ws[:, 1])) > 0.6)


def _is_banded(x: np.ndarray, w: np.ndarray, units: np.ndarray) -> bool:
    """Whether each value of w is a band of x, beyond chance, and the bands touch as those of a cut do."""
    cuts, gaps = np.flatnonzero(np.diff(w)), np.diff(x)
    # A dose that is zero until a programme starts is made from that date's dummy, and not the reverse.
    if len(cuts) + 1 != len(np.unique(w)) or list(cuts) in ([0], [len(x) - 2]):
        return False
    sizes = np.add.reduceat(units, np.concatenate([[0], cuts + 1]))
    arrangements = gammaln(sizes.sum() + 1) - gammaln(sizes + 1).sum() - gammaln(len(sizes) + 1)
    return bool(arrangements > np.log(1e6) and np.median(gaps[cuts]) < 30 * np.median(gaps))
