"""The unbiased jackknife instrumental variable estimator (Kolesár 2013)."""

from typing import Any

import numpy as np

from divcore.data.absorption import MOST_INVERTED_LEVELS
from divcore.data.sample import Sample
from divcore.data.shape import Shape
from divcore.diagnostics.adjustment import Projection, row_weights
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.numerics.design import Design

_FITTED_EXACTLY = 1 - 1e-8


class UJIVE(TwoStageLeastSquares):
    """A row's instrument is what the other rows predict of its X from Z and W, less that from W alone.

    A row's own noise is then no part of its instrument, however many instruments and covariates there are.
    Covariates and fixed effects stay in the second stage, so that shifting a column changes nothing.
    """

    name = "ujive"

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if sum(sorted(shape.fixed_effects)[:-1]) > MOST_INVERTED_LEVELS:
            return (
                f"its leverages allow {MOST_INVERTED_LEVELS:,} levels beside the largest set of fixed effects"
            )
        return super().refusal(shape, settings)

    def _instrumented(self, design: Design, sample: Sample) -> list[np.ndarray]:
        weights, absorber = row_weights(sample), sample.absorber
        levels = absorber.leverages() if absorber else weights / weights.sum()
        given_w, given_all = (
            Projection(design.w, weights),
            Projection(np.hstack([design.w, design.z]), weights),
        )
        # Nothing predicts a row that has an instrument or covariate to itself, so it gets no instrument.
        usable = levels + given_all.leverages < _FITTED_EXACTLY

        def missed(projection: Projection) -> np.ndarray:
            left = np.where(usable, 1 - levels - projection.leverages, np.inf)
            return projection.residuals(design.x) / left[:, None]

        instrument = missed(given_w) - missed(given_all)
        return [absorber.within(instrument) if absorber else instrument]
