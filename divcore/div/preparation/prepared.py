"""A specification as the plain rows that DIV's generator fits: no fixed effects, terms or second clusters."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.columns import Columns
from divcore.data.expressions import expression
from divcore.data.sample import Sample, described
from divcore.diagnostics.adjustment import Projection
from divcore.diagnostics.clustering import meats
from divcore.div.preparation.instrument_index import FEWEST_A_TREATMENT, FirstStage
from divcore.div.preparation.panels import with_effects_as_covariates, with_thin_categories_absorbed
from divcore.errors import InputError
from divcore.numerics.design import least_squares


@dataclass(frozen=True)
class Adjustments:
    """What a model must remember of how its sample was prepared.

    `index` has the slopes that merged the user's instruments. `widening` says how much a second way of
    clustering adds to the error of an effect, and of a level. A model that is not `observable` cannot
    generate rows from the user's instruments and covariates alone.
    """

    index: list[list[float]] | None = None
    widening: Sequence[float] = (1.0, 1.0)
    observable: bool = True

    def to_json(self) -> dict[str, Any]:
        return {} if self == Adjustments() else {"adjustments": asdict(self)}

    def instruments(self, z: np.ndarray) -> np.ndarray:
        if not self.observable:
            raise InputError(
                "Observed rows cannot be generated with fixed effects, a category of thin levels or a "
                "transformed treatment. Ask for draws under an intervention, with `sample`."
            )
        return self.indexed(z)

    def indexed(self, z: np.ndarray) -> np.ndarray:
        return z if self.index is None else z @ np.array(self.index)


def prepare(sample: Sample) -> tuple[Sample, Adjustments]:
    """A sample that needs none of this comes back as it is."""
    sample = with_thin_categories_absorbed(sample)
    index, widening = None, (1.0, 1.0)
    observable = not sample.absorber and on_fitted_scale(Columns.of(sample.x), sample.x).equals(sample.x)
    if sample.second_clusters is not None:
        sample, widening = _one_way(sample)
    shape = sample.shape
    spare = shape.instrument_width / (shape.treatment_terms or shape.treatment_width)
    if spare >= FEWEST_A_TREATMENT or (spare > 1 and sample.absorber):
        first = FirstStage(sample)
        index = first.slopes() if sample.absorber or first.leans_toward_ols() else None
    if sample.absorber or index is not None:
        z = sample.matrix("z") if index is None else sample.matrix("z") @ index
        sample = with_effects_as_covariates(sample, z) if sample.absorber else sample
        if index is not None:
            z = first.left_out(z, sample.clusters)
            sample = replace(sample, z=described(pd.DataFrame(z).add_prefix("instrument index ")))
    return _without_terms(sample), Adjustments(
        None if index is None else index.tolist(), widening, observable
    )


def with_latent_draws(given: np.ndarray | None, drawn: np.ndarray) -> np.ndarray:
    """Encoded covariates by point and draw: those `given` for a point, and the `drawn` in place of NaN."""
    return drawn if given is None else np.where(np.isnan(given[:, None]), drawn, given[:, None])


def on_fitted_scale(treatments: Columns, x: pd.DataFrame) -> pd.DataFrame:
    """A treatment that a formula gives only as one function of it, such as log(x), is fitted as that."""
    factors = {expression(text) for recipe in treatments.terms.values() for text, _ in recipe}
    for name in set(treatments.names) - set(treatments.levels):
        if len(forms := [factor for factor in factors if name in factor.names]) == 1:
            x = x.assign(**{name: forms[0].values({name: x[name]})})
    return x


def _without_terms(sample: Sample) -> Sample:
    """The generator finds curves and interactions itself, so it needs only the columns that they read."""
    treatments, covariates = Columns.of(sample.x), Columns.of(sample.w)
    if not treatments.terms:
        return sample
    w = sample.w.copy(deep=False)
    hidden = tuple(n for n in covariates.unencoded if n not in treatments.read or n in covariates.absorbed)
    replace(covariates, unencoded=hidden).describe(w)
    x = on_fitted_scale(treatments, sample.x).copy()
    x.attrs = {}
    return replace(sample, x=described(x), w=w)


def _one_way(sample: Sample) -> tuple[Sample, tuple[float, float]]:
    """Clustered the way that matters more to 2SLS, with the factors by which both ways widen its errors."""
    first, covariates = FirstStage(sample), Projection.of(sample)
    y = covariates.residuals(sample.adjusted("y")) * first.root
    slopes = least_squares(first.fitted, y)
    effects = (first.fitted[:, :, None] * (y - first.x @ slopes)[:, None]).reshape(len(y), -1)
    levels = sample.matrix("y") - sample.matrix("x") @ slopes
    levels = (levels - np.average(levels, axis=0, weights=covariates.weights)) * first.root**2

    def ratios(clusters: np.ndarray) -> tuple[float, float]:
        def ratio(scores: np.ndarray) -> float:
            both, one = meats(scores, *sample.clusterings)[0], meats(scores, clusters, None)[0]
            return float(np.sqrt(np.max(both.diagonal() / np.maximum(one.diagonal(), 1e-300), initial=1)))

        return ratio(effects), max(ratio(effects), ratio(levels))

    clusters, widening = min(((codes, ratios(codes)) for codes in sample.clusterings), key=lambda way: way[1])
    return replace(sample, clusters=clusters, second_clusters=None), widening
