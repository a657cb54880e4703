"""The unscented transform: a function's mean and covariance from its values at 2d + 1 points."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from uelm._typing import Floats
from uelm.density.points import symmetric_root

_ROUNDING = 1e-8  # asymmetry or negative variance, relative to the largest entry, that is let pass


class _Rule(NamedTuple):
    reach: float  # of the outer points, in standard deviations
    mean_weights: Floats  # (2d + 1,), the centre first
    covariance_weights: Floats


def _scaled(d: int) -> _Rule:
    """The scaled points with alpha = 1, kappa = max(3 - d, 0) and beta = 2 - kappa.

    No weight is negative, so the covariance cannot be either. Up to three dimensions the points
    also match each axis's fourth moment. Beta makes the variance of a square exact in one.
    """
    kappa = max(3 - d, 0)
    mean_weights = np.r_[kappa, np.full(2 * d, 0.5)] / (d + kappa)
    covariance_weights = np.r_[mean_weights[0] + 2 - kappa, mean_weights[1:]]
    return _Rule(np.sqrt(d + kappa), mean_weights, covariance_weights)


def _paper(d: int) -> _Rule:
    weights = np.full(2 * d + 1, 1 / (2 * d + 1))
    return _Rule(np.sqrt(d), weights, weights)


_RULES = {"scaled": _scaled, "paper": _paper}


def unscented_transform(
    f: Callable[[Floats], ArrayLike],
    mean: ArrayLike,
    covariance: ArrayLike,
    *,
    rule: Literal["scaled", "paper"] = "scaled",
) -> tuple[Floats, Floats]:
    """Estimate the mean and the covariance of f(x), for a normal x.

    Parameters
    ----------
    f : callable
        Takes one point of shape (d,), and returns a number or an array of shape (m,).
    mean : array of shape (d,)
    covariance : array of shape (d, d)
        Symmetric and positive semi-definite; it may be singular.
    rule : {"scaled", "paper"}, default="scaled"
        ``"scaled"`` matches the covariance, so it is exact for a linear f, and for the mean of a
        quadratic one. ``"paper"`` weights the mean and the points mean ± sqrt(d · covariance)
        equally, which carries only 2d / (2d + 1) of the covariance.

    Returns
    -------
    mean : array of shape (m,)
    covariance : array of shape (m, m)
        A number counts as m = 1.

    Examples
    --------
    >>> mean, covariance = unscented_transform(np.square, [0.0], [[4.0]])
    >>> mean.round(9), covariance.round(9)
    (array([4.]), array([[32.]]))
    """
    if rule not in _RULES:
        raise ValueError(f"rule must be 'scaled' or 'paper', got {rule!r}.")
    centre, spread = _checked(mean, covariance)
    reach, mean_weights, covariance_weights = _RULES[rule](len(centre))
    steps = reach * symmetric_root(spread)
    points = np.vstack([centre, centre + steps, centre - steps])
    images = np.array([np.atleast_1d(f(point)) for point in points], dtype=np.float64)
    if images.ndim != 2:
        raise ValueError(f"f must return a number or a vector, got the shape {images.shape[1:]}.")
    if not np.isfinite(images).all():
        raise ValueError(f"f is not finite at {points[np.isfinite(images).all(axis=1).argmin()]}.")
    average = mean_weights @ images
    offsets = np.sqrt(covariance_weights)[:, None] * (images - average)
    return average, offsets.T @ offsets


def _checked(mean: ArrayLike, covariance: ArrayLike) -> tuple[Floats, Floats]:
    centre = np.atleast_1d(np.asarray(mean, dtype=np.float64))
    spread = np.atleast_2d(np.asarray(covariance, dtype=np.float64))
    if centre.ndim != 1 or not len(centre) or spread.shape != 2 * centre.shape:
        raise ValueError(
            "mean and covariance must have the shapes (d,) and (d, d); "
            f"got {centre.shape} and {spread.shape}."
        )
    if not (np.isfinite(centre).all() and np.isfinite(spread).all()):
        raise ValueError("mean and covariance must be finite.")
    slack = _ROUNDING * np.abs(spread).max()
    if np.abs(spread - spread.T).max() > slack or np.linalg.eigvalsh(spread)[0] < -slack:
        raise ValueError("covariance must be symmetric and positive semi-definite.")
    return centre, spread
