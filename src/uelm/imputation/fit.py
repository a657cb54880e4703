"""Fit the imputer: several mixtures, each on its own bootstrap weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema, infer_schema
from uelm.columns.table import Table
from uelm.density.categories import MixedMixture, MixedRows, grow, independent_categories
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.fitting import PRIOR_SCALE, independence_rows, pairwise_start
from uelm.dynamics.clock import MANY_SERIES, Moments, find_clock, shared_time_warnings
from uelm.encoding.copies import copies_warning, find_copies
from uelm.encoding.outliers import fit_fences, outlier_warnings, outside
from uelm.engine.threads import ordered_map
from uelm.imputation.angles import find_angles
from uelm.imputation.completion import collect_specimens
from uelm.imputation.encoder import MixedEncoder, fit_domain, fit_mixed_encoder
from uelm.imputation.gap_fit import fit_gap_filler
from uelm.imputation.imputer import Imputer
from uelm.imputation.mixtures import ImputationEnsemble, ImputationModel
from uelm.messages import InputWarning

N_MODELS, MOST_COMPONENTS = 10, 32  # the estimator's defaults
_MOST_ROWS = 20_000  # for one member; each takes its own sample of a larger table
_FLOOR = 1e-6  # of a column's variance, added to every covariance's diagonal
_WARPS = (0.0, 0.7)  # members alternate: no warp keeps linear relations, and a warp suits skew
_MOST_GAIN = 5.0  # in log-likelihood for one held-out row, so that no outlier decides
_HELD_SHARE, _FEWEST_HELD = 0.25, 5
_ROWS_PER_COMPONENT = 10  # at least
_PATIENCE = 4  # times the best size so far: two doublings without a gain end the search
_MOST_COST_IN_LOG = 32 * 10**3  # components times the cube of a row's holes
_SINGLE_STEPS = 50
_SINGLE_TOLERANCE = 0.01  # times columns / rows; looser, EM would stop short of the weights' effect


def fit_imputer(
    table: Table, arguments: Mapping[str, Any], seed: int
) -> tuple[Imputer, list[InputWarning]]:
    """``arguments`` are those of the estimator."""
    schema = infer_schema(table, arguments)
    cells, rows = schema.read(table), np.arange(len(table))
    clock = find_clock(schema, table, arguments)
    # In a log, rows that are alike are a steady plant.
    if not clock and (copies := find_copies(schema, cells, rows)):
        rows = rows[~copies.among(cells, rows)]
        cells = cells[rows]
    angles = find_angles(schema, cells)
    wide, cells = angles.widen(schema), angles.unwrap(cells)
    if clock and clock.series is not None and len(wide.columns[clock.series].levels) >= MANY_SERIES:
        wide = wide.without(clock.series)  # the dynamics know each one's level, at far less cost
    judged = wide.numbers & (arguments.get("outliers") != "keep")
    judged[clock.columns if clock else []] = False
    cells[bad := outside(cells, limits := fit_fences(cells, judged))] = np.nan
    sizes = arguments.get("n_estimators", N_MODELS), arguments.get("n_components", MOST_COMPONENTS)
    first, *streams = np.random.default_rng(seed).spawn(sizes[0] + 1)
    most_components = min(sizes[1], _affordable_in_log(wide, cells)) if clock else sizes[1]
    ensemble, gaps = _fit_ensemble(wide, cells, limits, most_components, first, streams), None
    findings = [
        *schema.unused_warnings(),
        *copies_warning(len(table) - len(rows), len(table)),
        *outlier_warnings(wide, [(rows[i], j) for i, j in np.argwhere(bad)]),
    ]
    if clock:
        stamps = clock.stamps(schema, table)
        clock = clock.fitted(Moments.of(stamps))
        gaps = fit_gap_filler(wide, cells, stamps, clock, partial(_refit, wide, ensemble), first)
        findings += shared_time_warnings(stamps)
    specimens = collect_specimens(schema, table)
    return Imputer(schema, ensemble, specimens, angles, clock, gaps), findings


def _affordable_in_log(schema: Schema, cells: Floats) -> int:
    """Where rows are mostly holes, components cost dearly, and the past tells more than they do."""
    costs = (np.isnan(cells) & schema.numbers).sum(axis=1) ** 3.0
    return max(int(_MOST_COST_IN_LOG / (costs.mean() + 1)), 1)


def _fit_ensemble(
    schema: Schema,
    cells: Floats,
    limits: Floats,
    most_components: int,
    first: np.random.Generator,
    streams: Sequence[np.random.Generator],
) -> ImputationEnsemble:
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
    trial = encoders[0](_sample(cells, first))
    size = _choose_size(trial, n_levels[categories], most_components, first)

    def fit_member(index: int) -> ImputationModel:
        return _fit_member(schema, cells, encoders[index % len(encoders)], size, streams[index])

    return ImputationEnsemble(tuple(ordered_map(fit_member, range(len(streams)))), domains, limits)


def _fit_member(
    schema: Schema, cells: Floats, encoder: MixedEncoder, size: int, rng: np.random.Generator
) -> ImputationModel:
    sample = _sample(cells, rng)
    weights = rng.exponential(size=len(sample))  # the Bayesian bootstrap
    data = encoder(sample, weights / weights.mean())
    single = _fit_single(
        data, np.array([len(schema.columns[j].levels) for j in encoder.categories])
    )
    return ImputationModel(encoder, _grow(single, data, size, rng))


def _refit(
    schema: Schema, ensemble: ImputationEnsemble, cells: Floats, rng: np.random.Generator
) -> ImputationEnsemble:
    """A member of each kind, on other cells."""
    size, kinds = (
        len(ensemble.members[0].mixture.gaussians.weights),
        ensemble.members[: len(_WARPS)],
    )
    return replace(
        ensemble, members=tuple(_fit_member(schema, cells, own.encoder, size, rng) for own in kinds)
    )


def _sample(cells: Floats, rng: np.random.Generator) -> Floats:
    """Rows in random order."""
    return cells[rng.choice(len(cells), min(len(cells), _MOST_ROWS), replace=False)]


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
