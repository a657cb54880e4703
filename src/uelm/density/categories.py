"""Mixtures over numbers and categories, which are independent within a component.

Component k has a Gaussian for a row's numbers z, and a table of shares for each category column j,
as in a latent class model::

    p(z, codes) = Σ_k weight_k · N(z; μ_k, Σ_k) · Π_j shares_j[code_j, k]

A hole among the categories drops out of the product. `fit_mixed_mixture` fits the model, and
`choose_n_components` finds its size on held-out rows.
"""

import operator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from uelm._shapes import Shape, Sizes, require
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.density.belief import (
    Belief,
    HoledRows,
    Mixture,
    cell_moments,
    find_holes,
    responsibilities,
)
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import Statistics, iterate, maximise, split_rows, summarise
from uelm.density.evidence import Evidence
from uelm.density.fitting import (
    Stage,
    fit_gaussian,
    independence_rows,
    nearest_centres,
    pairwise_start,
    shared_covariances,
    split_gaussian,
    standard_normal,
)
from uelm.engine.threads import ordered_map, row_slices

_SMOOTHING = 2.0  # rows of the overall shares that each component is given
_UNSEEN_ROWS = 0.1  # given to every level, so that none is impossible
_FLOOR = 1e-6  # of a column's variance, added to every covariance's diagonal
_MOST_INDICATORS = 100  # levels that take part in placing the components

# The search for the number of components.
_HELD_SHARE = 0.25
_FEWEST_HELD = 5
_ROWS_PER_COMPONENT = 10  # at least
_MOST_GAIN = 5.0  # in log-likelihood for one held-out row, so that no outlier decides
_PATIENCE = 4  # times the best size so far: two doublings without a gain end the search


class MixedRows(NamedTuple):
    """Weighted rows of p numbers and c categories."""

    Z: Cells  # (n, p) standardised numbers
    codes: Ints  # (n, c) levels, -1 at holes
    weights: Floats  # (n,)

    def where(self, rows: Ints | slice) -> "MixedRows":
        return MixedRows(self.Z[rows], self.codes[rows], self.weights[rows])


class _Chunk(NamedTuple):
    """As many `MixedRows` as one belief may hold, with the numbers' holes listed."""

    rows: HoledRows
    codes: Ints
    weights: Floats


@dataclass(frozen=True)
class MixedMixture:
    """A Gaussian mixture whose components also give each category's level a probability."""

    gaussians: Mixture
    level_shares: tuple[Floats, ...]  # for each category column, probabilities of shape (levels, K)

    @cached_property
    def log_shares(self) -> list[Floats]:
        """The logarithms of `level_shares`, each with a last row of zeros for a hole's code, -1."""
        return [np.pad(np.log(table), ((0, 1), (0, 0))) for table in self.level_shares]

    @property
    def n_levels(self) -> Ints:
        return np.array([len(table) for table in self.level_shares])

    def condition(
        self, rows: HoledRows, codes: Ints, cutoff: float = 0.0, readings: Evidence | None = None
    ) -> tuple[Belief, Floats]:
        """Return the belief about the numbers given all cells, and each row's log-likelihood."""
        return condition(self.gaussians, rows, cutoff, self.evidence(codes), readings)

    def evidence(self, codes: Ints) -> Floats | None:
        """Return the log-likelihood (n, K) of each row's categories, or None if there are none."""
        terms = [table[column] for table, column in zip(self.log_shares, codes.T, strict=True)]
        return reduce(operator.add, terms) if terms else None

    def responsibilities(self, belief: Belief) -> Floats:
        """Return the probability of each component in each row of a belief, of shape (n, K)."""
        return responsibilities(belief, len(self.gaussians.weights))

    def log_likelihoods(self, data: MixedRows) -> Floats:
        """Return the log-likelihood of each row's observed cells, of shape (n,)."""
        parts = []
        for chunk in _chunks(data, len(self.gaussians.weights)):
            _, log_likelihoods = self.condition(chunk.rows, chunk.codes, cutoff=1.0)
            parts.append(log_likelihoods)
        return np.concatenate(parts)

    def validate(self, sizes: Sizes) -> None:
        shares = Shape("levels", self.gaussians.weights.size)
        for table in self.level_shares:
            require(shares.fits(table, {}) and (table > 0).all(), "the levels' shares")


def fit_mixed_mixture(
    data: MixedRows, n_levels: Ints, n_components: int, rng: np.random.Generator
) -> MixedMixture:
    """Fit one component, and split it into so many. ``n_levels`` counts each category's levels."""
    return _grow(_fit_single(data, n_levels), data, n_components, rng)


