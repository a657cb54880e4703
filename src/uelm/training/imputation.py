"""Fit the imputer: a pool of mixtures, each on its own bootstrap weights."""

import warnings

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.categories import MixedMixture, MixedRows, grow, independent_categories
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.growth import pairwise_start
from uelm.encoding.domain import fit_domain
from uelm.encoding.fences import fences
from uelm.encoding.mixed import fit_mixed_encoder
from uelm.encoding.schema import Schema
from uelm.engine.threads import ordered_map
from uelm.training.pool import Member, Pool

_MOST_ROWS = 20_000  # for one member; each takes its own sample of a larger table
_FLOOR = 1e-6  # of a column's variance, added to every covariance's diagonal
_WARPS = (0.0, 0.7)  # members alternate: no warp keeps linear relations, and a warp suits skew
_MOST_GAIN = 5.0  # in log-likelihood for one held-out row, so that no outlier decides


def fit_pool(
    schema: Schema, cells: Floats, n_members: int, most_components: int, seed: int
) -> Pool:
    limits = _limits(schema, cells)
    wild = (cells < limits[0]) | (cells > limits[1])
    _warn(schema, np.argwhere(wild))
    cells = np.where(wild, np.nan, cells)
    domains = {
        j: fit_domain(column.kind, cells[~np.isnan(cells[:, j]), j])
        for j, column in enumerate(schema.columns)
        if column.is_used
    }
    n_levels = np.array([len(column.levels) for column in schema.columns])
    varying = [j for j, domain in domains.items() if domain.low < domain.high]
    numbers = np.array([j for j in varying if n_levels[j] <= 2], dtype=np.intp)
    categories = np.flatnonzero(n_levels > 2)
    encoders = [fit_mixed_encoder(cells, numbers, categories, strength) for strength in _WARPS]
    first, *streams = np.random.default_rng(seed).spawn(n_members + 1)
    trial = encoders[0](_sample(cells, first))
    size = _choose_size(trial, n_levels[categories], most_components, first)

    def fit_member(index: int) -> Member:
        rng, encoder = streams[index], encoders[index % len(encoders)]
        sample = _sample(cells, rng)
        weights = rng.exponential(size=len(sample))  # the Bayesian bootstrap
        data = encoder(sample, weights / weights.mean())
        return Member(encoder, _grow(_fit_single(data, n_levels[categories]), data, size, rng))

    return Pool(tuple(ordered_map(fit_member, range(n_members))), domains, limits)


def _limits(schema: Schema, cells: Floats) -> Floats:
    """Of shape (2, p): a cell outside is wild."""
    pairs = zip(schema.columns, cells.T, strict=True)
    return np.array([fences(v) if c.kind == "number" else (-np.inf, np.inf) for c, v in pairs]).T


def _warn(schema: Schema, wild: Ints) -> None:
    reasons = {
        "empty": "has no value in training, so its holes stay and its values have no effect",
        "text": "looks like an id or free text, so it passes through with its holes; "
        "declare it categorical to fill them",
    }
    for column in schema.columns:
        if not column.is_used:
            warnings.warn(f"Column {column.name!r} {reasons[column.kind]}.", stacklevel=4)
    if len(wild):
        places = ", ".join(f"row {i} in {schema.columns[j].name!r}" for i, j in wild[:5])
        warnings.warn(
            f"Values far from all others stay as they are, but no filling relies on them: {places}"
            f"{f' and {len(wild) - 5} more' if len(wild) > 5 else ''} (rows count from 0).",
            stacklevel=4,
        )


def _sample(cells: Floats, rng: np.random.Generator) -> Floats:
    """Rows in random order."""
    return cells[rng.choice(len(cells), min(len(cells), _MOST_ROWS), replace=False)]


def _choose_size(data: MixedRows, n_levels: Ints, most: int, rng: np.random.Generator) -> int:
    """Double the components for as long as held-out rows find that clearly likelier."""
    n_held = len(data.Z) // 4
    held, kept = data.where(slice(n_held)), data.where(slice(n_held, None))
    if n_held < 5:
        return 1
    single = _fit_single(kept, n_levels)
    best, best_scores, size = 1, single.log_likelihoods(held), 1
    while size < min(most, 4 * best, len(kept.Z) // 10):
        size = min(2 * size, most)
        scores = _grow(single, kept, size, rng).log_likelihoods(held)
        gains = np.clip(scores - best_scores, -_MOST_GAIN, _MOST_GAIN)
        if gains.mean() > gains.std() / np.sqrt(n_held):
            best, best_scores = size, scores
    # An average of mixtures overfits less than one does, so it can take another doubling.
    return 1 if best == 1 else min(most, 2 * best)


def _fit_single(data: MixedRows, n_levels: Ints) -> MixedMixture:
    n, p = data.Z.shape
    # The pull toward independence matters only when rows are few beside the columns.
    prior = Prior(_FLOOR, p * min(1, 50 * (p / n) ** 2), np.eye(p))
    chunks = split_rows(data.Z, data.weights, 1)
    # A looser tolerance would stop short of the difference that the bootstrap weights make.
    fit = run_em(pairwise_start(data.Z), chunks, prior, max_iter=50, tol=0.01 * p / n)
    return independent_categories(fit.mixture, data, n_levels)


def _grow(
    single: MixedMixture, data: MixedRows, size: int, rng: np.random.Generator
) -> MixedMixture:
    """Each component is shrunk toward a smaller copy of the single Gaussian."""
    if size == 1:
        return single
    prior = Prior(_FLOOR, data.Z.shape[1], 0.25 * single.gaussians.covariances[0])
    return grow(single, data, size, prior, rng)
