"""Fit the imputer: read the table, set aside what would mislead, and learn the rest."""

from functools import partial, reduce

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_censored
from uelm.columns.schema import Schema, infer_schema, position
from uelm.columns.table import Table
from uelm.dynamics.clock import MANY_SERIES, Moments, find_clock, series_of, shared_time_warnings
from uelm.encoding.copies import find_copies
from uelm.encoding.outliers import fit_fences, outlier_warnings, outside
from uelm.engine.rows import rows_that_count
from uelm.imputation.angles import find_angles
from uelm.imputation.completion import collect_specimens
from uelm.imputation.domains import OPEN, given_bounds, refuse_excluded
from uelm.imputation.ensemble_fit import TrainingRows, fit_ensemble, refit_mixtures
from uelm.imputation.gap_fit import fit_gap_filler
from uelm.imputation.imputer import Imputer
from uelm.imputation.subjects import find_traits
from uelm.messages import InputWarning, naming
from uelm.options import Options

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