def choose_n_components(
    data: MixedRows, n_levels: Ints, most: int, rng: np.random.Generator
) -> int:
    """Double the components for as long as held-out rows find that clearly likelier.

    Clearly means by more than one standard error. The rows must be shuffled already. The result is
    meant for an ensemble of mixtures.
    """
    n_held = int(_HELD_SHARE * len(data.Z))
    if n_held < _FEWEST_HELD:
        return 1
    held = data.where(slice(n_held))
    kept = data.where(slice(n_held, None))
    single = _fit_single(kept, n_levels)
    best_size = 1
    best_scores = single.log_likelihoods(held)
    size = 1
    while size < min(most, _PATIENCE * best_size, len(kept.Z) // _ROWS_PER_COMPONENT):
        size = min(2 * size, most)
        scores = _grow(single, kept, size, rng).log_likelihoods(held)
        gains = np.clip(scores - best_scores, -_MOST_GAIN, _MOST_GAIN)
        if gains.mean() > gains.std() / np.sqrt(n_held):
            best_size = size
            best_scores = scores
    # An average of mixtures overfits less than one does, so it can take another doubling.
    return 1 if best_size == 1 else min(most, 2 * best_size)


def _fit_single(data: MixedRows, n_levels: Ints) -> MixedMixture:
    """Fit one component: a Gaussian, and each category's overall shares."""
    n, p = data.Z.shape
    # With a looser tolerance, EM would stop short of the effect of a bootstrap's weights.
    stage = Stage(
        max_steps=50, tolerance=0.01 * p / n, floor=_FLOOR, prior_rows=independence_rows(n, p)
    )
    gaussian = fit_gaussian(data.Z, data.weights, pairwise_start(data.Z), stage)
    level_shares = []
    for counts in _level_counts(data.codes, data.weights[:, None], n_levels):
        padded = counts + _UNSEEN_ROWS
        level_shares.append(padded / padded.sum())
    return MixedMixture(gaussian, tuple(level_shares))


def _grow(
    single: MixedMixture, data: MixedRows, n_components: int, rng: np.random.Generator
) -> MixedMixture:
    """Split one component into several by k-means, and refine them by EM."""
    if n_components == 1:
        return single
    p = data.Z.shape[1]
    stage = Stage(max_steps=20, tolerance=3e-3, floor=_FLOOR, prior_rows=p, cutoff=1e-3)
    prior = stage.prior_for_components(single.gaussians)
    chunks = _chunks(data, n_components)

    def step(mixture: MixedMixture) -> tuple[MixedMixture, float]:
        sums = ordered_map(partial(_e_step, mixture, stage.cutoff), chunks)
        statistics_by_chunk, counts_by_chunk = zip(*sums, strict=True)
        statistics = reduce(operator.add, statistics_by_chunk)
        counts = [np.add.reduce(tables) for tables in zip(*counts_by_chunk, strict=True)]
        gaussians = maximise(mixture.gaussians, statistics, prior)
        level_shares = tuple(map(smoothed_shares, counts, single.level_shares))
        return MixedMixture(gaussians, level_shares), statistics.mean_log_likelihood

    start = _split(single, data, n_components, rng)
    return iterate(step, start, stage.max_steps, stage.tolerance).mixture


def smoothed_shares(counts: Floats, overall: Floats) -> Floats:
    """Turn counts, with the levels along the first axis, into shares shrunk toward ``overall``."""
    return np.asarray((counts + _SMOOTHING * overall) / (counts.sum(axis=0) + _SMOOTHING))


def _chunks(data: MixedRows, n_components: int) -> list[_Chunk]:
    slices = row_slices(len(data.Z), rows_per_belief(data.Z.shape[1], n_components))
    return [_Chunk(find_holes(Z), codes, weights) for Z, codes, weights in map(data.where, slices)]


def _e_step(mixture: MixedMixture, cutoff: float, chunk: _Chunk) -> tuple[Statistics, list[Floats]]:
    """Return a chunk's expected sums of the numbers, and its expected counts of the levels."""
    belief, log_likelihood = mixture.condition(chunk.rows, chunk.codes, cutoff)
    memberships = mixture.responsibilities(belief) * chunk.weights[:, None]
    statistics = summarise(mixture.gaussians, belief, log_likelihood, chunk.weights)
    return statistics, _level_counts(chunk.codes, memberships, mixture.n_levels)


def _split(
    single: MixedMixture, data: MixedRows, n_components: int, rng: np.random.Generator
) -> MixedMixture:
    """Start EM from clusters of the numbers together with indicators of the commonest levels."""
    p = data.Z.shape[1]
    beliefs = (condition(single.gaussians, chunk.rows)[0] for chunk in _chunks(data, 1))
    completed = np.vstack([cell_moments(belief)[0] for belief in beliefs])
    points = np.column_stack([completed, *_indicators(single, data.codes)])

    chunks = split_rows(Cells(points), data.weights, 1)
    clusters = split_gaussian(standard_normal(points.shape[1]), chunks, n_components, rng)
    nearest = nearest_centres(points, clusters.means)

    memberships = np.eye(n_components)[nearest] * data.weights[:, None]
    counts = _level_counts(data.codes, memberships, single.n_levels)
    residuals = completed - clusters.means[nearest, :p]
    covariances = shared_covariances(single.gaussians, residuals, data.weights, n_components)
    gaussians = Mixture(clusters.weights, clusters.means[:, :p].copy(), covariances)
    return MixedMixture(gaussians, tuple(map(smoothed_shares, counts, single.level_shares)))


def _indicators(single: MixedMixture, codes: Ints) -> list[Floats]:
    """Return a column for each of the commonest levels, in which a hole gets the level's share.

    The columns are doubled, which makes a category weigh about as much as a number.
    """
    levels = []
    for column, table in enumerate(single.level_shares):
        for level, share in enumerate(table[:, 0]):
            levels.append((share, column, level))
    commonest = sorted(levels)[-_MOST_INDICATORS:]
    return [
        2 * np.where(codes[:, column] < 0, share, codes[:, column] == level)
        for share, column, level in commonest
    ]


def _level_counts(codes: Ints, memberships: Floats, n_levels: Ints) -> list[Floats]:
    """Sum the rows' weights in each component, (n, K), into a table (levels, K) for each column."""
    n_components = memberships.shape[1]
    tables: list[Floats] = []
    for column, size in zip(codes.T, n_levels, strict=True):
        # The holes are counted in a first row of the table, which is then dropped.
        slots = (column[:, None] + 1) * n_components + np.arange(n_components)
        sums = np.bincount(slots.ravel(), memberships.ravel(), (size + 1) * n_components)
        table = np.asarray(sums[n_components:], dtype=np.float64)
        tables.append(table.reshape(size, n_components))
    return tables
