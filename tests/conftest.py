import os
from pathlib import Path

import pytest

# Set on import, so that fixtures of every scope and child processes have it. Tests of downloads unset it.
os.environ["DIVCORE_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets."""
    folder = os.environ.get("DIVCORE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DIVCORE_DATA does not name a folder")
    return Path(folder)
