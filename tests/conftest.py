import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets."""
    folder = os.environ.get("DIVCORE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DIVCORE_DATA does not name a folder")
    return Path(folder)
