"""Fit the imputer: read the table, set aside what would mislead, and learn the rest.

`fit_imputer` reads the columns, hides outliers, and finds copies, angles and subjects' traits.
`_fit_ensemble` then settles what all members share: the domains, the number of components, the
identities and the variables. Each member fits a mixture by EM, and its chained equations, under its
own weights from the Bayesian bootstrap (Rubin, 1981). Those stand in for a draw of the parameters
from their posterior. For a log, the gap filler is fitted last, and for a study's visits a second
ensemble, in wide format.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema, infer_schema, position
from uelm.columns.table import Table
from uelm.density.categories import choose_n_components, fit_mixed_mixture
from uelm.encoding.copies import find_copies, merge_copies
from uelm.encoding.outliers import fit_fences, open_bounds, outlier_warnings, outside
from uelm.engine.rows import rows_that_count
from uelm.engine.threads import ordered_map
from uelm.imputation.analysis import Analysis, read_analysis
from uelm.imputation.chain import Chain
from uelm.imputation.chain_fit import Weights, fit_chain
from uelm.imputation.compatible import CompatibleChain, fit_compatible_chain
from uelm.imputation.completion import collect_specimens
from uelm.imputation.domains import find_angles, fit_domain, given_bounds, refuse_excluded
from uelm.imputation.ensemble import ImputationEnsemble
from uelm.imputation.gap_fit import fit_gap_filler
from uelm.imputation.identities import Identities, find_identities
from uelm.imputation.imputer import Imputer
from uelm.imputation.mixtures import ImputationModel, fit_mixed_encoder
from uelm.imputation.schedule import find_schedule
from uelm.imputation.subjects import Subjects, Traits, find_traits
from uelm.imputation.variables import find_variables
from uelm.imputation.visits import (
    Visits,
    WideImputer,
    analyses_by_visit,
    most_wide_columns,
    wide_share,
)
from uelm.logs.clock import Clock, Stamps, Timeline, find_clock, series_of, shared_time_warnings
from uelm.logs.dynamics import measured_columns
from uelm.messages import InputError, InputWarning, naming
from uelm.options import Options

# The estimator's defaults.
N_MODELS = 10
MOST_COMPONENTS = 32

_MOST_ROWS = 20_000  # for one member; each takes its own sample of a larger table
_MANY_SERIES = 12  # with so many, their names are no column of the mixtures
_WARPS = (0.0, 0.7)  # members alternate: no warp keeps linear relations, and a warp suits skew
_MOST_COST_IN_LOG = 32 * 10**3  # components times the cube of a row's holes


class _TrainingRows(NamedTuple):
    """The rows that the members are fitted to."""

    cells: Cells
    weights: Floats
    subjects: Ints | None = None  # whose rows are sampled, weighted and held out together
    originals: Ints | None = None  # the row that each may be a copy of

    def distinct(self) -> "_TrainingRows":
        """One row for each original, with the weight of all its copies."""
        if self.originals is None:
            return self
        firsts, weights = merge_copies(self.originals, self.weights)
        return _TrainingRows(self.cells[firsts], weights)

    def shuffled(self, rng: np.random.Generator) -> "_TrainingRows":
        """No more rows than a member takes, in random order, with weights whose mean is 1.

        With subjects, it is they that are shuffled, and each one's rows stay together.
        """
        n_rows = len(self.cells)
        # With subjects this choice is unused, but skipping it would change what a seed gives.
        rows = rng.choice(n_rows, min(n_rows, _MOST_ROWS), replace=False)
        subjects = None
        if self.subjects is not None:
            positions = rng.permutation(self.subjects.max() + 1)
            rows = np.argsort(positions[self.subjects], kind="stable")[:_MOST_ROWS]
            subjects = self.subjects[rows]
        weights = self.weights[rows] / self.weights[rows].mean()
        return _TrainingRows(self.cells[rows], weights, subjects)


def fit_imputer(
    table: Table, options: Options, weights: Floats | None = None
) -> tuple[Imputer, list[InputWarning]]:
    """The imputer, and the warnings about the table. A row of no weight is not learnt from."""
    weights = np.ones(len(table)) if weights is None else weights
    rows = rows_that_count(weights)

    def row_in_table(row: int) -> int:
        return int(rows[row])

    with naming("", row_in_table):
        counted = table if len(rows) == len(table) else table[rows]
        imputer, findings = _fit(counted, options, weights[rows] / weights.max())
    return imputer, [finding.within("", row_in_table) for finding in findings]


def _fit(table: Table, options: Options, weights: Floats) -> tuple[Imputer, list[InputWarning]]:
    """Fit the imputer to a table whose rows all have some weight."""
    schema = infer_schema(table, options)
    bounds = given_bounds(schema, table, options.bounds)
    cells = schema.read(table)
    refuse_excluded(schema, cells, bounds)
    censored_columns = np.flatnonzero(cells.censored.any(axis=0))
    clock = find_clock(schema, table, options)
    series = None if options.series is None else position(table, options.series, "series")
    subjects = None if series is None else series_of(schema, table, series)[1]
    # Among a log's or a subject's rows, those that are alike are a steady state.
    originals = _originals(schema, cells.values) if not clock and series is None else None
    analysis = None
    if options.analysis is not None:
        if (series is None) != (clock is None):
            remedy = "for repeated visits give both {series} and {time}, and otherwise neither"
            raise InputError("is for independent subjects", remedy, option="analysis")
        analysis = read_analysis(options.analysis, schema, cells.values)

    # From here on the cells are the wide table's, with a sine and a cosine for each angle.
    angles = find_angles(schema, cells)
    wide = angles.widen(schema)
    wide_bounds = np.hstack([bounds, open_bounds(len(angles.columns))])
    cells = angles.unwrap(cells)

    may_have_outliers = wide.numbers & (not options.keeps_outliers)
    if clock:
        may_have_outliers[clock.columns] = False
    fences = fit_fences(cells.values, may_have_outliers)
    outliers = outside(cells.values, fences)
    cells = cells.hiding(outliers)

    order = np.argsort(cells.values[:, clock.time], kind="stable") if clock else slice(None)
    traits = None if series is None else find_traits(wide, cells.values[order], series)
    if traits and subjects is not None:
        cells = traits.copy_known(cells, subjects)
        if len(wide.columns[traits.series].levels) >= _MANY_SERIES:
            wide = wide.without(traits.series)  # each one's level is known at far less cost

    n_members = options.n_estimators or N_MODELS
    most_components = options.n_components or MOST_COMPONENTS
    if clock:
        most_components = min(most_components, _most_components_in_log(wide, cells.values))
    fit_ensemble = partial(
        _fit_ensemble,
        wide,
        _TrainingRows(cells, weights, None if clock else subjects, originals),
        bounds=wide_bounds,
        fences=fences,
        most_components=most_components,
        analyses=[analysis] if analysis and not clock else [],
        rngs=np.random.default_rng(options.seed).spawn(n_members + 1),
    )
    findings = [
        *schema.unused_warnings(),
        *outlier_warnings(wide, np.argwhere(outliers).tolist()),
    ]

    gaps = None
    visits = None
    if clock:
        stamps = clock.stamps(schema, table)
        clock = clock.fitted(Timeline.of(stamps))
        findings += shared_time_warnings(stamps)
        without_traits = reduce(Schema.without, traits.columns.tolist() if traits else [], wide)
        channels = measured_columns(without_traits, cells.values, clock)
        ensemble, identities = fit_ensemble({*clock.columns, *channels} - {*censored_columns})
        gaps = fit_gap_filler(
            without_traits,
            ensemble.within_limits(cells),
            stamps,
            clock,
            domains=ensemble.domains,
            fit_mixtures=partial(_refit_mixtures, ensemble),
            rng=np.random.default_rng(options.seed),
        )
        if traits:
            visits = _fit_visits(
                wide,
                _TrainingRows(cells, weights),
                stamps,
                clock=clock,
                traits=traits,
                bounds=wide_bounds,
                analysis=analysis,
                options=options,
            )
    if not gaps:
        ensemble, identities = fit_ensemble(())
    imputer = Imputer(
        schema=schema,
        n_rows=len(table),
        bounds=bounds,
        limited=censored_columns,
        specimens=collect_specimens(schema, table),
        angles=angles,
        ensemble=ensemble,
        identities=identities,
        traits=traits,
        clock=clock,
        gaps=gaps,
        visits=visits,
    )
    return imputer, findings


def _fit_visits(
    schema: Schema,
    training: _TrainingRows,
    stamps: Stamps,
    *,
    clock: Clock,
    traits: Traits,
    bounds: Floats,
    analysis: Analysis | None,
    options: Options,
) -> Visits | None:
    """Fit an ensemble to the table in wide format, if the subjects share few enough visits.

    A subject has the mean of its rows' weights.
    """
    used = [j for j, column in enumerate(schema.columns) if column.is_used]
    trait_columns = np.setdiff1d(traits.columns, clock.columns)
    measures = np.setdiff1d(used, [*clock.columns, *traits.columns]).astype(np.intp)
    n_subjects = len(np.unique(stamps.series))
    most_visits = (most_wide_columns(n_subjects) - len(trait_columns) - 1) // max(len(measures), 1)
    schedule = find_schedule(stamps, trait_columns, measures, most_visits)
    if analysis and not (schedule and len(measures)):
        problem = "needs visits that the subjects share, and more subjects for so many measures"
        raise InputError(problem, "keep fewer columns or visits", option="analysis")
    if not (schedule and len(measures)):
        return None
    share = 1.0 if analysis else wide_share(schedule, stamps)
    if not share:
        return None

    grid = schedule.grid(stamps)
    cells = schedule.widen_cells(training.cells, grid)
    weights = np.mean(training.weights[grid], axis=1, where=grid >= 0)
    wide_schema = schedule.schema(schema, cells)
    analyses = []
    if analysis:
        analyses = analyses_by_visit(analysis, schedule, training.cells.values, grid, clock.time)
    ensemble, identities = _fit_ensemble(
        wide_schema,
        _TrainingRows(cells, weights),
        (),
        bounds=bounds[:, schedule.sources],
        fences=open_bounds(cells.shape[1]),
        most_components=options.n_components or MOST_COMPONENTS,
        analyses=analyses,
        rngs=np.random.default_rng(options.seed).spawn((options.n_estimators or N_MODELS) + 1),
    )
    return Visits(schedule, WideImputer(wide_schema, ensemble, identities), share)


def _originals(schema: Schema, cells: Floats) -> Ints | None:
    """For each row, the one that it may be a copy of. None if the table has no copies."""
    rows = np.arange(len(cells))
    copies = find_copies(schema, cells, rows)
    return copies.originals(cells, rows) if copies else None


def _most_components_in_log(schema: Schema, cells: Floats) -> int:
    """The most components that are worth their time in a log.

    Where rows are mostly holes, components cost dearly, and the past tells more than they do.
    """
    costs = (np.isnan(cells) & schema.numbers).sum(axis=1) ** 3.0
    return max(int(_MOST_COST_IN_LOG / (costs.mean() + 1)), 1)


def _fit_ensemble(
    schema: Schema,
    training: _TrainingRows,
    filled_otherwise: Collection[int],
    *,
    bounds: Floats,
    fences: Floats,
    most_components: int,
    analyses: Sequence[Analysis],
    rngs: Sequence[np.random.Generator],
) -> tuple[ImputationEnsemble, tuple[Identities, ...]]:
    """Settle what the members share, with the first of ``rngs``, and fit a member with each other.

    The columns that are ``filled_otherwise`` get no equations.
    """
    rng, *member_rngs = rngs
    cells = training.cells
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
    unwarped = encoders[0]

    distinct = training.distinct()
    trial_rows = distinct.shuffled(rng)
    trial = unwarped(trial_rows.cells, trial_rows.weights)
    n_components = choose_n_components(trial, n_levels[categories], most_components, rng)

    has_values = ~np.isnan(cells.values[:, numbers]).all(axis=0)
    measured = np.flatnonzero(schema.numbers[numbers] & has_values)
    gaussian = fit_mixed_mixture(trial, n_levels[categories], 1, rng).gaussians.only(measured)
    identities = find_identities(distinct.cells.values, numbers[measured], gaussian.precisions[0])
    # A total would pin each of its parts down, so the equations leave it out.
    totals = [j for group in identities for j in group.totals.tolist()]
    variables = find_variables(
        schema, cells, unwarped, domains=domains, bounds=bounds, left_out=totals
    )

    if filled_otherwise and all(variable.column in filled_otherwise for variable in variables):
        member_rngs = member_rngs[: len(_WARPS)]  # which only guess, and never draw

    def fit_member(index: int) -> tuple[Chain, CompatibleChain | None]:
        rng = member_rngs[index]
        rows = training.shuffled(rng)
        subjects = None if rows.subjects is None else Subjects.of(rows.subjects)
        weights = _bootstrap(rows.weights, subjects, rng)
        encoder = encoders[index % len(encoders)]
        data = encoder(rows.cells, weights.mixture)
        mixture = fit_mixed_mixture(data, n_levels[categories], n_components, rng)
        chain = fit_chain(
            ImputationModel(encoder, mixture),
            variables,
            rows.cells,
            filled_otherwise=filled_otherwise,
            with_tilts=not analyses,  # whose models give the draws their interactions
            domains=domains,
            subjects=subjects,
            weights=weights,
            rng=rng,
        )
        if not analyses:
            return chain, None
        return chain, fit_compatible_chain(
            analyses,
            chain,
            rows.cells,
            domains=domains,
            weights=weights,
            rng=rng,
        )

    chains, compatible = zip(*ordered_map(fit_member, range(len(member_rngs))), strict=True)
    return ImputationEnsemble(chains, domains, fences, tuple(filter(None, compatible))), identities


def _refit_mixtures(
    ensemble: ImputationEnsemble, cells: Floats, rng: np.random.Generator
) -> ImputationEnsemble:
    """A small ensemble on other cells: a mixture for each warp, with no equations.

    The gap filler hides some cells, and needs mixtures that have not seen them.
    """

    def refit(model: ImputationModel) -> Chain:
        rows = _TrainingRows(Cells(cells), np.ones(len(cells))).shuffled(rng)
        weights = _bootstrap(rows.weights, None, rng)
        data = model.encoder(rows.cells, weights.mixture)
        n_components = len(model.mixture.gaussians.weights)
        mixture = fit_mixed_mixture(data, model.mixture.n_levels, n_components, rng)
        return Chain(replace(model, mixture=mixture), steps=())

    return replace(ensemble, chains=tuple(map(refit, ensemble.members[: len(_WARPS)])))


def _bootstrap(weights: Floats, subjects: Subjects | None, rng: np.random.Generator) -> Weights:
    """Two antithetic Bayesian bootstraps, of the rows or else of whole subjects.

    The mixture's weights are exponential draws, -log(u), and the equations' are -log(1 - u). So the
    equations weigh most the rows that their mixture hardly saw, and meet its errors much as new
    rows will.
    """
    draws = rng.exponential(size=len(weights))
    if subjects:
        draws = draws[subjects.of_row]
    mixture = weights * draws
    equations = weights * -np.log(-np.expm1(-draws))
    return Weights(
        given=weights, mixture=mixture / mixture.mean(), equations=equations / equations.mean()
    )
