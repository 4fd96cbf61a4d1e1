import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def survey():
    """Sixty households, with every kind of column."""
    rng = np.random.default_rng(0)
    eligible = rng.integers(0, 2, 60)
    years = (12 + 2 * eligible + rng.normal(size=60)).round(1)
    return pd.DataFrame(
        {
            "id": [f"household {number}" for number in range(60)],
            "assets": (1000 * (years - 13) + 900 * rng.normal(size=60)).round(2),
            "years": years,
            "eligible": np.where(eligible, "yes", "no"),
            "region": rng.choice(["Bern", "Genève", "Zürich"], 60),
            "income": rng.integers(1_000, 90_000, 60),
        }
    )


@pytest.fixture(scope="session")
def card():
    from linearmodels.datasets import card

    return card.load()


@pytest.fixture(scope="session")
def card_controls():
    return ["exper", "expersq", "black", "smsa", "south", "smsa66", *(f"reg66{i}" for i in range(2, 10))]
