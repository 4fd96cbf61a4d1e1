"""The labels and columns of the tables, which the report reads too."""

# The rungs of the ladder, weakest first.
VALID = "valid instrument"
MONOTONE = "monotone take-up"
ONE_RANK = "monotone first stage"
RUNGS = (VALID, MONOTONE, ONE_RANK)
BOUND_COLUMNS = [
    *("outcome", "estimand", "level", "x0", "x1", "assumptions"),
    *("least", "most", "lower", "upper", "treatment"),
]

# The `check` of a row of diagnostics.csv, in the report's order.
BOUNDS = "bounds"
AGREEMENT = "estimate and bounds"
INEQUALITY = "instrumental inequality"
KITAGAWA = "Kitagawa's test"
BALANCE = "covariate balance"
PLACEBO = "placebo outcome"
DIRECT = "direct effect"
INFLUENCE = "influence"
CHECKS = (BOUNDS, AGREEMENT, INEQUALITY, KITAGAWA, BALANCE, PLACEBO, DIRECT, INFLUENCE)

# The `check` of a row of sensitivity.csv, and how the row was `computed`.
DIRECT_EFFECT = "direct_effect"
WITHOUT_CLUSTER = "without_cluster"
WITHOUT_ROWS = "without_rows"
FIT = "fit"
APPROXIMATION = "approximation"

# What names one effect of a data set.
EFFECT = ["outcome", "estimand", "level", "x0", "x1", "treatment", "held"]
# Tables that `divcore.tables.robustness` turns into those of the run folder.
RESPONSE, GRID, OMISSION, REFITS = "linear_response", "direct_effects", "linear_influence", "refits"
