"""Small simulated tables for the tests."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from uelm import ampute


def sensors(rng, n=400, p=4, holes=0.15):
    """Correlated readings, of which the first two set the target."""
    X = rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, p))
    y = X[:, 0] + np.sin(X[:, 1]) + 0.1 * rng.normal(size=n)
    return ampute(X, holes, random_state=rng), y


def wandering(rng, shape, memory):
    """Columns of unit variance that forget in so many rows."""
    kept = 1 - 1 / memory
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=shape), axis=0)


def hours(n, start="2024-01-01"):
    return np.datetime64(start, "us") + np.arange(n) * np.timedelta64(1, "h")


def plant(rng, n=1500, delay=0, drift=0.0, holes=0.1):
    """An hourly log of four sensors, two by two alike. The target follows a and, later, c."""
    slow, quick = wandering(rng, n, 30), wandering(rng, n, 4)
    cells = np.column_stack([slow, slow, quick, quick]) + 0.1 * rng.normal(size=(n, 4))
    y = np.tanh(slow) + np.roll(quick, delay) + drift * wandering(rng, n, 400)
    cells[rng.random(cells.shape) < holes] = np.nan
    X = pd.DataFrame(cells, columns=list("abcd")).assign(time=hours(n))
    return X, y + 0.1 * rng.normal(size=n)


def rmse(found, truth):
    return np.sqrt(np.mean((np.asarray(found, float) - np.asarray(truth, float)) ** 2))
