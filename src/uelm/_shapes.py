"""Checks that a model's parts fit each other, each of which raises ValueError if they do not.

The kernels test no bounds, so the loader of model files must check every shape and index first.
"""

import numpy as np

from uelm._typing import Ints


def require(holds: object, part: str) -> None:
    """Refuse the named ``part`` of a model unless the condition ``holds``."""
    if not holds:
        raise ValueError(f"{part} does not fit the rest of the model")


def within(indices: Ints, least: int, limits: Ints | int, part: str) -> None:
    """Require that ``least <= indices < limits`` everywhere."""
    require(((indices >= least) & (indices < limits)).all(), part)


def shaped(record: object, shape: tuple[int, ...], *names: str) -> None:
    """Require that each named field of the record has this shape."""
    for name in names:
        require(getattr(record, name).shape == shape, f"{type(record).__name__}.{name}")


def finite(record: object, shape: tuple[int, ...], *names: str) -> None:
    """Require that each named field of the record has this shape, and only finite values."""
    shaped(record, shape, *names)
    for name in names:
        require(np.isfinite(getattr(record, name)).all(), f"{type(record).__name__}.{name}")
