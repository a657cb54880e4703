"""Type names shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# What a `random_state` argument accepts.
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
