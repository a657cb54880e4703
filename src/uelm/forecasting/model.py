"""The fitted forecaster, which holds no row of any log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import stdtrit

from uelm._shapes import Finite, Positive, Shape, Sizes, require
from uelm._typing import Floats, Ints
from uelm.columns.frames import side_by_side, times_like
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.forecasting.future import read_future
from uelm.forecasting.inputs import Inputs, pair_inputs
from uelm.forecasting.log import Log, LogReader, Pairs, Rows
from uelm.forecasting.smoothers import Smoothed, n_forecasts, smooth
from uelm.forecasting.weights import DistanceWeights
from uelm.messages import InputWarning
from uelm.model.model import Model
from uelm.uncertainty.calibration import check_coverage
from uelm.uncertainty.spread import Skew, VarianceParts

_RECENT_READINGS = 64  # of each series, whose errors show whether its intervals still hold


class Forecast(NamedTuple):
    """A row for each series and each step ahead."""

    history: Rows  # the log that was given, as it was read
    instants: Floats
    values: Floats  # (3, rows): the prediction, and its lower and upper bounds
    warnings: list[InputWarning]

    def as_frame(self, reader: LogReader, given: Sequence[nw.Series[Any]]) -> Any:
        """Make a frame like that of the log, whose columns are ``given``."""
        clock = reader.clock
        times = given[clock.time]
        columns = [times_like(times, reader.schema.columns[clock.time], self.instants)]
        if clock.series is not None:
            last_rows = self.history.last_given.repeat(reader.horizon)
            columns.insert(0, given[clock.series][last_rows])
        for name, values in zip(("prediction", "lower", "upper"), self.values, strict=True):
            columns.append(nw.new_series(name, values, backend=times.implementation))
        return side_by_side(columns).to_native()


class Backtest(NamedTuple):
    """The RMSE on held-out stretches at each step ahead, in the units of a typical series."""

    forecast: Annotated[Floats, Finite("reach")]
    last_value: Annotated[Floats, Finite("reach")]
    last_season: Annotated[Floats, Finite("reach")]  # the last value, in a log with no cycle


@dataclass(frozen=True)
class ErrorSizes:
    """A forecast's RMSE by distance. Past the last knot, it grows as a random walk's."""

    knots: Annotated[Floats, Positive("knots")]
    sizes: Annotated[Floats, Positive("knots")]

    def __call__(self, distances: Ints) -> Floats:
        logs = np.interp(np.log(distances), np.log(self.knots), np.log(self.sizes))
        return np.asarray(np.exp(logs) * np.sqrt(np.maximum(distances / self.knots[-1], 1)))


@dataclass(frozen=True)
class InputScales:
    """Standardises the inputs that are numbers, and keeps them within training's range."""

    ranges: Annotated[Floats, Shape(2, "inputs")]
    means: Annotated[Floats, Finite("inputs")]
    spreads: Annotated[Floats, Positive("inputs")]

    def __call__(self, numbers: Floats) -> Floats:
        return np.asarray((numbers.clip(*self.ranges) - self.means) / self.spreads)


def as_input_table(inputs: Inputs) -> Table:
    """The inputs as the table model takes them, with the labels last."""
    columns = np.hstack(inputs)
    n_numbers = inputs.numbers.shape[1]
    return Table(columns.T, categorical=frozenset(range(n_numbers, columns.shape[1])))


def candidates(smoothed: Smoothed, cycle: int | None, plain: Floats, correction: Floats) -> Floats:
    """Line up the last value, the last season, the plain forecast and the corrected one."""
    last_value = np.zeros(len(plain))
    last_season = last_value if cycle is None else smoothed.last_seasons[:, cycle]
    return np.column_stack([last_value, last_season, plain, plain + correction])


def widths(model: Model, parts: VarianceParts, smoothed: Smoothed) -> Floats:
    """How much wider or narrower each pair's errors are than is usual at its distance.

    The table model knows when errors were large in training, such as by day. The roughness knows
    whether they are now. Their geometric mean did better than either.
    """
    deviations = model.target.working_deviations(parts, model.calibration)[:, 0]
    return np.asarray(np.sqrt(deviations * smoothed.roughness))


class _Trials(NamedTuple):
    """Pairs whose wanted readings are known."""

    pairs: Pairs
    truths: Floats
    weights: Floats


def _recent_trials(reader: LogReader, log: Log, distances: Floats) -> _Trials:
    """One pair for each series' latest readings, whose weights fall evenly from 1 with their age.

    The readings take the ``distances`` in turn, as their steps ahead.
    """
    readings = log.target
    lasts = np.bincount(readings.groups).cumsum() - 1
    ages = lasts[readings.groups] - np.arange(len(readings.groups))
    reaches = reader.reaches(log)
    wanted = np.flatnonzero((ages < _RECENT_READINGS) & (reaches > 0))
    ages = ages[wanted]
    n_ahead = np.minimum(distances[ages % len(distances)].astype(np.intp), reaches[wanted])
    pairs = reader.trials(log, wanted, n_ahead)
    return _Trials(pairs, readings.values[wanted], 1 - ages / _RECENT_READINGS)


