"""`uelm.study`: what ``uelm evaluate`` and ``uelm report`` do, for a table in memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from uelm._output import atomic_path
from uelm._typing import Seed
from uelm.columns.schema import infer_schema, position
from uelm.columns.table import are_holes, as_table, numbers
from uelm.engine.rows import Batch
from uelm.engine.threads import threads
from uelm.estimators.arguments import (
    check_lifetimes,
    check_not_empty,
    make_batch,
    seed_from,
    training_table,
)
from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.dask import in_memory
from uelm.estimators.regressor import UELMRegressor
from uelm.estimators.survival import UELMSurvival
from uelm.evaluation.comparison import Comparison, compare
from uelm.evaluation.scores import score_frame
from uelm.evaluation.study import Study
from uelm.messages import InputError, InputWarning, Note, quoted, warn_about
from uelm.options import Options, Task
from uelm.report.page import render_report
from uelm.training.presets import PRESETS
from uelm.workflow.problem import holds_classes
from uelm.workflow.requests import FOLDS, MOST_COMPARED_ROWS, Folding, Listener

_ESTIMATORS = {
    "regression": UELMRegressor,
    "classification": UELMClassifier,
    "survival": UELMSurvival,
}
_REGRESSOR_DEFAULTS = {"loss": "auto", "bounds": None}  # of arguments that the classifier lacks
_FRAME = '<iframe sandbox title="uelm report" style="width:100%;height:80vh;border:0" srcdoc="{}">'


@dataclass(frozen=True, repr=False)
class Report:
    """Methods compared on one table, as `uelm.study` returns them.

    Printing it shows each method's main error. A notebook shows the whole page of ``uelm report``,
    which is made on first use.

    Attributes
    ----------
    scores : polars.DataFrame
        Every error with its standard error, overall and by the number of missing values in a row.

    Examples
    --------
    >>> import numpy as np
    >>> import uelm
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> report = uelm.study(X, X[:, 0] + X[:, 1], presets=["fast"], folds=2)
    >>> report.scores.filter(metric="rmse", holes="all")["method"].to_list()
    ['fast', 'HistGradientBoosting', 'mean-filling', 'deletion', 'constant']
    """

    _comparison: Comparison
    _n_rows: int
    _n_jobs: int | None

    @cached_property
    def scores(self) -> pl.DataFrame:
        """The scores that ``uelm evaluate -o`` writes.

        Returns
        -------
        polars.DataFrame
            A row for each target, metric, band of missing values and method, with these columns:

            - ``target``, ``metric`` and ``method``. A target's first metric is its main one.
              Lower is better, except for ``auc``, ``average_precision`` and ``concordance``.
            - ``holes``: ``"all"``, or the number of missing values in a row, such as ``"2 to 5"``.
            - ``rows``: the number of tested rows in that band.
            - ``error`` and ``error_se``: the metric on those rows, and its standard error.
            - ``difference`` and ``difference_se``: the error less the first preset's, and the
              standard error of that paired difference, by which a gap should be judged.

        Examples
        --------
        >>> import numpy as np
        >>> import uelm
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> scores = uelm.study(X, X[:, 0] + X[:, 1], presets=["fast"], folds=2).scores
        >>> constant = scores.filter(metric="rmse", holes="all", method="constant")
        >>> constant["difference"].item() > 2 * constant["difference_se"].item()
        True
        """
        return score_frame(self._comparison)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page of ``uelm report``, as one HTML file that needs no network.

        The page shows column names, class labels and plotted targets, so share it as you would
        share those.

        Parameters
        ----------
        path : str or path-like
            The file to write. An older one is replaced only once the new one is whole.

        Examples
        --------
        >>> import numpy as np
        >>> import uelm
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> report = uelm.study(X, X[:, 0] + X[:, 1], presets=["fast"], folds=2)
        >>> report.save("report.html")  # doctest: +SKIP
        """
        with atomic_path(path) as temporary:
            temporary.write_text(self._page, encoding="utf-8")

    @cached_property
    def _page(self) -> str:
        with threads(self._n_jobs):
            return render_report(self._comparison, "uelm.study", self._n_rows)

    def _repr_html_(self) -> str:
        """Return the page in an iframe, which keeps its styles apart from the notebook's."""
        return _FRAME.format(escape(self._page)) + "</iframe>"

    def __repr__(self) -> str:
        main = self.scores.filter(metric=self.scores["metric"][0], holes="all")
        return str(main.select("target", "metric", "method", "error", "error_se"))


class _Warner(Listener):
    """A listener that turns the command's notes into Python warnings."""

    def note(self, *notes: Note, file: str = "") -> None:
        warn_about((InputWarning(note.problem, note.remedy) for note in notes), depth=3)


