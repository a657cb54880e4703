"""Forecast a log's next steps, through its gaps."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils._param_validation import Interval

from uelm._typing import Seed
from uelm.columns.frames import frame_columns
from uelm.columns.table import as_table, index_levels
from uelm.engine.threads import threads
from uelm.estimators.arguments import check_not_empty, seed_from, training_table
from uelm.estimators.checks import COLUMN_CONSTRAINTS, checked_table, remember_columns
from uelm.estimators.saving import save_estimator
from uelm.forecasting.fit import fit_forecaster
from uelm.forecasting.model import Forecaster
from uelm.messages import warn_about
from uelm.options import ForecastOptions
from uelm.training.tables import vetting_warnings


class UELMForecaster(BaseEstimator):
    """Forecast a time series that may have gaps anywhere, or thousands of them at once.

    It learns from a *log*: a table with a row for each time, and for each series. The time step
    and the seasonal cycles are found from the log, and all other columns are inputs. The fitted
    forecaster keeps no rows: `predict` is given the log so far.

    Parameters
    ----------
    target : name or position
        The column of numbers to forecast.
    horizon : int, default=1
        The number of time steps to forecast.
    time : name or position
        The column of dates or numbers that orders the rows. Like ``series``, it may name a level of
        a pandas index; an unnamed DatetimeIndex is ``"index"``.
    series : name or position, optional
        The column that tells several time series apart, such as a station. One model serves them
        all, and any new one.
    known_ahead : list of names or positions, optional
        Columns whose coming values are known, such as holidays, prices or a weather forecast.
    categorical_features : list of names or positions, or a mask, optional
        Columns to take as categories, besides those whose type says so.
    outliers : {"auto", "keep"}, default="auto"
        ``"auto"`` takes a lone value that is far from all others for an error, with a warning.
        ``"keep"`` learns from every value.
    random_state : int, Generator or RandomState, optional
        Seeds the fit.
    n_jobs : int, default=-1
        The number of threads; -1 uses every available core. It never changes a result.

    Attributes
    ----------
    cycles_ : list of int
        The length in steps of each cycle that the forecaster may follow.
    backtest_ : Bunch
        The RMSE on held-out stretches of the log, of the ``forecast``, the ``last_value`` and the
        ``last_season``. Each is an array with an entry for each step ahead. With several series,
        it is in the units of a typical one.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : array of str
        The columns' names, if the table had strings for names.

    Examples
    --------
    >>> import numpy as np
    >>> import polars as pl
    >>> day = np.arange(140)
    >>> log = pl.DataFrame({"day": day, "sales": np.where(day % 7 == 0, 30.0, 10.0)})
    >>> forecaster = UELMForecaster("sales", horizon=3, time="day", random_state=0).fit(log)
    >>> forecaster.predict(log)["prediction"].round().to_list()
    [30.0, 10.0, 10.0]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = COLUMN_CONSTRAINTS | {
        "target": [str, Integral],
        "horizon": [Interval(Integral, 1, None, closed="left")],
        "known_ahead": [str, list, tuple, None],
    }

    _model: Forecaster
    _notes: Mapping[str, Any]  # of the file that it was loaded from

    def __init__(
        self,
        target: str | int,
        horizon: int = 1,
        *,
        time: str | int | None = None,
        series: str | int | None = None,
        known_ahead: Sequence[str | int] | None = None,
        categorical_features: Any = None,
        outliers: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.target = target
        self.horizon = horizon
        self.time = time
        self.series = series
        self.known_ahead = known_ahead
        self.categorical_features = categorical_features
        self.outliers = outliers
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, log: Any, y: None = None) -> Self:
        """Learn to forecast, and backtest on held-out stretches of the log.

        Parameters
        ----------
        log : data frame
            Rows in any order. Cells may be missing, the target's too, and rows may be absent.
        y : None
            Ignored, as the target is a column of the log.

        Returns
        -------
        self
            The fitted forecaster.

        Raises
        ------
        ValueError
            If the log is too short, or a series has no value of the target.

        Examples
        --------
        >>> import numpy as np
        >>> import polars as pl
        >>> day = np.arange(140)
        >>> log = pl.DataFrame({"day": day, "sales": np.where(day % 7 == 0, 30.0, 10.0)})
        >>> UELMForecaster("sales", time="day", random_state=0).fit(log).cycles_
        [7]
        """
        self._validate_params()
        frame_columns(log, ())  # which refuses anything but a frame
        table = check_not_empty(training_table(log, self.time, self.series))
        known_ahead = [self.known_ahead] if isinstance(self.known_ahead, str) else self.known_ahead
        options = ForecastOptions(
            target=self.target,
            horizon=int(self.horizon),
            known_ahead=known_ahead or (),
            time=self.time,
            series=self.series,
            categorical_features=self.categorical_features,
            outliers=self.outliers,
            seed=seed_from(self.random_state),
        )
        with threads(self.n_jobs):
            forecaster, findings = fit_forecaster(table, options)
        warn_about([*findings, *vetting_warnings(forecaster.schema, table, options)])
        return self._adopt(forecaster, table.names is not None, {})

    def _adopt(self, forecaster: Forecaster, has_names: bool, notes: Mapping[str, Any]) -> Self:
        """Become the estimator of this forecaster, whether it was just fitted or loaded."""
        self._model = forecaster
        self._notes = notes
        self.cycles_ = list(map(forecaster.reader.n_steps, forecaster.reader.cycles))
        by_method = forecaster.backtest._asdict()
        self.backtest_ = Bunch(**{name: np.array(errors) for name, errors in by_method.items()})
        remember_columns(self, forecaster.schema, has_names)
        return self

    def predict(self, log_so_far: Any, future: Any = None, coverage: float = 0.9) -> Any:
        """Forecast the steps after each series' last row.

        Parameters
        ----------
        log_so_far : data frame
            The log up to now, with the columns of training in the same order. Give all of it, or
            at least a few hundred rows and several turns of the longest cycle.
        future : data frame, optional
            The time and the ``known_ahead`` columns at the steps to come. Without the column of
            series, its rows hold for all of them. A missing value is averaged over, with a warning.
        coverage : float, default=0.9
            The chance that each interval holds its true value.

        Returns
        -------
        data frame
            Of the type given, with ``horizon`` rows for each series. Its columns are the series,
            the time, ``prediction``, ``lower`` and ``upper``.

        Raises
        ------
        ValueError
            If a series has no value of the target, or ``future`` lacks a column that it must have.

        Examples
        --------
        >>> import numpy as np
        >>> import polars as pl
        >>> day = np.arange(140)
        >>> log = pl.DataFrame({"day": day, "sales": np.where(day % 7 == 0, 30.0, 10.0)})
        >>> forecaster = UELMForecaster("sales", time="day", random_state=0).fit(log[:100])
        >>> forecaster.predict(log).columns
        ['day', 'prediction', 'lower', 'upper']
        """
        table = checked_table(self, log_so_far)
        given = frame_columns(log_so_far, table.index_names)
        if future is not None:
            levels = [name for name in index_levels(future) if name not in future.columns]
            future = as_table(future, levels)
        with threads(self.n_jobs):
            forecast = self._model.forecast(table, future, coverage)
        warn_about(forecast.warnings)
        return forecast.as_frame(self._model.reader, given)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file for `uelm.load`. An existing file is replaced whole, or not at all.

        Parameters
        ----------
        path : str or path
            The file to write. By custom its name ends in ``.uelm``.

        Examples
        --------
        >>> import tempfile
        >>> import numpy as np
        >>> import polars as pl
        >>> from uelm import load
        >>> day = np.arange(140)
        >>> log = pl.DataFrame({"day": day, "sales": np.where(day % 7 == 0, 30.0, 10.0)})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     UELMForecaster("sales", time="day").fit(log).save(f"{folder}/saved.uelm")
        ...     loaded = load(f"{folder}/saved.uelm")
        >>> loaded.cycles_
        [7]
        """
        save_estimator(self, UELMForecaster, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")
