"""Fit the imputer: read the table, set aside what would mislead, and learn the rest.

Fit several mixtures and their equations, each on its own bootstrap weights.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored
from uelm.columns.schema import Schema, infer_schema, position
from uelm.columns.table import Table
from uelm.density.categories import MixedMixture, MixedRows, grow, independent_categories
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.fitting import PRIOR_SCALE, independence_rows, pairwise_start
from uelm.dynamics.clock import MANY_SERIES, Moments, find_clock, series_of, shared_time_warnings
from uelm.encoding.copies import find_copies, merge_copies
from uelm.encoding.outliers import fit_fences, outlier_warnings, outside
from uelm.engine.rows import rows_that_count
from uelm.engine.threads import ordered_map
from uelm.imputation.chain import Chain
from uelm.imputation.chain_fit import Weights, fit_chain
from uelm.imputation.completion import collect_specimens
from uelm.imputation.domains import OPEN, find_angles, fit_domain, given_bounds, refuse_excluded
from uelm.imputation.ensemble import ImputationEnsemble
from uelm.imputation.equations import find_variables
from uelm.imputation.gap_fit import fit_gap_filler
from uelm.imputation.identities import Identities, find_identities
from uelm.imputation.imputer import Imputer
from uelm.imputation.mixtures import ImputationModel, MixedEncoder, fit_mixed_encoder
from uelm.imputation.subjects import Subjects, find_traits
from uelm.messages import InputWarning, naming
from uelm.options import Options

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


N_MODELS, MOST_COMPONENTS = 10, 32  # the estimator's defaults
_MOST_COST_IN_LOG = 32 * 10**3  # components times the cube of a row's holes


def fit_imputer(
    table: Table, options: Options, weights: Floats | None = None
) -> tuple[Imputer, list[InputWarning]]:
    """The imputer, and the warnings about the table. A row of no weight is not learnt from."""
    weights = np.ones(len(table)) if weights is None else weights
    rows = rows_that_count(weights)
    with naming("", lambda row: int(rows[row])):
        counted = table if len(rows) == len(table) else table[rows]
        imputer, findings = _fit(counted, options, weights[rows] / weights.max())
    return imputer, [own.within("", lambda row: int(rows[row])) for own in findings]


def _fit(table: Table, options: Options, weights: Floats) -> tuple[Imputer, list[InputWarning]]:
    schema = infer_schema(table, options)
    bounds = given_bounds(schema, table, options.bounds)
    cells = schema.read(table)
    refuse_excluded(schema, cells, bounds)
    clock = find_clock(schema, table, options)
    series = None if options.series is None else position(table, options.series, "series")
    subjects = None if series is None else series_of(schema, table, series)[1]
    # Among a log's or a subject's rows, those that are alike are a steady state.
    originals = _originals(schema, cells) if not clock and series is None else None
    limited = np.flatnonzero(is_censored(cells).any(axis=0))
    angles = find_angles(schema, cells)
    wide, cells = angles.widen(schema), angles.unwrap(cells)
    judged = wide.numbers & (not options.keeps_outliers)
    judged[clock.columns if clock else []] = False
    cells[bad := outside(cells, fences := fit_fences(cells, judged))] = np.nan
    traits = None if series is None else find_traits(wide, cells, series)
    if traits and subjects is not None:
        cells = traits.known(cells, subjects)
        if len(wide.columns[traits.series].levels) >= MANY_SERIES:
            wide = wide.without(traits.series)  # each one's level is known at far less cost
    n_members = options.n_estimators or N_MODELS
    first, *streams = np.random.default_rng(options.seed).spawn(n_members + 1)
    most_components = options.n_components or MOST_COMPONENTS
    if clock:
        most_components = min(most_components, _affordable_in_log(wide, cells))
    sample = TrainingRows(cells, weights, None if clock else subjects, originals)
    wide_bounds = np.hstack([bounds, np.outer(OPEN, np.ones(len(angles.columns)))])
    ensemble, identities = fit_ensemble(
        wide, sample, wide_bounds, fences, most_components, first, streams
    )
    gaps = None
    findings = [
        *schema.unused_warnings(),
        *outlier_warnings(wide, np.argwhere(bad).tolist()),
    ]
    if clock:
        clock = clock.fitted(Moments.of(stamps := clock.stamps(schema, table)))
        refit = partial(refit_mixtures, wide, ensemble)
        moving = reduce(Schema.without, traits.columns.tolist() if traits else [], wide)
        gaps = fit_gap_filler(moving, ensemble.within_limits(cells), stamps, clock, refit, first)
        findings += shared_time_warnings(stamps)
    imputer = Imputer(
        schema=schema,
        n_rows=len(table),
        bounds=bounds,
        limited=limited,
        specimens=collect_specimens(schema, table),
        angles=angles,
        ensemble=ensemble,
        identities=identities,
        traits=traits,
        clock=clock,
        gaps=gaps,
    )
    return imputer, findings


def _originals(schema: Schema, cells: Floats) -> Ints | None:
    """For each row, the one that it may be a copy of. None if the table has no copies."""
    rows = np.arange(len(cells))
    copies = find_copies(schema, cells, rows)
    return copies.originals(cells, rows) if copies else None


def _affordable_in_log(schema: Schema, cells: Floats) -> int:
    """Where rows are mostly holes, components cost dearly, and the past tells more than they do."""
    costs = (np.isnan(cells) & schema.numbers).sum(axis=1) ** 3.0
    return max(int(_MOST_COST_IN_LOG / (costs.mean() + 1)), 1)
