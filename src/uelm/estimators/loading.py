"""From a model file to an estimator."""

from os import PathLike
from typing import Any

from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.forecaster import UELMForecaster
from uelm.estimators.imputer import MixtureImputer
from uelm.estimators.regressor import UELMRegressor
from uelm.estimators.survival import UELMSurvival
from uelm.storage.model_file import ModelFile, estimator_of, refusing_damage

Estimator = UELMRegressor | UELMClassifier | UELMSurvival | MixtureImputer | UELMForecaster
_SHELLS: dict[str, type[Estimator]] = {
    "regressor": UELMRegressor,
    "classifier": UELMClassifier,
    "survival": UELMSurvival,
    "imputer": MixtureImputer,
    "forecaster": UELMForecaster,
}


def load(path: str | PathLike[str]) -> Estimator:
    """Read the estimator that ``save`` or a command wrote.

    The file holds no pickle, so no code from it can run.

    Parameters
    ----------
    path : str or path
        A model file of this release or an earlier one.

    Returns
    -------
    UELMRegressor, UELMClassifier, UELMSurvival, UELMForecaster or MixtureImputer
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is cut short, altered, too large, no model file, or from a newer release.

    Examples
    --------
    >>> import numpy as np
    >>> from uelm import UELMRegressor
    >>> x = np.linspace(0, 10, 200)
    >>> X = np.column_stack([x, 2 * x])
    >>> model = UELMRegressor("fast", random_state=0).fit(X, x)
    >>> import tempfile
    >>> from uelm import load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/saved.uelm")
    ...     loaded = load(f"{folder}/saved.uelm")
    >>> loaded.preset
    'fast'
    """
    file = ModelFile[Any].load(path)
    with refusing_damage(path):
        estimator = _SHELLS[estimator_of(file.model)](**file.arguments)
        estimator._validate_params()
    return estimator._adopt(file.model, file.has_feature_names, file.notes)
