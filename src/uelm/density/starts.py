"""Where maximum-likelihood EM starts: from the data, amended by what the user gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from uelm._typing import Floats
from uelm.density.growth import pairwise_start
from uelm.density.mixture import Mixture
from uelm.density.units import Units

_ZERO = 1e-9


def default_start(Z: Floats, units: Units, floor: float) -> Mixture:
    """One Gaussian. A constant column begins at the variance that it will end with."""
    start = pairwise_start(Z)
    covariance = _off_the_saddle(start.covariances[0], Z, units)
    stuck = np.flatnonzero((units.deviations == 0) & ~units.is_empty)
    covariance[stuck, stuck] = floor
    return replace(start, covariances=covariance[None])


def _off_the_saddle(covariance: Floats, Z: Floats, units: Units) -> Floats:
    """Move correlations of exactly zero, as far as keeps the matrix positive definite.

    They come from symmetric data. EM keeps the symmetry, even where the likelihood is higher on
    either side (Murray 1977).
    """
    varies = units.deviations > 0
    pairs = (np.abs(covariance) < _ZERO) & np.outer(varies, varies)
    if pairs.any():  # EM could not undo a move for columns that no row has together
        seen = (~np.isnan(Z)).astype(np.float32)
        pairs &= seen.T @ seen > 0
    room = np.linalg.eigvalsh(covariance)[0] / max(pairs.sum(axis=1).max(), 1)
    return np.asarray(covariance + 0.5 * room * pairs)


def given_parameters(
    weights: Any, means: Any, precisions: Any, n_components: int, units: Units
) -> dict[str, Floats]:
    """Those of a user's starting values that are not None, as fields of a mixture of z-scores."""
    p, given = len(units.centres), {}
    if weights is not None:
        given["weights"] = _array("weights_init", weights, (n_components,))
        if (given["weights"] <= 0).any() or abs(given["weights"].sum() - 1) > 1e-6:
            raise ValueError("weights_init must be positive and sum to 1.")
    if means is not None:
        offsets = _array("means_init", means, (n_components, p)) - units.centres
        given["means"] = offsets / units.scales
    if precisions is not None:
        matrices = _array("precisions_init", precisions, (n_components, p, p))
        matrices *= np.outer(units.scales, units.scales)
        if not np.allclose(matrices, matrices.mT) or (np.linalg.eigvalsh(matrices) <= 0).any():
            raise ValueError("precisions_init must be symmetric and positive definite.")
        given["covariances"] = np.linalg.inv(matrices)
    return given


def _array(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = np.array(values, dtype=np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}; expected {shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array
