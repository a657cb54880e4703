"""Small simulated tables for the tests."""

import numpy as np

from uelm import ampute


def sensors(rng, n=400, p=4, holes=0.15):
    """Correlated readings, of which the first two set the target."""
    X = rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, p))
    y = X[:, 0] + np.sin(X[:, 1]) + 0.1 * rng.normal(size=n)
    return ampute(X, holes, random_state=rng), y
