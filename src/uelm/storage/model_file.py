"""Write a model file, and read one without running any code from it.

`ModelFile` joins the other modules of this package. To load, `archive` unpacks the header and the
arrays, `records` decodes them, `upgrades` brings them to the current format, and `records` builds
the objects. `check_record` then makes sure that the kernels can safely run on those.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from uelm._output import atomic_path
from uelm._shapes import check_record
from uelm._version import __version__
from uelm.forecasting.model import Forecaster
from uelm.imputation.imputer import Imputer
from uelm.model.model import Model
from uelm.storage.archive import Archive, RefusedError, damaged, pack
from uelm.storage.records import build, decode, encode
from uelm.storage.upgrades import FORMAT_VERSION, upgrade

_ESTIMATORS = {"regression": "regressor", "classification": "classifier", "survival": "survival"}

Fitted = TypeVar("Fitted", Model, Imputer, Forecaster)


@dataclass(frozen=True)
class ModelFile(Generic[Fitted]):
    """What a model file holds: a fitted model, imputer or forecaster, and how it was asked for."""

    model: Fitted
    arguments: Mapping[str, Any]  # the estimator's; all but a model's preset may be absent
    has_feature_names: bool = True
    notes: Mapping[str, Any] = field(default_factory=dict)  # plain JSON, about the training table

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file, which replaces an old one only once it is whole."""
        check_record(self.model, {})  # `load` must not refuse what was written
        arrays: list[NDArray[Any]] = []
        header = {
            "format": FORMAT_VERSION,
            "written_by": __version__,
            "estimator": estimator_of(self.model),
            "parameters": {
                name: encode(_storable(name, value), arrays)
                for name, value in self.arguments.items()
            },
            "has_feature_names": self.has_feature_names,
            "notes": self.notes,
            "model": encode(self.model, arrays),
        }
        with _naming(path), atomic_path(path) as temporary:
            temporary.write_bytes(pack(header, arrays))

    def holding(self, model: Fitted) -> Self:
        """Return the same file with another model in it."""
        return type(self)(model, self.arguments, self.has_feature_names, self.notes)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file of any format up to the current one, or raise a ValueError that names it."""
        with _naming(path):
            archive = Archive(Path(path))
            header = archive.header()
            _check_version(header)
            arrays = archive.arrays()
        with refusing_damage(path):
            model = build(upgrade(decode(header["model"], arrays), header["format"]))
            arguments = {
                name: decode(stored, arrays) for name, stored in header["parameters"].items()
            }
            if not isinstance(model, Model | Imputer | Forecaster) or not isinstance(
                header["notes"], dict
            ):
                raise TypeError("its model or its notes are missing")
            lacks_preset = isinstance(model, Model) and "preset" not in arguments
            if estimator_of(model) != header["estimator"] or lacks_preset:
                raise TypeError(f"its model is not a {header['estimator']}'s")
            check_record(model, {})
            return cls(cast(Fitted, model), arguments, header["has_feature_names"], header["notes"])


def estimator_of(model: Model | Imputer | Forecaster) -> str:
    """Name the model's kind of estimator, such as "regressor" or "imputer"."""
    if isinstance(model, Model):
        return _ESTIMATORS[model.target.task]
    return "imputer" if isinstance(model, Imputer) else "forecaster"


@contextmanager
def refusing_damage(path: str | PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file's content as damage to that file."""
    with _naming(path):
        try:
            yield
        except KeyError as error:
            raise damaged(f"the name {error} is missing or unknown") from None
        except (
            ValueError,
            TypeError,
            AttributeError,
            IndexError,
            ArithmeticError,
            RecursionError,
        ) as error:
            raise damaged(error) from None


@contextmanager
def _naming(path: str | PathLike[str]) -> Iterator[None]:
    """Turn a `RefusedError` into a ValueError whose message starts with the file's name."""
    try:
        yield
    except RefusedError as error:
        raise ValueError(f"{Path(path)} {error}") from None


def _storable(name: str, value: Any) -> Any:
    """Convert an estimator's argument to a value that a file can hold.

    Splitters and random generators are code, and matter only to a new fit: they become None.
    """
    if name in ("cv", "random_state"):
        return value if isinstance(value, Integral) else None
    if name == "bounds" and isinstance(value, dict):
        return {key: tuple(ends) for key, ends in value.items()}
    is_plain = isinstance(value, str | list | tuple | dict | None)
    if name in ("categorical_features", "monotonic_cst") and not is_plain:
        return np.asarray(value)
    return value


def _check_version(header: Any) -> None:
    version = header.get("format") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise damaged("it has no format version")
    if version > FORMAT_VERSION:
        raise RefusedError(
            f"has the newer format {version}, and uelm {__version__} reads formats up to "
            f"{FORMAT_VERSION}. Upgrade uelm."
        )
