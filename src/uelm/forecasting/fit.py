"""The fit of a forecaster, which is also its backtest.

Pairs are drawn from the log, and cut by their wanted time into four stretches. Each part of the
forecaster answers each stretch from the other three. Those answers weigh the parts against each
other, calibrate the intervals, and are the backtest.
"""

from dataclasses import replace

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.table import Table
from uelm.engine.rows import Batch, MemoryRows
from uelm.forecasting.inputs import Inputs, pair_inputs
from uelm.forecasting.log import Log, LogReader, Pairs, fit_log_reader
from uelm.forecasting.model import (
    Backtest,
    ErrorSizes,
    Forecaster,
    InputScales,
    as_input_table,
    candidates,
    widths,
)
from uelm.forecasting.smoothers import Smoothed, smooth
from uelm.forecasting.weights import DistanceWeights, fit_mean, fit_ridge, knots_up_to
from uelm.logs.blending import nearness
from uelm.messages import InputError, InputWarning, counted
from uelm.model.model import Model
from uelm.options import ForecastOptions, Options
from uelm.targets import target_for
from uelm.training.examples import fit_reader, survey
from uelm.training.members import Sample
from uelm.training.tables import Progress, fit_sample
from uelm.uncertainty.spread import Skew, VarianceParts

_MOST_PAIRS = 12_000  # of which a network can hold out a quarter
_FEWEST_READINGS = 8  # that can be forecast, two for each stretch
_N_STRETCHES = 4
_SHRINKAGE = 0.1  # of the simple forecasts' weights toward equal ones, in readings
_PRIOR_ERRORS = 20  # that speak for the plain forecast alone
_TABLE_MODEL = Options(
    n_estimators=_N_STRETCHES,
    n_neurons=400,
    n_components=1,
    loss="squared_error",
    outliers="keep",
    informative_holes=False,
    boosts=False,
)


def fit_forecaster(
    table: Table, options: ForecastOptions, progress: Progress = lambda step: None
) -> tuple[Forecaster, list[InputWarning]]:
    """Fit a forecaster, and return it with the warnings about its log."""
    rng = np.random.default_rng(options.seed)
    progress("Finding the step and the cycles")
    reader, log = fit_log_reader(table, options)
    pairs, truths, folds = _draw_pairs(reader, log, rng)
    n_ahead = pairs.steps - pairs.origins
    knots = knots_up_to(n_ahead.max(), 3)
    fine_knots = knots_up_to(n_ahead.max(), 6)  # sizes take fewer pairs to tell than weights do
    n_tried = np.unique([pairs.series, pairs.steps], axis=1).shape[1]

    progress("Weighing simple forecasts")
    smoothed = smooth(reader, log, log.target, pairs)
    distances = smoothed.distances
    changes = truths - smoothed.last_values
    plain, held_plain = _fit_plain(smoothed, changes, folds, knots, _SHRINKAGE / n_tried)
    error_sizes = _fit_error_sizes(changes - held_plain, distances, fine_knots)
    sizes = error_sizes(distances)
    errors = (changes - held_plain) / sizes

    inputs = pair_inputs(reader, log, pairs, smoothed, plain)
    input_scales = _fit_input_scales(inputs.numbers)
    inputs = inputs._replace(numbers=input_scales(inputs.numbers))
    ridge, by_ridge = fit_ridge(np.nan_to_num(inputs.numbers), errors, distances, knots, folds)
    model, parts = _fit_table_model(inputs, errors, folds, rng, progress)
    by_table_model = model.target.decode(parts.outputs)[:, 0]

    season_errors = ((smoothed.last_seasons - changes[:, None]) ** 2).sum(axis=0)
    cycle = int(season_errors.argmin()) if reader.cycles else None
    answers = candidates(smoothed, cycle, held_plain, sizes * (by_ridge + by_table_model) / 2)
    misses = changes[:, None] - answers
    final = _fit_final(misses / sizes[:, None], distances, knots, n_tried)
    final_misses = final(misses, distances)
    scaled_misses = final_misses / widths(model, parts, smoothed)
    final_sizes = _fit_error_sizes(scaled_misses, distances, fine_knots)
    forecaster = Forecaster(
        reader=reader,
        plain=plain,
        error_sizes=error_sizes,
        input_scales=input_scales,
        ridge=ridge,
        table_model=model,
        cycle=cycle,
        final=final,
        final_sizes=final_sizes,
        skew=_fit_skew(scaled_misses / final_sizes(distances), n_ahead, fine_knots),
        n_tried=float(n_tried),
        was_signed=bool((log.rows.cells[:, reader.target] < 0).any()),
        backtest=_backtest(log, pairs, [final_misses, misses[:, 0], misses[:, 1]]),
    )
    warnings = [*reader.schema.unused_warnings(), *log.rows.warnings]
    if n_ahead.max() < reader.horizon:
        problem = f"The series is too short to try forecasts over {counted(n_ahead.max(), 'step')}"
        warnings.append(InputWarning(problem, "later steps' intervals are extrapolated"))
    return forecaster, warnings


