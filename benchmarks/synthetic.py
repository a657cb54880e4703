"""The synthetic tables of the speed and scale benchmarks."""

import numpy as np

from uelm._typing import Floats

NOISE = 0.3  # the standard deviation of the target's noise
_BLOCK_ROWS = 16_384  # rows are made in place, so the table's own size is the peak of memory


def table(
    n_rows: int, n_columns: int = 20, missing: float = 0.2, seed: int = 0
) -> tuple[Floats, Floats]:
    """Make correlated standard normal columns with random holes, and y = sin(x0) + x1 x2 + noise.

    The correlation depends on ``n_columns`` alone, so another seed gives a test set.
    """
    rng = np.random.default_rng(seed)
    mixing = _mixing(n_columns)
    X = np.empty((n_rows, n_columns))
    y = np.empty(n_rows)
    for start in range(0, n_rows, _BLOCK_ROWS):
        rows = X[start : start + _BLOCK_ROWS]
        rows[:] = rng.standard_normal(rows.shape) @ mixing
        signal = np.sin(rows[:, 0]) + rows[:, 1] * rows[:, 2]
        y[start : start + _BLOCK_ROWS] = signal + rng.normal(0, NOISE, len(rows))
        rows[rng.random(rows.shape) < missing] = np.nan
    return X, y


def rough_table(n_rows: int, seed: int, noise: float = NOISE) -> tuple[Floats, Floats]:
    """Make eight uniform columns, and a sum of 60 square waves in pairs of them.

    A wave's height falls as its frequency rises, so more rows keep showing finer ones.
    """
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 8))
    y = rng.normal(0, noise, n_rows)
    waves = np.random.default_rng(60)
    for frequency in np.geomspace(0.5, 12, 60):
        pair = waves.choice(8, 2, replace=False)
        signs = np.sign(np.sin(2 * np.pi * (frequency * X[:, pair] + waves.random(2))))
        y += 0.2 * signs.prod(axis=1) / frequency
    return X, y


def _mixing(n_columns: int) -> Floats:
    """Return the Cholesky factor of a correlation from five shared factors and separate noise."""
    loadings = np.random.default_rng(n_columns).standard_normal((n_columns, 5))
    covariance = loadings @ loadings.T + np.eye(n_columns)
    deviations = np.sqrt(np.diag(covariance))
    return np.linalg.cholesky(covariance / np.outer(deviations, deviations)).T
