"""Ordinary least squares."""

import numpy as np

from divcore.data.sample import Sample
from divcore.methods.families.linear import LinearRegression
from divcore.numerics.design import Design


class OLS(LinearRegression):
    """Regresses Y on X and W. It ignores the instrument, so it shows what confounding costs."""

    name = "ols"
    uses_instrument = False

    def _instrumented(self, design: Design, sample: Sample) -> list[np.ndarray]:
        return [design.x]
