"""The effective F of Montiel Olea and Pflueger (2013), which tells how far 2SLS may lean toward OLS."""

import math

import numpy as np
from scipy import special

from divcore.diagnostics.finding import Finding
from divcore.diagnostics.linear_iv import Partialled

CHECK = "effective F"
TOLERATED_BIAS = 0.1


def effective_f(data: Partialled) -> tuple[float, float]:
    """For one treatment: b'b / tr(V) in orthonormal instruments, and its simplified 5% critical value."""
    slopes, covariance = data.instruments.usual(data.x[:, 0])
    values, x = np.linalg.eigvalsh(covariance), 1 / TOLERATED_BIAS
    if not values.sum() > 0:
        return math.nan, math.nan
    freedom = values.sum() ** 2 * (1 + 2 * x) / (values @ values + 2 * x * values.sum() * values[-1])
    return float(slopes @ slopes / values.sum()), float(
        special.chndtrix(0.95, freedom, x * freedom) / freedom
    )


def effective_f_findings(data: Partialled) -> list[Finding]:
    """With one instrument it is the first-stage F, whose own finding gives any warning."""
    if len(data.columns) > 1 or math.isnan((found := effective_f(data))[0]):
        return []
    statistic, bar = found
    meaning = (
        f"The effective F of Montiel Olea and Pflueger is {statistic:,.1f}. Above {bar:.1f}, the bias of "
        f"2SLS is under {TOLERATED_BIAS:.0%} of its worst case."
    )
    if statistic < bar and data.instruments.width > 1:
        meaning += " With these instruments 2SLS may lean toward OLS: compare the methods liml and ujive."
        return [Finding(CHECK, data.columns[0], statistic, math.nan, "warning", meaning)]
    return [
        Finding(CHECK, data.columns[0], statistic, math.nan, "ok" if statistic >= bar else "info", meaning)
    ]
