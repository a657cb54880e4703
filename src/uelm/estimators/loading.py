"""From a model file to an estimator."""

from os import PathLike

from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.regressor import UELMRegressor
from uelm.storage.model_file import ModelFile, refusing_damage


def load(path: str | PathLike[str]) -> UELMRegressor | UELMClassifier:
    """Read the estimator that ``model.save`` or ``uelm fit`` wrote. No code in the file can run.

    Raises
    ------
    ValueError
        If the file is cut short, altered, too large, no model file, or from a newer release.
    """
    file = ModelFile.load(path)
    shell = UELMClassifier if file.model.target.task == "classification" else UELMRegressor
    with refusing_damage(path):
        estimator: UELMRegressor | UELMClassifier = shell(**file.arguments)
        estimator._validate_params()
    return estimator._adopt(file.model, file.has_feature_names, file.notes)
