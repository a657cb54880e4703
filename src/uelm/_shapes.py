"""Checks that a model's parts fit each other, which a loader needs as kernels test no bounds."""

import numpy as np

from uelm._typing import Ints


def require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"{part} does not fit the rest of the model")


def within(indices: Ints, least: int, limits: Ints | int, part: str) -> None:
    require(((indices >= least) & (indices < limits)).all(), part)


def shaped(record: object, shape: tuple[int, ...], *names: str) -> None:
    for name in names:
        require(getattr(record, name).shape == shape, f"{type(record).__name__}.{name}")


def finite(record: object, shape: tuple[int, ...], *names: str) -> None:
    shaped(record, shape, *names)
    for name in names:
        require(np.isfinite(getattr(record, name)).all(), f"{type(record).__name__}.{name}")
