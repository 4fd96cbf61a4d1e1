"""Methods ranked by error, beside their fit time."""

import numpy as np
import pandas as pd

from divcore.estimate.record import ASSOCIATION, NOT_IDENTIFIED, WEAK
from divcore.tables.files import select

METRIC = "mean_mse"


def comparable_errors(summary: pd.DataFrame, fits: pd.DataFrame) -> pd.DataFrame:
    """Mean-curve errors of methods that answered on most seeds, wherever an instrumental method did."""
    share = (
        (~fits["status"].isin([NOT_IDENTIFIED, WEAK]))
        .groupby([fits["dataset"], fits["method"]])
        .transform("mean")
    )
    answered = fits[share > 0.5]
    errors = select(summary, metric=METRIC).merge(answered[["dataset", "method"]].drop_duplicates())
    instrumental = fits.loc[fits["status"] != ASSOCIATION, ["dataset", "method"]].drop_duplicates()
    return errors[errors["dataset"].isin(errors.merge(instrumental)["dataset"])]


def league_table(errors: pd.DataFrame, timings: pd.DataFrame) -> pd.DataFrame:
    """Each method's error as a multiple of the best one on the same data, as a geometric mean."""
    best = errors.groupby(["dataset", "outcome"])["mean"].transform("min")
    ratios = errors.assign(log_ratio=np.log(errors["mean"] / best), won=errors["mean"] <= best * (1 + 1e-9))
    league = ratios.groupby("method", as_index=False).agg(
        relative_error=("log_ratio", "mean"), best_on=("won", "sum"), compared_on=("won", "size")
    )
    league["relative_error"] = np.exp(league["relative_error"])
    scored = timings.merge(errors[["dataset", "method"]].drop_duplicates())
    league["fit_seconds"] = league["method"].map(scored.groupby("method")["fit_seconds"].median())
    return league.sort_values(["relative_error", "method"], ignore_index=True)