def _draw_pairs(
    reader: LogReader, log: Log, rng: np.random.Generator
) -> tuple[Pairs, Floats, Ints]:
    """Draw pairs in the order of their wanted times. Also returns their truths and their stretches.

    No pair reaches further than half of the longest series.
    """
    readings = log.target
    counts = np.bincount(readings.groups)
    n_choices = reader.reaches(log).clip(max=max(counts.max() // 2, 1))
    if np.count_nonzero(n_choices) < _FEWEST_READINGS:
        n_values = counted(counts.sum(), "value")
        raise InputError(f"The series is too short to learn from: the target has {n_values}")

    ends = n_choices.cumsum()
    chosen = np.sort(rng.choice(ends[-1], min(ends[-1], _MOST_PAIRS), replace=False))
    wanted = np.searchsorted(ends, chosen, "right")
    n_ahead = ends[wanted] - chosen
    order = np.argsort(log.rows.instants[readings.rows[wanted]], kind="stable")
    wanted = wanted[order]
    pairs = reader.trials(log, wanted, n_ahead[order])
    # All the pairs that want one reading share a stretch.
    is_first = np.diff(wanted, prepend=-1) != 0
    places = np.flatnonzero(is_first)[is_first.cumsum() - 1]
    return pairs, readings.values[wanted], places * _N_STRETCHES // len(places)


def _fit_plain(
    smoothed: Smoothed, changes: Floats, folds: Ints, knots: Floats, shrinkage: float
) -> tuple[DistanceWeights, Floats]:
    """Weigh the simple forecasts. Also returns each pair's answer from the other stretches."""
    forecasts = smoothed.forecasts
    distances = smoothed.distances
    errors = forecasts - changes[:, None]
    answers = np.empty(len(changes))
    for fold in range(_N_STRETCHES):
        held = folds == fold
        mean = fit_mean(errors[~held], distances[~held], knots, shrinkage)
        answers[held] = mean(forecasts[held], distances[held])
    return fit_mean(errors, distances, knots, shrinkage), answers


def _fit_error_sizes(errors: Floats, distances: Ints, knots: Floats) -> ErrorSizes:
    shares = nearness(distances, knots) + 1e-12
    squares = errors**2 / np.maximum(distances / knots[-1], 1)
    return ErrorSizes(knots, np.sqrt(squares @ shares / shares.sum(axis=0)) + 1e-12)


def _fit_input_scales(numbers: Floats) -> InputScales:
    seen = np.ma.masked_invalid(numbers)
    ranges = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    spreads = seen.std(axis=0).filled(0)
    return InputScales(ranges, seen.mean(axis=0).filled(0), np.where(spreads > 0, spreads, 1))


def _fit_table_model(
    inputs: Inputs, y: Floats, folds: Ints, rng: np.random.Generator, progress: Progress
) -> tuple[Model, VarianceParts]:
    """Fit a network for each stretch. Also returns their held-out answers."""
    batch = Batch(as_input_table(inputs), y, groups=folds)
    rows = MemoryRows(batch)
    indices = np.arange(len(y))
    options = replace(_TABLE_MODEL, categorical_features=sorted(batch.X.categorical) or None)
    reader = fit_reader(batch, indices, survey(rows, target_for(options)), options)
    sample = Sample(len(y), batch, reader.read(batch, indices)[0])
    model, held, _ = fit_sample(rows, sample, reader, options, rng=rng, progress=progress)
    return model, held.in_order().parts


def _fit_final(errors: Floats, distances: Ints, knots: Floats, n_tried: int) -> DistanceWeights:
    """Weigh the `candidates`, given their errors.

    The correction gets a share that grows with the number of errors that do not overlap. On a short
    series, even held-out stretches would reward it for learning their one story. The result is
    then mixed with the better of the two fallbacks, by least squares.
    """
    weights = []
    for knot, shares in zip(knots, nearness(distances, knots).T, strict=True):
        earned = n_tried / (n_tried + knot * _PRIOR_ERRORS)
        mean = np.array([0, 0, 1 - earned, earned])
        fallback = np.eye(len(mean))[np.argmin(shares @ errors[:, :2] ** 2)]
        gains = errors @ (fallback - mean)
        kept = np.clip((shares * gains) @ errors @ fallback / (shares @ gains**2 + 1e-300), 0, 1)
        weights.append(kept * mean + (1 - kept) * fallback)
    return DistanceWeights(knots, np.array(weights))


def _fit_skew(errors: Floats, n_ahead: Ints, knots: Floats) -> Skew:
    """Find the quantiles of the standardised errors, by the steps ahead."""
    return Skew.fit(
        np.log(n_ahead),
        errors,
        np.ones(len(errors)),
        knots=np.log(knots),
        on_bounds=np.zeros((2, len(errors)), bool),
        std_ratio=1.0,
    )


def _backtest(log: Log, pairs: Pairs, errors: list[Floats]) -> Backtest:
    """Sum up the errors of each method, which are in standard units."""
    rows = log.rows
    targets = rows.cells[:, log.numbers[0]]
    unit = np.nanmedian(log.scaling.at(rows.series, 0).in_own_units(targets))
    places = pairs.steps - pairs.origins - 1
    counts = np.bincount(places)
    tried = np.flatnonzero(counts)
    by_method = []
    for each in errors:
        mean_squares = np.bincount(places, each**2)[tried] / counts[tried]
        by_method.append(unit * np.sqrt(np.interp(np.arange(len(counts)), tried, mean_squares)))
    return Backtest(*by_method)
