"""Mixtures over numbers and categories, which are independent within a component."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import (
    Belief,
    HoledRows,
    Mixture,
    cell_moments,
    find_holes,
    responsibilities,
)
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import Prior, Statistics, iterate, maximise, split_rows, summarise
from uelm.density.evidence import Evidence
from uelm.density.fitting import (
    FITTING_CUTOFF,
    TOLERANCE,
    nearest_centres,
    shared_covariances,
    split_gaussian,
    standard_normal,
)
from uelm.engine.threads import ordered_map, row_slices

_SMOOTHING = 2.0  # rows of the overall shares that each component is given
_UNSEEN_ROWS = 0.1  # given to every level, so that none is impossible
_MOST_STEPS = 20  # the tolerance mostly stops EM sooner
_MOST_INDICATORS = 100  # levels that take part in placing the components


class MixedRows(NamedTuple):
    Z: Floats  # (n, p) standardised numbers, NaN at holes
    codes: Ints  # (n, c) levels, -1 at holes
    weights: Floats  # (n,)

    def where(self, rows: Ints | slice) -> "MixedRows":
        return MixedRows(self.Z[rows], self.codes[rows], self.weights[rows])


@dataclass(frozen=True)
class MixedMixture:
    gaussians: Mixture
    level_shares: tuple[Floats, ...]  # for each category column, probabilities of shape (levels, K)

    @cached_property
    def log_shares(self) -> list[Floats]:
        """Each has a last row of zeros, which the code of a hole picks."""
        return [np.pad(np.log(table), ((0, 1), (0, 0))) for table in self.level_shares]

    @property
    def n_levels(self) -> Ints:
        return np.array([len(table) for table in self.level_shares])

    def condition(
        self, rows: HoledRows, codes: Ints, cutoff: float = 0.0, readings: Evidence | None = None
    ) -> tuple[Belief, Floats]:
        """The belief about the numbers given both kinds of cell, and each row's log-likelihood."""
        return condition(self.gaussians, rows, cutoff, self.evidence(codes), readings)

    def evidence(self, codes: Ints) -> Floats | None:
        """The log-likelihood of each row's categories in each component."""
        terms = [table[column] for table, column in zip(self.log_shares, codes.T, strict=True)]
        return reduce(operator.add, terms) if terms else None

    def responsibilities(self, belief: Belief) -> Floats:
        return responsibilities(belief, len(self.gaussians.weights))

    def log_likelihoods(self, data: MixedRows) -> Floats:
        chunks = _chunks(data, len(self.gaussians.weights))
        return np.concatenate([self.condition(c.rows, c.codes, 1.0)[1] for c in chunks])


class _Chunk(NamedTuple):
    rows: HoledRows
    codes: Ints
    weights: Floats


def independent_categories(gaussian: Mixture, data: MixedRows, n_levels: Ints) -> MixedMixture:
    """One component: a fitted Gaussian, and each column's overall shares."""
    counts = _tally(data.codes, data.weights[:, None], n_levels)
    padded = (own + _UNSEEN_ROWS for own in counts)
    return MixedMixture(gaussian, tuple(own / own.sum() for own in padded))


def grow(
    single: MixedMixture, data: MixedRows, n_components: int, prior: Prior, rng: np.random.Generator
) -> MixedMixture:
    """Split one component into several by k-means, and refine them by EM."""
    chunks = _chunks(data, n_components)

    def step(mixture: MixedMixture) -> tuple[MixedMixture, float]:
        def expect(chunk: _Chunk) -> tuple[Statistics, list[Floats]]:
            belief, log_likelihood = mixture.condition(chunk.rows, chunk.codes, FITTING_CUTOFF)
            shares = mixture.responsibilities(belief) * chunk.weights[:, None]
            numbers = summarise(mixture.gaussians, belief, log_likelihood, chunk.weights)
            return numbers, _tally(chunk.codes, shares, single.n_levels)

        numbers, levels = zip(*ordered_map(expect, chunks), strict=True)
        statistics = reduce(operator.add, numbers)
        counts = map(np.add.reduce, zip(*levels, strict=True))
        gaussians = maximise(mixture.gaussians, statistics, prior)
        level_shares = tuple(map(smoothed_shares, counts, single.level_shares))
        return MixedMixture(gaussians, level_shares), statistics.mean_log_likelihood

    return iterate(step, _split(single, data, n_components, rng), _MOST_STEPS, TOLERANCE).mixture


def _chunks(data: MixedRows, n_components: int) -> list[_Chunk]:
    slices = row_slices(len(data.Z), rows_per_belief(data.Z.shape[1], n_components))
    return [_Chunk(find_holes(Z), codes, weights) for Z, codes, weights in map(data.where, slices)]


def _split(
    single: MixedMixture, data: MixedRows, n_components: int, rng: np.random.Generator
) -> MixedMixture:
    """Cluster the numbers together with indicators of the commonest levels."""
    beliefs = (condition(single.gaussians, chunk.rows)[0] for chunk in _chunks(data, 1))
    completed = np.vstack([cell_moments(belief)[0] for belief in beliefs])
    points, p = np.column_stack([completed, *_indicators(single, data.codes)]), data.Z.shape[1]
    chunks = split_rows(points, data.weights, 1)
    clusters = split_gaussian(standard_normal(points.shape[1]), chunks, n_components, rng)
    nearest = nearest_centres(points, clusters.means)
    shares = np.eye(n_components)[nearest] * data.weights[:, None]
    counts = _tally(data.codes, shares, single.n_levels)
    residuals = completed - clusters.means[nearest, :p]
    covariances = shared_covariances(single.gaussians, residuals, data.weights, n_components)
    gaussians = Mixture(clusters.weights, clusters.means[:, :p].copy(), covariances)
    return MixedMixture(gaussians, tuple(map(smoothed_shares, counts, single.level_shares)))


def _indicators(single: MixedMixture, codes: Ints) -> list[Floats]:
    """A hole gets the level's share. Doubling makes a column weigh about as much as a number."""
    overall = (table[:, 0] for table in single.level_shares)
    levels = [(s, j, k) for j, shares in enumerate(overall) for k, s in enumerate(shares)]
    return [
        2 * np.where(codes[:, j] < 0, share, codes[:, j] == level)
        for share, j, level in sorted(levels)[-_MOST_INDICATORS:]
    ]


def _tally(codes: Ints, shares: Floats, n_levels: Ints) -> list[Floats]:
    """Sum the rows' shares (n, K) by level, for each column."""
    width = shares.shape[1]
    tables: list[Floats] = []
    for column, size in zip(codes.T, n_levels, strict=True):
        slots = (column[:, None] + 1) * width + np.arange(width)
        sums = np.bincount(slots.ravel(), shares.ravel(), (size + 1) * width)
        tables.append(np.asarray(sums[width:], dtype=np.float64).reshape(size, width))
    return tables


def smoothed_shares(counts: Floats, overall: Floats) -> Floats:
    return np.asarray((counts + _SMOOTHING * overall) / (counts.sum(axis=0) + _SMOOTHING))
