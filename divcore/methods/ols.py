"""Ordinary least squares."""

from divcore.methods.linear import LinearRegression


class OLS(LinearRegression):
    """Regresses Y on X and W. It ignores the instrument, so it shows what confounding costs."""

    name = "ols"
    uses_instrument = False
