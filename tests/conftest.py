import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the garbage collector the libraries and the tests, which cost it a tenth of a run."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public tables, named by UELM_DATA."""
    folder = os.environ.get("UELM_DATA")
    if not folder:
        pytest.skip("set UELM_DATA to the folder of public tables (see docs/development.md)")
    assert Path(folder).is_dir(), f"UELM_DATA={folder} is not a folder"
    return Path(folder).resolve()
