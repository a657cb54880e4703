"""Save a fitted estimator, and load it without running any code from the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from uelm._atomic import atomic_path
from uelm._version import __version__
from uelm.encoding.targets import Classes
from uelm.estimators.archive import Archive, RefusedError, damaged, pack, starts_like_archive
from uelm.estimators.base import UELM
from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.consistency import check_model
from uelm.estimators.records import decode, encode
from uelm.estimators.regressor import UELMRegressor
from uelm.training.model import Model

FORMAT_VERSION = 1

Estimator = UELMRegressor | UELMClassifier
Notes = dict[str, Any]
_ESTIMATORS: dict[str, type[Estimator]] = {"regressor": UELMRegressor, "classifier": UELMClassifier}


def save(estimator: UELM, path: str | PathLike[str], notes: Notes | None = None) -> None:
    """``notes`` is any JSON object. Without it, a loaded estimator keeps its own."""
    check_is_fitted(estimator)
    estimator._validate_params()  # `load` does both checks, and must not refuse what was written
    check_model(estimator._model)
    kind = "classifier" if is_classifier(estimator) else "regressor"
    arrays: list[NDArray[Any]] = []
    header = {
        "format": FORMAT_VERSION,
        "written_by": __version__,
        "estimator": kind,
        "parameters": {
            name: encode(_storable(name, getattr(estimator, name)), arrays)
            for name in _ESTIMATORS[kind]._get_param_names()
        },
        "has_feature_names": hasattr(estimator, "feature_names_in_"),
        "notes": getattr(estimator, "_notes", {}) if notes is None else notes,
        "model": encode(estimator._model, arrays),
    }
    with _naming(path), atomic_path(path) as temporary:
        temporary.write_bytes(pack(header, arrays))


def load(path: str | PathLike[str]) -> Estimator:
    """Read the estimator that ``model.save`` or ``uelm fit`` wrote. No code in the file can run.

    Raises
    ------
    ValueError
        If the file is cut short, altered, too large, no model file, or from a newer release.
    """
    return load_with_notes(path)[0]


def load_with_notes(path: str | PathLike[str]) -> tuple[Estimator, Notes]:
    """Also return the notes that `save` was given, or an empty dict."""
    with _naming(path):
        archive = Archive(Path(path))
        header = archive.header()
        _check_version(header)
        arrays = archive.arrays()
        try:
            estimator = _restore(header, arrays)
        except KeyError as error:
            raise damaged(f"the name {error} is missing or unknown") from None
        except (ValueError, TypeError, IndexError, ArithmeticError, RecursionError) as error:
            raise damaged(error) from None
    return estimator, estimator._notes


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether the file starts like a model file, be it whole or not. A pipe is left unread."""
    try:
        return Path(path).is_file() and starts_like_archive(Path(path))
    except OSError:
        return False


@contextmanager
def _naming(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise ValueError(f"{Path(path)} {error}") from None


def _storable(name: str, value: Any) -> Any:
    """Splitters and random generators are code, and matter only to a new fit: they become None."""
    if name in ("cv", "random_state"):
        return value if isinstance(value, Integral) else None
    is_plain = isinstance(value, str | list | tuple | None)
    return np.asarray(value) if name == "categorical_features" and not is_plain else value


def _check_version(header: Any) -> None:
    version = header.get("format") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise damaged("it has no format version")
    if version > FORMAT_VERSION:
        raise RefusedError(
            f"has the newer format {version}, and uelm {__version__} reads formats up to "
            f"{FORMAT_VERSION}. Upgrade uelm."
        )


def _restore(header: dict[str, Any], arrays: list[NDArray[Any]]) -> Estimator:
    parameters = {name: decode(value, arrays) for name, value in dict(header["parameters"]).items()}
    estimator = _ESTIMATORS[header["estimator"]](**parameters)
    estimator._validate_params()
    model = decode(header["model"], arrays)
    if not isinstance(model, Model) or not isinstance(header["notes"], dict):
        raise TypeError("its model or its notes are missing")
    if isinstance(model.ensemble.target, Classes) != is_classifier(estimator):
        raise TypeError(f"its model is not a {header['estimator']}'s")
    check_model(model)
    estimator._model, estimator._notes = model, header["notes"]
    names = [column.name for column in model.schema.columns]
    estimator.n_features_in_ = len(names)
    if header["has_feature_names"]:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator
