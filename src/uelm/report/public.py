"""`uelm.study`: what ``uelm evaluate`` and ``uelm report`` do, for a table in memory."""

from collections.abc import Sequence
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
from uelm.columns.table import are_holes, as_table
from uelm.engine.rows import Batch
from uelm.engine.threads import threads
from uelm.estimators.arguments import check_not_empty, make_batch, seed_from
from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.dask import in_memory
from uelm.estimators.regressor import UELMRegressor
from uelm.evaluation.comparison import Comparison, compare
from uelm.evaluation.scores import score_frame
from uelm.evaluation.study import Study
from uelm.messages import InputError, InputWarning, Note, quoted, warn_about
from uelm.options import Options, Task
from uelm.report.page import render_report
from uelm.training.presets import PRESETS
from uelm.workflow.problem import holds_classes
from uelm.workflow.requests import FOLDS, MOST_COMPARED_ROWS, Folding, Listener

_SHELLS = {"regression": UELMRegressor, "classification": UELMClassifier}
_FRAME = '<iframe sandbox title="uelm report" style="width:100%;height:80vh;border:0" srcdoc="{}">'


@dataclass(frozen=True, repr=False)
class Report:
    """Methods compared on one table. A notebook shows its page, which is made on first use."""

    _comparison: Comparison
    _n_rows: int
    _n_jobs: int | None

    @cached_property
    def scores(self) -> pl.DataFrame:
        """What ``uelm evaluate -o`` writes: a row for each target, metric, band and method."""
        return score_frame(self._comparison)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page of ``uelm report``."""
        with atomic_path(path) as temporary:
            temporary.write_text(self._page, encoding="utf-8")

    @cached_property
    def _page(self) -> str:
        with threads(self._n_jobs):
            return render_report(self._comparison, "uelm.study", self._n_rows)

    def _repr_html_(self) -> str:
        return _FRAME.format(escape(self._page)) + "</iframe>"

    def __repr__(self) -> str:
        main = self.scores.filter(metric=self.scores["metric"][0], holes="all")
        return str(main.select("target", "metric", "method", "error", "error_se"))


class _Warner(Listener):
    def note(self, *notes: Note, file: str = "") -> None:
        warn_about((InputWarning(own.problem, own.remedy) for own in notes), depth=3)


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
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    **arguments: Any,
) -> Report:
    """Cross-validate the presets beside boosted trees, mean-filling and deletion.

    Parameters
    ----------
    X, y, sample_weight, groups
        As in ``fit``. Groups are tested whole.
    task : {"regression", "classification"}, optional
        By default the target's values decide, as they do for the command.
    presets : list of str
        The first is the reference, and the one that the page describes.
    folds : int, default=5
    max_rows : int, default=20_000
        A larger table is sampled down to this size.
    history : bool, default=True
        With ``time``, only later rows are tested. False then keeps the rows independent.
    **arguments
        Those of an estimator, such as ``time``, ``series``, ``loss`` or ``categorical_features``.

    Returns
    -------
    Report
        With ``scores``, a polars frame, and ``save(path)``, which writes one HTML page.
    """
    presets = [presets] if isinstance(presets, str) else presets
    if folds < 2 or max_rows < 2 * folds or not presets or task not in (None, *_SHELLS):
        raise ValueError(
            "A study needs a preset, two folds or more, two rows for each in max_rows, and a task "
            "that is None, 'regression' or 'classification'."
        )
    X, y, sample_weight, groups = map(in_memory, (X, y, sample_weight, groups))
    rows = make_batch(X, y, sample_weight, groups, classify=task == "classification")
    check_not_empty(rows.X)
    rows = replace(rows, y=rows.y[:, 0]) if rows.y.shape[1:] == (1,) else rows
    # At their defaults, the regressor's own arguments ask for nothing.
    defaults = {"loss": "auto", "bounds": None}
    arguments = {k: v for k, v in arguments.items() if k not in defaults or v != defaults[k]}
    task = task or ("regression" if defaults.keys() & arguments else _task_of(rows))
    for preset in presets:
        (shell := _SHELLS[task](preset, n_jobs=n_jobs, **arguments))._validate_params()
    if shell.time is not None and groups is None:
        rows = replace(rows, times=_times(rows, shell.time))
    folding = Folding(presets=presets, folds=folds, max_rows=max_rows, seed=seed_from(random_state))
    options = Options.from_arguments(shell.get_params(), task=task, seed=folding.seed)
    if not history:
        options = replace(options, time=None)
    with threads(n_jobs):
        whole = Study.of(rows, _target_names(y, rows), options)
        warn_about(whole.warnings)
        comparison = compare(whole, folding, _Warner())
    failures = comparison.failures.items()
    warn_about(InputWarning(f"{name} could not run ({why})") for name, why in failures)
    return Report(comparison, len(rows), n_jobs)


def _task_of(rows: Batch) -> Task:
    if rows.y.ndim > 1:
        return "regression"
    known = pl.Series(rows.y[~are_holes(rows.y)].tolist(), strict=False)
    return "classification" if holds_classes(known) else "regression"


def _times(rows: Batch, time: str | int) -> Any:
    """As numbers, since dates that are written as text do not sort."""
    column = position(rows.X, time, "time")
    schema = infer_schema(rows.X, Options())
    if schema.columns[column].kind not in ("date", "time", "number"):
        raise InputError(
            f"needs dates or numbers, unlike {quoted(rows.X.name(column))}", option="time"
        )
    return schema.read(rows.X)[:, column]


def _target_names(y: Any, rows: Batch) -> tuple[str, ...]:
    if hasattr(y, "columns"):
        return tuple(map(as_table(y).name, range(np.prod(rows.y.shape[1:], dtype=int))))
    if rows.y.ndim > 1:
        return tuple(f"y{t}" for t in range(rows.y.shape[1]))
    return (str(getattr(y, "name", None) or "y"),)
