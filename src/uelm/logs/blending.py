"""Weights that blend several guesses at a reading, as the gap filler and the forecaster use them.

Which guess is best depends on how far away the known readings are. So weights are fitted at a few
distances, the *knots*, and are interpolated between those.
"""

import numpy as np
import scipy

from uelm._typing import Floats, Ints
from uelm.uncertainty.spread import hat_functions


def nearness(values: Floats | Ints, knots: Floats) -> Floats:
    """Each knot's share in an interpolation on a logarithmic scale, of shape (values, knots).

    A value beyond the knots goes wholly to the nearest.

    >>> nearness(np.array([0, 10, 500]), np.array([1, 100])).round(2).tolist()
    [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
    """
    return hat_functions(np.log(np.maximum(values, knots[0])), np.log(knots))


def convex_weights(errors: Floats) -> Floats:
    """The weights w ≥ 0 that add up to one and minimise |E w|², for E of shape (cases, guesses).

    Non-negative least squares minimises |E v|² + (Σ v - 1)². The second term fixes only the scale
    of v, so w is v / Σ v.

    >>> convex_weights(np.array([[1.0, -3.0, 1.0], [0.0, 0.0, 1.0]])).round(2).tolist()
    [0.75, 0.25, 0.0]
    """
    n_cases, n_guesses = errors.shape
    design = np.vstack([errors / np.linalg.norm(errors), np.ones(n_guesses)])
    solution, _ = scipy.optimize.nnls(design, np.r_[np.zeros(n_cases), 1])
    return np.asarray(solution / solution.sum())
