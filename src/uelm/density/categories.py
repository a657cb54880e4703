"""Mixtures over numbers and categories: each component is a Gaussian times one die per category."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, HoledRows, cell_moments, find_holes, responsibilities
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import Prior, Statistics, maximise, split_rows, summarise
from uelm.density.growth import split_gaussian, standard_normal
from uelm.density.mixture import Mixture
from uelm.engine.threads import ordered_map, row_slices

_CUTOFF = 1e-3  # of the likeliest component's responsibility; others are skipped while fitting
_SMOOTHING = 2.0  # rows of the overall shares that each component's dice are given
_MOST_STEPS, _TOLERANCE = 20, 3e-3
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
    dice: tuple[Floats, ...]  # for each category column, probabilities of shape (levels, K)

    @cached_property
    def _log_dice(self) -> list[Floats]:
        """Each has a last row of zeros, which the code of a hole picks."""
        return [np.pad(np.log(die), ((0, 1), (0, 0))) for die in self.dice]

    def condition(self, rows: HoledRows, codes: Ints, cutoff: float = 0.0) -> tuple[Belief, Floats]:
        """The belief about the numbers given both kinds of cell, and each row's log-likelihood."""
        terms = [table[column] for table, column in zip(self._log_dice, codes.T, strict=True)]
        evidence = reduce(operator.add, terms) if terms else None
        return condition(self.gaussians, rows, cutoff, evidence)

    def responsibilities(self, belief: Belief) -> Floats:
        return responsibilities(belief, len(self.gaussians.weights))

    def log_likelihoods(self, data: MixedRows) -> Floats:
        chunks = _chunks(data, len(self.gaussians.weights))
        return np.concatenate([self.condition(c.rows, c.codes, 1.0)[1] for c in chunks])


class _Chunk(NamedTuple):
    rows: HoledRows
    codes: Ints
    weights: Floats


class _Sums(NamedTuple):
    numbers: Statistics
    levels: list[Floats]  # for each category column, weights of shape (levels, K)


def independent_categories(gaussian: Mixture, data: MixedRows, n_levels: Ints) -> MixedMixture:
    """One component: a fitted Gaussian, and each column's overall shares."""
    counts = _tally(data.codes, data.weights[:, None], n_levels)
    return MixedMixture(gaussian, tuple((c + 0.1) / (c + 0.1).sum() for c in counts))


def grow(
    single: MixedMixture, data: MixedRows, n_components: int, prior: Prior, rng: np.random.Generator
) -> MixedMixture:
    """Split one component into several by k-means, and refine them by EM."""
    chunks, previous = _chunks(data, n_components), -np.inf
    mixture = _split(single, data, n_components, rng)
    for _ in range(_MOST_STEPS):
        sums = _expect(mixture, chunks)
        dice = tuple(map(_smooth, sums.levels, single.dice))
        mixture = MixedMixture(maximise(mixture.gaussians, sums.numbers, prior), dice)
        mean = sums.numbers.log_likelihood / sums.numbers.counts.sum()
        if abs(mean - previous) < _TOLERANCE:
            break
        previous = mean
    return mixture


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
    nearest = ((clusters.means**2).sum(axis=1) - 2 * points @ clusters.means.T).argmin(axis=1)
    shares = np.eye(n_components)[nearest] * data.weights[:, None]
    counts = _tally(data.codes, shares, np.array([len(die) for die in single.dice]))
    residuals = completed - clusters.means[nearest, :p]
    within = (residuals.T * data.weights) @ residuals / data.weights.sum()
    covariances = np.repeat(0.75 * within + 0.25 * single.gaussians.covariances, n_components, 0)
    gaussians = Mixture(clusters.weights, clusters.means[:, :p].copy(), covariances)
    return MixedMixture(gaussians, tuple(map(_smooth, counts, single.dice)))


def _indicators(single: MixedMixture, codes: Ints) -> list[Floats]:
    """A hole gets the level's share. Doubling makes a column weigh about as much as a number."""
    levels = [(s, j, k) for j, die in enumerate(single.dice) for k, s in enumerate(die[:, 0])]
    return [
        2 * np.where(codes[:, j] < 0, share, codes[:, j] == level)
        for share, j, level in sorted(levels)[-_MOST_INDICATORS:]
    ]


def _expect(mixture: MixedMixture, chunks: list[_Chunk]) -> _Sums:
    n_levels = np.array([len(die) for die in mixture.dice])

    def look(chunk: _Chunk) -> _Sums:
        belief, log_likelihood = mixture.condition(chunk.rows, chunk.codes, _CUTOFF)
        numbers = summarise(mixture.gaussians, belief, log_likelihood, chunk.weights)
        shares = mixture.responsibilities(belief) * chunk.weights[:, None]
        return _Sums(numbers, _tally(chunk.codes, shares, n_levels))

    def merge(a: _Sums, b: _Sums) -> _Sums:
        return _Sums(a.numbers + b.numbers, list(map(operator.add, a.levels, b.levels)))

    return reduce(merge, ordered_map(look, chunks))


def _tally(codes: Ints, shares: Floats, n_levels: Ints) -> list[Floats]:
    """Sum the rows' shares (n, K) by level, for each column."""
    width = shares.shape[1]
    tables: list[Floats] = []
    for column, size in zip(codes.T, n_levels, strict=True):
        slots = (column[:, None] + 1) * width + np.arange(width)
        sums = np.bincount(slots.ravel(), shares.ravel(), (size + 1) * width)
        tables.append(np.asarray(sums[width:], dtype=np.float64).reshape(size, width))
    return tables


def _smooth(counts: Floats, overall: Floats) -> Floats:
    return np.asarray((counts + _SMOOTHING * overall) / (counts.sum(axis=0) + _SMOOTHING))
