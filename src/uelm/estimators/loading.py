"""From a model file to an estimator."""

from os import PathLike
from typing import Any

from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.imputer import MixtureImputer
from uelm.estimators.regressor import UELMRegressor
from uelm.storage.model_file import ModelFile, estimator_of, refusing_damage

_SHELLS: dict[str, type[UELMRegressor | UELMClassifier | MixtureImputer]] = {
    "regressor": UELMRegressor,
    "classifier": UELMClassifier,
    "imputer": MixtureImputer,
}


def load(path: str | PathLike[str]) -> UELMRegressor | UELMClassifier | MixtureImputer:
    """Read the estimator that ``save``, ``uelm fit`` or ``uelm impute`` wrote. No code can run.

    Raises
    ------
    ValueError
        If the file is cut short, altered, too large, no model file, or from a newer release.
    """
    file = ModelFile[Any].load(path)
    with refusing_damage(path):
        estimator = _SHELLS[estimator_of(file.model)](**file.arguments)
        estimator._validate_params()
    return estimator._adopt(file.model, file.has_feature_names, file.notes)