def study(
    X: Any,
    y: Any,
    *,
    task: Task | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    presets: Sequence[str] = tuple(PRESETS),
    folds: int = FOLDS,
    max_rows: int = MOST_COMPARED_ROWS,
    history: bool = True,
    at: float | Sequence[float] = (),
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    **arguments: Any,
) -> Report:
    """Cross-validate the presets beside boosted trees, mean-filling, deletion and a constant.

    Every method gets the same folds. A baseline that cannot run, such as deletion where no row is
    complete, is left out with a warning.

    Parameters
    ----------
    X : array or data frame of shape (n_rows, n_columns)
        The inputs, which may have missing values, as in an estimator's ``fit``.
    y : array, series or data frame of shape (n_rows,) or (n_rows, n_targets)
        Classes, one or more numeric targets, or events and times as `UELMSurvival` takes them.
    task : {"regression", "classification", "survival"}, optional
        By default the target's values decide, as they do for the command. A ``loss`` or
        ``bounds`` among the arguments means regression, and a record array survival.
    sample_weight : array of shape (n_rows,), optional
        Weights both the fits and the scores. Rows of weight 0 are not scored.
    groups : array of shape (n_rows,), optional
        Each row's subject or batch. Groups are tested whole, even where ``time`` is given.
    presets : list of str, default=("balanced", "fast", "paper")
        The presets to compare. The first is the reference, and the one that the page describes.
    folds : int, default=5
        The number of folds or, with ``time``, of periods.
    max_rows : int, default=20_000
        A larger table is sampled down to this size, with a warning. A time series keeps its
        last rows.
    history : bool, default=True
        With ``time``, only later rows are tested, and each draws on the rows before it. False
        keeps those folds, but predicts each row by itself.
    at : float or list of float, optional
        For survival, the times by which the risk is scored, in place of the first eight deciles of
        the events' times. The page shows the middle one.
    random_state : int, Generator, RandomState or None, default=0
        Decides the sample, the folds and the models.
    n_jobs : int or None, default=-1
        The number of threads; -1 uses every available core.
    **arguments
        Those of an estimator, such as ``time``, ``series``, ``loss`` or ``categorical_features``.

    Returns
    -------
    Report
        With ``scores``, a polars frame, and ``save(path)``, which writes one HTML page.

    Raises
    ------
    ValueError
        If an argument is invalid, if the rows or groups are too few for the folds, or if the first
        preset cannot be fitted on some fold.

    Examples
    --------
    >>> import numpy as np
    >>> import uelm
    >>> complete = np.random.default_rng(0).normal(size=(200, 3))
    >>> X = uelm.ampute(complete, 0.1, random_state=0)
    >>> report = uelm.study(X, complete.sum(axis=1), presets=["fast"], folds=2)
    >>> overall = report.scores.filter(metric="rmse", holes="all")
    >>> errors = dict(overall.select("method", "error").rows())
    >>> errors["fast"] < errors["constant"] / 2
    True
    """
    if isinstance(presets, str):
        presets = [presets]
    if folds < 2 or max_rows < 2 * folds or not presets or task not in (None, *_ESTIMATORS):
        raise ValueError(
            "A study needs a preset, two folds or more, two rows for each in max_rows, and a task "
            "that is None, 'regression', 'classification' or 'survival'."
        )
    X, y, sample_weight, groups = map(in_memory, (X, y, sample_weight, groups))
    table = training_table(X, arguments.get("time"), arguments.get("series"))
    if task is None and getattr(getattr(y, "dtype", None), "names", None):
        task = "survival"
    targets = check_lifetimes(y) if task == "survival" else y
    rows = make_batch(table, targets, sample_weight, groups, classify=task == "classification")
    check_not_empty(rows.X)
    if rows.y.shape[1:] == (1,):
        rows = replace(rows, y=rows.y[:, 0])

    # At their defaults, the regressor's own arguments ask for nothing.
    arguments = {
        name: value
        for name, value in arguments.items()
        if name not in _REGRESSOR_DEFAULTS or value != _REGRESSOR_DEFAULTS[name]
    }
    if task is None:
        asks_for_regression = any(name in arguments for name in _REGRESSOR_DEFAULTS)
        task = "regression" if asks_for_regression else _task_of(rows)
    # The estimators are never fitted. They check the arguments and supply the defaults.
    for preset in presets:
        estimator = _ESTIMATORS[task](preset, n_jobs=n_jobs, **arguments)
        estimator._validate_params()
    if arguments.get("time") is not None and groups is None:
        rows = replace(rows, times=_times(rows, arguments["time"]))
    seed = seed_from(random_state)
    times = np.atleast_1d(at).tolist()
    folding = Folding(presets=presets, folds=folds, max_rows=max_rows, seed=seed, at=times)
    options = Options.from_arguments(estimator.get_params(), task=task, seed=seed)
    if not history:
        options = replace(options, time=None)

    with threads(n_jobs):
        names = ("time",) if task == "survival" else _target_names(y, rows)
        whole = Study.of(rows, names, options)
        warn_about(whole.warnings)
        comparison = compare(whole, folding, _Warner())
    failures = comparison.failures.items()
    warn_about(InputWarning(f"{name} could not run ({why})") for name, why in failures)
    return Report(comparison, len(rows), n_jobs)


def _task_of(rows: Batch) -> Task:
    """Tell from the target's values whether they are classes or numbers."""
    if rows.y.ndim > 1:
        return "regression"
    values = rows.y[~are_holes(rows.y)]
    with suppress(InputError):
        if values.dtype == object and numbers(values).limits:
            return "regression"
    known = pl.Series(values.tolist(), strict=False)
    return "classification" if holds_classes(known) else "regression"


def _times(rows: Batch, time: str | int) -> Any:
    """Read the time column as numbers, since dates that are written as text do not sort."""
    column = position(rows.X, time, "time")
    schema = infer_schema(rows.X, Options(time=time))
    if schema.columns[column].kind not in ("date", "time", "number"):
        raise InputError(
            f"needs dates or numbers, unlike {quoted(rows.X.name(column))}", option="time"
        )
    return schema.read(rows.X).values[:, column]


def _target_names(y: Any, rows: Batch) -> tuple[str, ...]:
    """Name the targets as their frame or series does, or else y, or y0, y1 and so on."""
    if hasattr(y, "columns"):
        n_targets = np.prod(rows.y.shape[1:], dtype=int)
        return tuple(map(as_table(y).name, range(n_targets)))
    if rows.y.ndim > 1:
        return tuple(f"y{t}" for t in range(rows.y.shape[1]))
    return (str(getattr(y, "name", None) or "y"),)
