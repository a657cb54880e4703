"""Little's (1988) test of whether values are missing completely at random."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from uelm._typing import Floats
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.mixture import Mixture
from uelm.engine.threads import threads

_FLOOR = 1e-9  # of each column's variance; it lets one column follow from others


@dataclass(frozen=True)
class LittleTest:
    statistic: float
    degrees_of_freedom: int
    p_value: float
    rows: int


def little_test(X: Floats) -> LittleTest | None:
    """Compare the means of the rows in each pattern of holes with those of all rows.

    d² = Σ n_j (x̄_j - μ_j)ᵀ Σ_j⁻¹ (x̄_j - μ_j) over patterns j and their observed columns, where μ
    and Σ are maximum-likelihood estimates. If the holes are completely at random, it is
    chi-square with Σ p_j - p degrees of freedom.

    Returns None where there is nothing to compare, or no more rows than columns.
    """
    X = X[:, np.fmax.reduce(X, axis=0) > np.fmin.reduce(X, axis=0)]
    X = X[~np.isnan(X).all(axis=1)]
    patterns, which, counts = np.unique(
        ~np.isnan(X), axis=0, return_inverse=True, return_counts=True
    )
    freedom = int(patterns.sum()) - X.shape[1]
    if freedom <= 0 or len(X) <= X.shape[1]:
        return None
    X = X / np.nanmax(np.abs(X), axis=0)  # so that squares cannot overflow
    X = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    mean, covariance = _fit_gaussian(X)
    sums = np.zeros(patterns.shape)
    np.add.at(sums, which.ravel(), np.nan_to_num(X - mean))
    statistic = sum(
        total[seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], total[seen]) / count
        for seen, total, count in zip(patterns, sums, counts, strict=True)
    )
    return LittleTest(float(statistic), freedom, float(chdtrc(freedom, statistic)), len(X))


def _fit_gaussian(X: Floats) -> tuple[Floats, Floats]:
    start = Mixture(np.ones(1), np.zeros((1, X.shape[1])), np.eye(X.shape[1])[None])
    with threads(-1):
        chunks = split_rows(X, np.ones(len(X)), n_components=1)
        mixture = run_em(start, chunks, Prior(floor=_FLOOR), max_iter=200, tol=1e-8).mixture
    return mixture.means[0], mixture.covariances[0]
