"""A direct effect g of the instrument, Y = f(X, ...) + g Z (Conley, Hansen and Rossi 2012).

Once g is taken as known, any method can be fitted to Y - g Z. The slope of 2SLS is then linear in g, and its
variance quadratic, so one fit gives it for every g.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from divcore.data.sample import Sample
from divcore.data.values import as_numbers
from divcore.errors import FitError
from divcore.estimate.layout import Layout
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.queries.intervals import standard_errors_wide
from divcore.robustness.design import NotApplicable
from divcore.study.direct_effects import refusal


def instrument_values(sample: Sample) -> np.ndarray:
    """Less their least, which changes no effect. Two levels count as 0 and 1."""
    z = as_numbers(sample.z.iloc[:, 0]).astype(np.float64)
    return z - z.min()


def without_direct_effect(sample: Sample, effect: float) -> Sample:
    y = sample.y.sub(effect * instrument_values(sample), axis=0)
    y.attrs = {}
    return replace(sample, y=y)


def linear_response(sample: Sample, layout: Layout, confidence: float) -> pd.DataFrame:
    """How the average effects of 2SLS depend on g, with a row for each outcome and contrast.

    The estimate is `estimate + g slope`, and its variance `variance + g cross + g^2 curvature`. `whole` is
    the instrument's whole effect, at which the estimate is zero. `reach` is that or its margin, if larger.
    """
    shape = sample.shape
    if reason := refusal(shape):
        raise NotApplicable(f"It has no meaning here, since {reason}.")
    z, y = instrument_values(sample), sample.y.to_numpy()
    scales = y.std(axis=0) / z.std()
    # The variance for a sum of two outcomes gives their covariance.
    outcomes = pd.DataFrame(np.column_stack([z, y, y - z[:, None] * scales])).add_prefix("y")
    try:
        fit = TwoStageLeastSquares().fit_sample(replace(sample, y=outcomes, outcome_levels={}), False)
    except FitError:
        raise NotApplicable("The instrument does not move the treatment's mean.") from None
    sides = layout.end.x, layout.start.x
    effects, variances = fit.ate(*sides), fit.standard_error("ate", *sides) ** 2
    critical = float(standard_errors_wide(confidence, 0, fit.effective_clusters))
    tables = []
    for place, (name, scale) in enumerate(zip(sample.y, scales, strict=True), 1):
        estimate, variance, slope = effects[:, place], variances[:, place], -effects[:, 0]
        whole, margin = -estimate[0] / slope[0], critical * np.sqrt(variance[0]) / abs(slope[0])
        columns = {
            "outcome": name,
            "instrument": sample.z.columns[0],
            "estimate": estimate,
            "slope": slope,
            "variance": variance,
            "cross": (variances[:, place + len(scales)] - variance) / scale - scale * variances[:, 0],
            "curvature": variances[:, 0],
            "critical": critical,
            "whole": whole,
            "reach": np.copysign(max(abs(whole), margin), whole),
            "shifts": shape.outcomes[place - 1] == "continuous" and not shape.mass_point,
        }
        tables.append(layout.end.labels.assign(**columns))
    return pd.concat(tables, ignore_index=True)
