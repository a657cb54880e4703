"""From an estimator to a model file. `loading` goes the other way."""

from os import PathLike
from typing import Any

from sklearn.utils.validation import check_is_fitted

from uelm.storage.model_file import ModelFile


def save_estimator(estimator: Any, shell: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator's model file.

    ``shell`` is the public class that it is or derives from. The file loads as that class, so it
    holds only that class's arguments.
    """
    check_is_fitted(estimator)
    estimator._validate_params()  # `load` does, and must not refuse what was written
    arguments = {name: getattr(estimator, name) for name in shell._get_param_names()}
    has_names = hasattr(estimator, "feature_names_in_")
    ModelFile(estimator._model, arguments, has_names, estimator._notes).save(path)
