"""Forecasting a log in a file, with a forecaster that is learnt from it or was saved before."""

from dataclasses import dataclass

import polars as pl

from uelm.columns.frames import frame_columns
from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
from uelm.files.options import ReadOptions
from uelm.forecasting.fit import fit_forecaster
from uelm.forecasting.model import Forecast
from uelm.messages import InputError, listed, naming, warn_about
from uelm.options import ForecastOptions, Options
from uelm.workflow.fit import open_file, with_series
from uelm.workflow.gridding import open_log
from uelm.workflow.requests import ForecastRoles, Gridding, Listener
from uelm.workflow.saved import SavedForecaster, reading_notes


@dataclass(frozen=True)
class ForecastJob:
    """A log, and the forecaster for it."""

    name: str  # the file's
    log: pl.DataFrame  # the forecaster's columns, in its order
    saved: SavedForecaster

    def as_frame(self, forecast: Forecast) -> pl.DataFrame:
        """Lay out a forecast of this log, with its types for the series and the time."""
        frame: pl.DataFrame = forecast.as_frame(
            self.saved.model.reader, frame_columns(self.log, ())
        )
        return frame


def learn_forecaster(
    data: str,
    reading: ReadOptions,
    gridding: Gridding,
    roles: ForecastRoles,
    listener: Listener,
    *,
    seed: int,
) -> ForecastJob:
    """Open a log, and fit a forecaster to it."""
    if not (roles.target and roles.time and roles.horizon):
        lacking = next(name for name in ("target", "time", "horizon") if not getattr(roles, name))
        raise InputError("is required", "or pass {forecaster} to apply a saved one", option=lacking)
    clock = Options(time=roles.time, series=roles.series)
    reading = with_series(reading, roles.series)
    choices = {"drop": roles.drop, "targets": [roles.target], "has_classes": False}
    table = open_log(data, reading, gridding, clock, listener, **choices)
    log = table.frame[table.used]
    with naming(table.name):
        declared = {
            resolve_column(name, table.kinds, "categorical") for name in reading.categorical
        }
        options = ForecastOptions(
            target=roles.target,
            horizon=roles.horizon,
            known_ahead=list(roles.known_ahead),
            time=roles.time,
            series=roles.series,
            categorical_features=[name for name in log.columns if name in declared],
            outliers="keep" if roles.keep_outliers else "auto",
            seed=seed,
        )
        forecaster, findings = fit_forecaster(as_table(log), options, listener.step)
    warn_about(finding.within(table.name) for finding in findings)
    saved = SavedForecaster(forecaster, options.to_arguments(), notes=reading_notes(table))
    return ForecastJob(table.name, log, saved)


def apply_forecaster(
    data: str, reading: ReadOptions, gridding: Gridding, saved: SavedForecaster, listener: Listener
) -> ForecastJob:
    """Open a log for a forecaster that was saved before, and find its columns."""
    table = open_log(
        data,
        saved.options(reading),
        gridding,
        saved.clock_options(saved.model.reader.clock),
        listener,
        kinds=saved.kinds,
        allow_absent=True,
        training=saved.training(),
    )
    if table.absent:
        raise InputError(
            f"lacks {listed(table.absent)}", "add it, even if it is empty", file=table.name
        )
    columns = [
        table.frame[c.name] if c.is_used else pl.lit(None).alias(c.name) for c in saved.columns
    ]
    return ForecastJob(table.name, table.frame.select(columns), saved)


def forecast_file(
    job: ForecastJob, future: str | None, reading: ReadOptions, coverage: float, listener: Listener
) -> Forecast:
    """Forecast the steps after the log. ``future`` names a file of the columns known ahead."""
    saved = job.saved
    ahead = None
    if future:
        table = open_file(
            future,
            saved.options(reading),
            listener,
            kinds=saved.kinds,
            allow_absent=True,
            training=saved.training(),
        )
        ahead = as_table(table.frame.drop(table.absent))
    listener.step("Forecasting")
    with naming(job.name):
        forecast = saved.model.forecast(as_table(job.log), ahead, coverage)
    warn_about(finding.within(job.name) for finding in forecast.warnings)
    return forecast
