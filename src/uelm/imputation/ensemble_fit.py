"""Fit several mixtures and their equations, each on its own bootstrap weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema
from uelm.density.categories import MixedMixture, MixedRows, grow, independent_categories
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.fitting import PRIOR_SCALE, independence_rows, pairwise_start
from uelm.encoding.copies import merge_copies
from uelm.engine.threads import ordered_map
from uelm.imputation.chain import Chain
from uelm.imputation.chain_fit import Weights, fit_chain
from uelm.imputation.domains import fit_domain
from uelm.imputation.encoder import MixedEncoder, fit_mixed_encoder
from uelm.imputation.ensemble import ImputationEnsemble
from uelm.imputation.identities import Identities, find_identities
from uelm.imputation.mixtures import ImputationModel
from uelm.imputation.subjects import Subjects
from uelm.imputation.variables import find_variables

_MOST_ROWS = 20_000  # for one member; each takes its own sample of a larger table
_FLOOR = 1e-6  # of a column's variance, added to every covariance's diagonal
_WARPS = (0.0, 0.7)  # members alternate: no warp keeps linear relations, and a warp suits skew
_MOST_GAIN = 5.0  # in log-likelihood for one held-out row, so that no outlier decides
_HELD_SHARE, _FEWEST_HELD = 0.25, 5
_ROWS_PER_COMPONENT = 10  # at least
_PATIENCE = 4  # times the best size so far: two doublings without a gain end the search
_SINGLE_STEPS = 50
_SINGLE_TOLERANCE = 0.01  # times columns / rows; looser, EM would stop short of the weights' effect


class TrainingRows(NamedTuple):
    cells: Floats
    weights: Floats
    subjects: Ints | None = None  # whose rows are sampled, weighted and held out together
    originals: Ints | None = None  # the row that each may be a copy of

    def distinct(self) -> "TrainingRows":
        """One row for each original, with the weight of all its copies."""
        if self.originals is None:
            return self
        firsts, weights = merge_copies(self.originals, self.weights)
        return TrainingRows(self.cells[firsts], weights)

    def shuffled(self, rng: np.random.Generator) -> "TrainingRows":
        """No more rows than a member takes, in random order."""
        n, codes = len(self.cells), self.subjects
        rows = rng.choice(n, min(n, _MOST_ROWS), replace=False)
        if codes is not None:
            rows = np.argsort(rng.permutation(codes.max() + 1)[codes], kind="stable")[:_MOST_ROWS]
        weights = self.weights[rows] / self.weights[rows].mean()
        return TrainingRows(self.cells[rows], weights, None if codes is None else codes[rows])


def fit_ensemble(
    schema: Schema,
    sample: TrainingRows,
    bounds: Floats,
    fences: Floats,
    most_components: int,
    first: np.random.Generator,
    streams: Sequence[np.random.Generator],
) -> tuple[ImputationEnsemble, tuple[Identities, ...]]:
    cells, distinct = sample.cells, sample.distinct()
    domains = {
        j: fit_domain(column.kind, cells[:, j], bounds[:, j])
        for j, column in enumerate(schema.columns)
        if column.is_used
    }
    n_levels = np.array([len(column.levels) for column in schema.columns])
    varying = [j for j, domain in domains.items() if domain.low < domain.high]
    numbers = np.array([j for j in varying if n_levels[j] <= 2], dtype=np.intp)
    categories = np.flatnonzero(n_levels > 2)
    encoders = [fit_mixed_encoder(cells, numbers, categories, strength) for strength in _WARPS]
    trial = encoders[0](*distinct.shuffled(first)[:2])
    size = _choose_size(trial, n_levels[categories], most_components, first)
    measured = np.flatnonzero(schema.numbers[numbers] & ~np.isnan(cells[:, numbers]).all(axis=0))
    precision = _fit_single(trial, n_levels[categories]).gaussians.only(measured).precisions[0]
    identities = find_identities(distinct.cells, numbers[measured], precision)
    # A total would pin each of its parts down, so the equations leave it out.
    totals = [j for own in identities for j in own.totals.tolist()]
    variables = find_variables(schema, cells, encoders[0], domains, bounds, totals)

    def fit_member(index: int) -> Chain:
        own = sample.shuffled(rng := streams[index])
        subjects = None if own.subjects is None else Subjects.of(own.subjects)
        weights = _bootstrap(own.weights, subjects, rng)
        model = _fit_model(
            schema, encoders[index % len(encoders)], own.cells, weights.mixture, size, rng
        )
        return fit_chain(model, variables, own.cells, domains, subjects, weights, rng)

    chains = tuple(ordered_map(fit_member, range(len(streams))))
    return ImputationEnsemble(chains, domains, fences), identities


def refit_mixtures(
    schema: Schema, ensemble: ImputationEnsemble, cells: Floats, rng: np.random.Generator
) -> ImputationEnsemble:
    """A mixture of each kind, on other cells and with no equations."""

    def refit(model: ImputationModel) -> Chain:
        own = TrainingRows(cells, np.ones(len(cells))).shuffled(rng)
        size = len(model.mixture.gaussians.weights)
        weights = _bootstrap(own.weights, None, rng).mixture
        return Chain(_fit_model(schema, model.encoder, own.cells, weights, size, rng), ())

    return replace(ensemble, chains=tuple(map(refit, ensemble.members[: len(_WARPS)])))


def _bootstrap(weights: Floats, subjects: Subjects | None, rng: np.random.Generator) -> Weights:
    """The equations weigh most the rows that their mixture hardly saw.

    So they meet its errors much as new rows will.
    """
    draws = rng.exponential(size=len(weights))[subjects.of_row if subjects else slice(None)]
    first, second = weights * draws, weights * -np.log(-np.expm1(-draws))
    return Weights(given=weights, mixture=first / first.mean(), equations=second / second.mean())


def _fit_model(
    schema: Schema,
    encoder: MixedEncoder,
    cells: Floats,
    weights: Floats,
    size: int,
    rng: np.random.Generator,
) -> ImputationModel:
    data = encoder(cells, weights)
    n_levels = [len(schema.columns[j].levels) for j in encoder.categories]
    return ImputationModel(encoder, _grow(_fit_single(data, np.array(n_levels)), data, size, rng))


def _choose_size(data: MixedRows, n_levels: Ints, most: int, rng: np.random.Generator) -> int:
    """Double the components for as long as held-out rows find that clearly likelier."""
    n_held = int(_HELD_SHARE * len(data.Z))
    held, kept = data.where(slice(n_held)), data.where(slice(n_held, None))
    if n_held < _FEWEST_HELD:
        return 1
    single = _fit_single(kept, n_levels)
    best, best_scores, size = 1, single.log_likelihoods(held), 1
    while size < min(most, _PATIENCE * best, len(kept.Z) // _ROWS_PER_COMPONENT):
        size = min(2 * size, most)
        scores = _grow(single, kept, size, rng).log_likelihoods(held)
        gains = np.clip(scores - best_scores, -_MOST_GAIN, _MOST_GAIN)
        if gains.mean() > gains.std() / np.sqrt(n_held):
            best, best_scores = size, scores
    # An average of mixtures overfits less than one does, so it can take another doubling.
    return 1 if best == 1 else min(most, 2 * best)


def _fit_single(data: MixedRows, n_levels: Ints) -> MixedMixture:
    n, p = data.Z.shape
    prior = Prior(_FLOOR, independence_rows(n, p), np.eye(p))
    chunks = split_rows(data.Z, data.weights, 1)
    fit = run_em(pairwise_start(data.Z), chunks, prior, _SINGLE_STEPS, _SINGLE_TOLERANCE * p / n)
    return independent_categories(fit.mixture, data, n_levels)


def _grow(
    single: MixedMixture, data: MixedRows, size: int, rng: np.random.Generator
) -> MixedMixture:
    """Each component is shrunk toward a smaller copy of the single Gaussian."""
    if size == 1:
        return single
    prior = Prior(_FLOOR, data.Z.shape[1], PRIOR_SCALE * single.gaussians.covariances[0])
    return grow(single, data, size, prior, rng)
