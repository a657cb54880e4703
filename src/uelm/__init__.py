"""Prediction on tables with missing values."""

from importlib import import_module
from typing import TYPE_CHECKING

from uelm._version import __version__ as __version__

if TYPE_CHECKING:
    from uelm.estimators.classifier import UELMClassifier
    from uelm.estimators.imputer import MixtureImputer
    from uelm.estimators.mixture import IncompleteGaussianMixture
    from uelm.estimators.model_file import load
    from uelm.estimators.regressor import UELMRegressor
    from uelm.evaluation.amputation import ampute
    from uelm.files import read_table
    from uelm.network.unscented import unscented_transform

__all__ = [
    "IncompleteGaussianMixture",
    "MixtureImputer",
    "UELMClassifier",
    "UELMRegressor",
    "ampute",
    "load",
    "read_table",
    "unscented_transform",
]

# Names load on first use: scikit-learn takes a second to import, which `uelm --help` must not.
_HOMES = {
    "IncompleteGaussianMixture": "uelm.estimators.mixture",
    "MixtureImputer": "uelm.estimators.imputer",
    "UELMClassifier": "uelm.estimators.classifier",
    "UELMRegressor": "uelm.estimators.regressor",
    "ampute": "uelm.evaluation.amputation",
    "load": "uelm.estimators.model_file",
    "read_table": "uelm.files",
    "unscented_transform": "uelm.network.unscented",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'uelm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
