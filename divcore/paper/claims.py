"""Each published figure, tied to the data set, method and metric of the `paper` study that measures it."""

from dataclasses import dataclass
from typing import Literal

from divcore.paper import published

# The study's names for the nine designs, in the order of `published.MEAN_ERRORS`.
MEAN_DATASETS = [
    *(f"{outcome}_{z}_z" for outcome in ("linear", "log", "sine") for z in ("binary", "continuous")),
    *(f"weak_alpha_{alpha}" for alpha in (0, 1, 5)),
]
SINGLE_CELL_FILE = "div-paper/sec6.2/dataset_rpe1.csv"


@dataclass(frozen=True)
class Claim:
    """`source` is the file or simulator behind the figure; a run on other data gets no verdict.

    The rule is "error" where lower is better, "exact" for a deterministic result, and "agreement" for an
    estimate that should lie near the colonial origins study's.
    """

    experiment: str
    dataset: str
    source: str
    method: str
    metric: str
    value: float
    rule: Literal["error", "exact", "agreement"] = "error"


def claims() -> list[Claim]:
    found = []
    for dataset, (design, errors) in zip(MEAN_DATASETS, published.MEAN_ERRORS.items(), strict=True):
        experiment = "weak_instrument" if dataset.startswith("weak") else "means"
        place = experiment, dataset, published.public_file(design, "train")
        found += [
            Claim(
                *place, method, "test_file_mse", error, "exact" if method.startswith("control") else "error"
            )
            for method, error in errors.items()
        ]
    for scenario, errors in published.QUANTILE_EFFECT_ERRORS.items():
        place = "quantile_effects", f"quantile_effects[scenario={scenario}]", "quantile_effects"
        found += [Claim(*place, method, "qte_mae", error) for method, error in errors.items()]
    for rows, errors in published.COEFFICIENT_ERRORS.items():
        source = published.public_file(f"sec5.3/Zbin_g_mult_g_log_f_lin{rows}", "train")
        place = "two_treatments", f"two_treatments_{rows}", source
        found += [Claim(*place, method, "coefficient_error", error) for method, error in errors.items()]
    place = "colonial_origins", "colonial_origins", "maketable4.dta"
    found.append(Claim(*place, "div", "slope", published.COLONIAL_SLOPES["2sls"], "agreement"))
    found += [
        Claim(*place, method, "slope", slope, "exact") for method, slope in published.COLONIAL_SLOPES.items()
    ]
    place = "single_cell", "single_cell", SINGLE_CELL_FILE
    for method, summary in published.SINGLE_CELL_ERRORS.items():
        for statistic, error in zip(("min", "median", "max"), summary, strict=True):
            found.append(Claim(*place, method, f"environment_mse_{statistic}", error))
    return found
