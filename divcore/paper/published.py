"""Figures of Holovchak, Saengkyongam, Meinshausen and Shen, "Distributional Instrumental Variable Method".

They were recomputed from the predictions stored in the authors' repository, aholovchak/DIV at commit
7375026, and were not checked against the tables of arXiv:2502.07641. Section numbers are its folders.
"""

_MEAN_METHODS = ("div", "control_linear", "control_spline", "hsic_x", "deep_gmm", "deep_iv")
_MEAN_ERRORS = {
    "sec5.1/Zbin_g_lin_f_lin": (0.0239965, 0.00357025, 0.0075811, 0.0918252, 0.0110003, 0.357371),
    "sec5.1/Zcont_g_lin_f_lin": (0.0162513, 0.00289023, 0.00400589, 0.0633532, 0.0136363, 0.137538),
    "sec5.1/Zbin_g_lin_f_log_case": (0.00677797, 0.071175, 0.0151843, 0.0213988, 0.25949, 0.321725),
    "sec5.1/Zcont_g_lin_f_log_case": (0.00438988, 0.0648325, 0.0172812, 0.0347257, 0.0506678, 0.138002),
    "sec5.1/Zbin_g_lin_f_sin_lin": (0.944609, 4.3305, 0.473569, 0.554417, 3.88502, 6.48385),
    "sec5.1/Zcont_g_lin_f_sin_lin": (0.774773, 4.46982, 0.634513, 0.872857, 4.37282, 4.60942),
    "sec5.4/Zcont_g_fct_f_softplusalpha0": (0.00174286, 141.941, 2.76213, 2.69267, 1.15798, 0.674895),
    "sec5.4/Zcont_g_fct_f_softplusalpha1": (0.00176039, 0.476305, 0.242796, 0.333233, 0.27448, 0.304679),
    "sec5.4/Zcont_g_fct_f_softplusalpha5": (0.00241832, 1.62519, 0.0565508, 0.343721, 0.00487125, 0.10219),
}
# Design to method to mean squared error on the design's test file, over ten training seeds.
MEAN_ERRORS = {
    design: dict(zip(_MEAN_METHODS, errors, strict=True)) for design, errors in _MEAN_ERRORS.items()
}
# Scenario to method to mean absolute error of the quantile effect, over 11 levels and ten data sets.
QUANTILE_EFFECT_ERRORS = {
    1: {"div": 1.93, "dive": 3.15, "ivqr": 3.29},
    2: {"div": 0.59, "dive": 1.05, "ivqr": 1.75},
}
# Rows to method to the Euclidean error of the two coefficients, on one data set each.
COEFFICIENT_ERRORS = {1000: {"div": 0.172, "hsic_x": 0.22}, 10000: {"div": 0.032, "hsic_x": 0.15}}
# The data are those of Acemoglu, Johnson and Robinson (2001). The standard error is homoskedastic.
COLONIAL_SLOPES = {"2sls": 0.9443, "ols": 0.5221}
COLONIAL_STANDARD_ERROR = 0.1565
# Least, median and greatest mean squared prediction error over the 50 test environments.
SINGLE_CELL_ERRORS = {
    "div": (0.094, 0.245, 0.711),
    "deep_gmm": (0.114, 0.260, 0.994),
    "hsic_x": (0.102, 0.280, 1.165),
}


def public_file(design: str, part: str) -> str:
    """The name of a design's "train" or "test" file among the public files."""
    section, name = design.split("/")
    return f"div-paper/{section}/{part}_{name}.csv"