@dataclass(frozen=True, kw_only=True)
class Forecaster:
    """All that a fit has learnt, as `UELMForecaster` and the command use it and save it."""

    reader: LogReader
    plain: DistanceWeights  # of the simple forecasts
    error_sizes: ErrorSizes  # the unit of the plain forecast's errors, as the next two predict them
    input_scales: InputScales
    ridge: DistanceWeights
    table_model: Model
    cycle: int | None  # the position of the one whose last season forecasts best
    final: DistanceWeights  # of the `candidates`
    final_sizes: ErrorSizes  # of its errors, over their `widths`
    skew: Skew  # of the standardised errors, by the logarithm of the steps ahead
    n_tried: Annotated[float, Positive()]  # readings that the backtest forecast
    backtest: Backtest
    was_signed: bool  # training had a negative target; if not, only a series that has one gets more

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    def forecast(self, table: Table, future: Table | None, coverage: float) -> Forecast:
        """Forecast the steps after each series' last row."""
        check_coverage(coverage)
        reader = self.reader
        log = reader.read(table)
        rows = log.rows
        lasts = rows.lasts.repeat(reader.horizon)
        n_ahead = np.tile(np.arange(reader.horizon) + 1, len(rows.names))
        series = rows.series[lasts]
        instants = reader.step.after(rows.instants[lasts], n_ahead)
        ahead, warnings = read_future(reader, future, rows.names, series, instants)
        origins = rows.steps[lasts]
        pairs = Pairs(series, origins, origins + n_ahead, reader.step.local(instants), ahead)

        standard = self._answer(log, pairs, coverage)
        values = log.scaling.at(series, 0).undo(standard)
        is_signed = np.bincount(rows.series, rows.cells[:, reader.target] < 0) > 0
        values = np.where(is_signed[series] | self.was_signed, values, values.clip(min=0))
        return Forecast(rows, instants, values, rows.warnings + warnings)

    def _answer(self, log: Log, pairs: Pairs, coverage: float) -> Floats:
        """The prediction and its bounds in standard units, of shape (3, pairs)."""
        recent = _recent_trials(self.reader, log, self.final_sizes.knots)
        predicted = self._predict(log, pairs.followed_by(recent.pairs))
        (means, deviations), of_recent = np.hsplit(predicted, [len(pairs.series)])
        widening = self._widening(recent, of_recent, n_series=len(log.rows.names))
        quantiles = self._quantiles(pairs.steps - pairs.origins, coverage)
        lower, upper = widening[pairs.series] * deviations * quantiles
        return np.array([means, means + lower.clip(max=0), means + upper.clip(min=0)])

    def _predict(self, log: Log, pairs: Pairs) -> Floats:
        """The prediction, and the standard deviation that the backtest gives it: (2, pairs)."""
        smoothed = smooth(self.reader, log, log.target, pairs)
        distances = smoothed.distances
        inputs = pair_inputs(self.reader, log, pairs, smoothed, self.plain)
        inputs = inputs._replace(numbers=self.input_scales(inputs.numbers))
        model = self.table_model
        parts = model.ensemble.variance_parts(model.read(as_input_table(inputs)))
        by_ridge = self.ridge(np.nan_to_num(inputs.numbers), distances)
        by_table_model = model.target.decode(parts.outputs)[:, 0]

        sizes = self.error_sizes(distances)
        plain = self.plain(smoothed.forecasts, distances)
        correction = sizes * (by_ridge + by_table_model) / 2
        changes = self.final(candidates(smoothed, self.cycle, plain, correction), distances)

        deviations = self.final_sizes(distances) * widths(model, parts, smoothed)
        # Until it knows its season, a series is forecast about as well as by its last value.
        backtest = self.backtest
        ratio = backtest.last_value.sum() / (backtest.forecast.sum() + 1e-300)
        deviations[smoothed.lacks_season] *= max(ratio, 1)
        return np.array([smoothed.last_values + changes, deviations])

    def _widening(self, recent: _Trials, predicted: Floats, n_series: int) -> Floats:
        """For each series, how many times larger its recent errors were than the backtest's.

        The errors are taken to normal scores, whose mean size in the backtest is √(2/π). One more
        error of that size steadies a short series. No interval is narrowed, since training may have
        seen these readings, and would then make their errors too small.
        """
        pairs = recent.pairs
        means, deviations = predicted
        errors = (recent.truths - means) / deviations
        scores = self.skew.to_scores(np.log(pairs.steps - pairs.origins), errors)
        sizes = np.abs(scores) / np.sqrt(2 / np.pi)
        totals = np.bincount(pairs.series, recent.weights * sizes, n_series)
        counts = np.bincount(pairs.series, recent.weights, n_series)
        return np.asarray(np.maximum((totals + 1) / (counts + 1), 1))

    def _quantiles(self, n_ahead: Ints, coverage: float) -> Floats:
        """The two ends of the standardised errors' interval, of shape (2, pairs).

        A short log shows few errors that do not overlap, so they are widened as Student's are.
        """
        n_errors = np.maximum(self.n_tried / n_ahead, 2)
        scores = stdtrit(n_errors, (1 + coverage) / 2) * np.sqrt(1 + 1 / n_errors)
        return np.array([self.skew.to_errors(np.log(n_ahead), sign * scores) for sign in (-1, 1)])

    def dimensions(self) -> Sizes:
        return {"columns": len(self.schema.columns)}

    def validate(self, sizes: Sizes) -> None:
        n_cycles = len(self.reader.cycles)
        n_inputs = len(self.input_scales.means)
        n_terms = [blend.weights.shape[1] for blend in (self.plain, self.ridge, self.final)]
        require(n_terms == [n_forecasts(n_cycles), n_inputs, 4], "the forecasts' weights")
        require(self.cycle is None or 0 <= self.cycle < n_cycles, "the last season's cycle")
