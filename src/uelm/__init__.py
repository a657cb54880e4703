"""Prediction on tables with missing values."""

from importlib import import_module
from typing import TYPE_CHECKING

from uelm._version import __version__ as __version__

if TYPE_CHECKING:
    from uelm.density.points import unscented_transform as unscented_transform
    from uelm.estimators.classifier import UELMClassifier as UELMClassifier
    from uelm.estimators.forecaster import UELMForecaster as UELMForecaster
    from uelm.estimators.imputer import MixtureImputer as MixtureImputer
    from uelm.estimators.loading import load as load
    from uelm.estimators.mixture import IncompleteGaussianMixture as IncompleteGaussianMixture
    from uelm.estimators.regressor import UELMRegressor as UELMRegressor
    from uelm.estimators.survival import UELMSurvival as UELMSurvival
    from uelm.evaluation.amputation import ampute as ampute
    from uelm.files.reading import read_table as read_table
    from uelm.imputation.pooling import pool as pool
    from uelm.logs.grid import on_grid as on_grid
    from uelm.report.public import study as study

# Names load on first use: scikit-learn takes a second to import, which `uelm --help` must not.
_HOMES = {
    "IncompleteGaussianMixture": "uelm.estimators.mixture",
    "MixtureImputer": "uelm.estimators.imputer",
    "UELMClassifier": "uelm.estimators.classifier",
    "UELMForecaster": "uelm.estimators.forecaster",
    "UELMRegressor": "uelm.estimators.regressor",
    "UELMSurvival": "uelm.estimators.survival",
    "ampute": "uelm.evaluation.amputation",
    "load": "uelm.estimators.loading",
    "on_grid": "uelm.logs.grid",
    "pool": "uelm.imputation.pooling",
    "read_table": "uelm.files.reading",
    "study": "uelm.report.public",
    "unscented_transform": "uelm.density.points",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'uelm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
