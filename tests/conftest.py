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


# Two fixtures for tests in which the number of mixtures or of methods plays no part.


@pytest.fixture
def small_imputers(monkeypatch):
    """A command's imputer has two mixtures, and any imputer tries a log's gaps only twice."""
    import uelm.estimators.imputer  # noqa: F401  (first, so that the estimator keeps its default)

    monkeypatch.setattr("uelm.imputation.fit.N_MODELS", 2)
    monkeypatch.setattr("uelm.imputation.gap_fit._MOST_TRIALS", 2)


@pytest.fixture
def few_methods(monkeypatch):
    """A comparison fits only the presets and the constant."""
    from uelm.evaluation import comparison
    from uelm.evaluation.methods import methods_for

    def presets_and_constant(presets, *arguments):
        *methods, constant = methods_for(presets, *arguments)
        return [method for method in methods if method.name in presets] + [constant]

    monkeypatch.setattr(comparison, "methods_for", presets_and_constant)
