"""Fit the imputer: several mixtures, each on its own bootstrap weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema, infer_schema
from uelm.columns.table import Table
from uelm.density.categories import MixedMixture, MixedRows, grow, independent_categories
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.fitting import PRIOR_SCALE, independence_rows, pairwise_start
from uelm.encoding.copies import copies_warning, find_copies
from uelm.encoding.outliers import fit_fences, outlier_warnings, outside
from uelm.engine.threads import ordered_map
from uelm.imputation.completion import collect_specimens
from uelm.imputation.encoder import fit_domain, fit_mixed_encoder
from uelm.imputation.imputer import ImputationEnsemble, ImputationModel, Imputer
from uelm.messages import InputWarning

N_MODELS, MOST_COMPONENTS = 10, 32  # the estimator's defaults
_MOST_ROWS = 20_000  # for one member; each takes its own sample of a larger table
_FLOOR = 1e-6  # of a column's variance, added to every covariance's diagonal
_WARPS = (0.0, 0.7)  # members alternate: no warp keeps linear relations, and a warp suits skew
_MOST_GAIN = 5.0  # in log-likelihood for one held-out row, so that no outlier decides
_HELD_SHARE, _FEWEST_HELD = 0.25, 5
_ROWS_PER_COMPONENT = 10  # at least
_PATIENCE = 4  # times the best size so far: two doublings without a gain end the search
_SINGLE_STEPS = 50
_SINGLE_TOLERANCE = 0.01  # times columns / rows; looser, EM would stop short of the weights' effect


def fit_imputer(
    table: Table, arguments: Mapping[str, Any], seed: int
) -> tuple[Imputer, list[InputWarning]]:
    """``arguments`` are those of the estimator."""
    schema = infer_schema(table, arguments.get("categorical_features"))
    cells, rows = schema.read(table), np.arange(len(table))
    if copies := find_copies(schema, cells, rows):
        rows = rows[~copies.among(cells, rows)]
    cells = cells[rows]
    limits = fit_fences(cells, schema.numbers & (arguments.get("outliers") != "keep"))
    cells[bad := outside(cells, limits)] = np.nan
    sizes = arguments.get("n_estimators", N_MODELS), arguments.get("n_components", MOST_COMPONENTS)
    ensemble = _fit_ensemble(schema, cells, limits, *sizes, seed)
    findings = [
        *schema.unused_warnings(),
        *copies_warning(len(table) - len(rows), len(table)),
        *outlier_warnings(schema, [(rows[i], j) for i, j in np.argwhere(bad)]),
    ]
    return Imputer(schema, ensemble, collect_specimens(schema, table)), findings


def _fit_ensemble(
    schema: Schema, cells: Floats, limits: Floats, n_members: int, most_components: int, seed: int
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
    first, *streams = np.random.default_rng(seed).spawn(n_members + 1)
    trial = encoders[0](_sample(cells, first))
    size = _choose_size(trial, n_levels[categories], most_components, first)

    def fit_member(index: int) -> ImputationModel:
        rng, encoder = streams[index], encoders[index % len(encoders)]
        sample = _sample(cells, rng)
        weights = rng.exponential(size=len(sample))  # the Bayesian bootstrap
        data = encoder(sample, weights / weights.mean())
        single = _fit_single(data, n_levels[categories])
        return ImputationModel(encoder, _grow(single, data, size, rng))

    return ImputationEnsemble(tuple(ordered_map(fit_member, range(n_members))), domains, limits)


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
