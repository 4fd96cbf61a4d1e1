import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def panel():
    """Unbalanced, with singletons, and with effects of firm and year in every column."""
    rng = np.random.default_rng(0)
    rows = 1500
    firm, year = rng.integers(400, size=rows), rng.integers(12, size=rows)
    level, hidden = rng.gamma(2, size=400)[firm] + np.sin(year), rng.normal(size=rows)
    data = pd.DataFrame(
        {"firm": firm, "year": year, "state": firm % 25, "trade": rng.integers(30, size=rows)}
    )
    data["age"], data["g"] = rng.uniform(1, 5, rows), rng.choice(["a", "b", "c"], rows)
    data["z"], data["z2"] = level + rng.normal(size=rows), rng.normal(size=rows)
    data["x"] = 12 + data["z"] + 0.5 * data["z2"] + level + hidden + rng.normal(size=rows)
    data["y"] = data["x"] * (1 + (data["g"] == "b")) + data["age"] ** 2 + 3 * level + 2 * hidden
    return data.assign(weight=rng.uniform(0.2, 3, rows), n=rng.integers(4, size=rows))
