"""Check an imputer's draws, for the page of ``uelm impute --report``.

There are two checks. The draws for a column's holes are set beside its observed values. And some
observed cells are hidden on purpose and drawn many times, to see how often the draws cover them,
and whether the draws have their spread.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.limits import blanked
from uelm.columns.schema import Column
from uelm.columns.table import Table, as_table
from uelm.imputation.ensemble import DrawKey
from uelm.imputation.imputer import Imputer
from uelm.workflow.impute import Imputation

COVERAGE = 0.9
HIDDEN_SHARE = 0.1  # of the observed cells
N_DRAWS = 39  # so that the second least and the second greatest hold exactly that coverage
_NOTABLE_RATIO = 1.2  # of two spreads
ALARM_LEVEL = 3  # standard errors, from which a difference is no chance
_SHOWN_DRAWS = 10  # for each real hole
_MOST_ROWS = 5000
_MOST_TIED_ROWS = 20_000  # where a row's draws depend on other rows, as in a log


class ColumnDraws(NamedTuple):
    """One column's observed cells and its draws, each as a flat array."""

    column: Column
    observed: Floats
    drawn: Floats  # for its holes or, where it has none, for its hidden cells
    beyond: Floats  # drawn for its censored cells
    n_holes: int
    n_censored: int
    covered: Mask  # for each hidden cell, whether its draws cover it
    odd_spread: float | None  # the draws' over the hidden cells', if they clearly differ


class DrawCheck(NamedTuple):
    """What the checks found in each column, on a sample of ``n_rows`` rows."""

    columns: list[ColumnDraws]
    n_rows: int
    is_refitted: bool  # whether the imputer that drew the hidden cells never saw them


def check_draws(job: Imputation, seed: int) -> DrawCheck:
    """Draw the holes of a sample of the rows, and then cells that are hidden on purpose.

    Where the imputer was learnt from this table, a second one is learnt without the hidden cells,
    and draws them. An imputer that was saved before draws them itself.
    """
    frame = job.source.overview.sample
    imputer = job.saved.model
    listener = job.source.listener
    rng = np.random.default_rng(seed)
    if imputer.ties_rows:
        rows = np.arange(min(frame.height, _MOST_TIED_ROWS))
    else:
        rows = np.sort(rng.permutation(frame.height)[:_MOST_ROWS])
    checked = _checked_columns(job)

    listener.step("Drawing for the report")
    table = as_table(job.arranged(frame[rows]))
    cells = imputer.schema.read(table)
    hole_draws = _draws(imputer, table, np.isnan(cells.values), seed, _SHOWN_DRAWS)

    hidden = ~np.isnan(cells.values) & (rng.random(cells.shape) < HIDDEN_SHARE)
    hidden &= np.isin(np.arange(cells.shape[1]), list(checked))
    masked = frame.with_columns(
        _blanked(frame[name], rows[hidden[:, j]]) for j, name in checked.items()
    )
    listener.step("Drawing cells that are hidden on purpose")
    second = job.learner(masked)[0] if job.learner else imputer
    masked_table = as_table(job.arranged(masked[rows]))
    hidden_draws = _draws(second, masked_table, hidden, seed, N_DRAWS)

    columns = []
    for j in checked:
        column = imputer.schema.columns[j]
        recoded = _recoded(hidden_draws[j], second.schema.columns[j], column)
        columns.append(_column_draws(column, cells[:, j], hidden[:, j], hole_draws[j], recoded))
    return DrawCheck(columns, len(rows), is_refitted=bool(job.learner))


def _checked_columns(job: Imputation) -> dict[int, str]:
    """Return the file's name of each used column, by position, but for the time and the series."""
    imputer = job.saved.model
    time_and_series = [
        *(imputer.clock.columns if imputer.clock else []),
        imputer.traits.series if imputer.traits else None,
    ]
    return {j: name for j, name in enumerate(job.names) if name and j not in time_and_series}


def _column_draws(
    column: Column, cells: Cells, hidden: Mask, hole_draws: Floats, hidden_draws: Floats
) -> ColumnDraws:
    """Sort a column's draws, of shapes (draws, unknown cells) and (draws, hidden cells)."""
    unknown = np.isnan(cells.values)
    censored = cells.censored[unknown]
    drawn = hole_draws[:, ~censored] if unknown.any() else hidden_draws
    are_labels = column.kind in ("category", "boolean")
    return ColumnDraws(
        column=column,
        observed=cells.values[~unknown],
        drawn=drawn.ravel(),
        beyond=hole_draws[:, censored].ravel(),
        n_holes=int((~censored).sum()),
        n_censored=int(censored.sum()),
        covered=covers(hidden_draws, cells.values[hidden], are_labels),
        odd_spread=None
        if are_labels
        else _odd_spread(hidden_draws, cells.values[hidden], cells.values[~unknown]),
    )


def _odd_spread(draws: Floats, truths: Floats, observed: Floats) -> float | None:
    """The draws' standard deviation over the truths', or None unless they differ much and clearly.

    A positive column is taken as logarithms if its ``observed`` values are less skewed so, since
    its short side then counts as much as its long one. For n truths and the kurtosis k, the
    logarithm of their standard deviation has the variance (k - 1) / 4n.
    """
    if len(np.unique(truths)) < 2:
        return None
    is_positive = min(observed.min(), draws.min()) > 0
    if is_positive and abs(_moment(np.log(observed), 3)) < abs(_moment(observed, 3)):
        draws = np.log(draws)
        truths = np.log(truths)
        observed = np.log(observed)
    error = np.sqrt(max(_moment(observed, 4) - 1, 0) / (4 * len(truths)))
    ratio = float(draws.std() / truths.std())
    limit = max(_NOTABLE_RATIO, np.exp(ALARM_LEVEL * error))
    return None if 1 / limit <= ratio <= limit else ratio


def _moment(values: Floats, order: int) -> float:
    """A standardised moment: the skewness for the order 3, and the kurtosis for 4."""
    return float(np.mean(((values - values.mean()) / values.std()) ** order))


def covers(draws: Floats, truths: Floats, are_labels: bool) -> Mask:
    """Say whether each truth is in its draws' central range, or among their commonest labels.

    ``draws`` has the shape (draws, cells), and ``truths`` the shape (cells,). The range from the
    k-th least of n draws to the k-th greatest holds one more draw with probability
    1 - 2k / (n + 1), so k is chosen to make that `COVERAGE`. A label is covered if the labels
    that were drawn more often than it make up less than that share of the draws.
    """
    if not are_labels:
        k = round((1 - COVERAGE) / 2 * (len(draws) + 1))
        low, high = np.sort(draws, axis=0)[[k - 1, -k]]
        rounding = 1e-9 * np.abs(truths)
        return np.asarray((low - rounding <= truths) & (truths <= high + rounding))
    label_counts = np.sum([draws == draw for draw in draws], axis=0)
    truth_counts = (draws == truths).sum(axis=0)
    return np.asarray((label_counts > truth_counts).mean(axis=0) < COVERAGE)


def _draws(imputer: Imputer, table: Table, wanted: Mask, seed: int, count: int) -> list[Floats]:
    """Draw the table ``count`` times. Each column gets an array (draws, its wanted cells)."""
    keys = [DrawKey(seed, draw) for draw in range(count)]
    completions = imputer.filled(table, imputer.schema.read(table), keys)
    column_after_column = np.array([cells.T[wanted.T] for cells in completions])
    return np.hsplit(column_after_column, wanted.sum(axis=0).cumsum()[:-1])


def _blanked(column: pl.Series, rows: Ints) -> pl.Series:
    """Return the column with nulls in these rows."""
    return blanked(column, pl.Series(np.isin(np.arange(len(column)), rows)))


def _recoded(cells: Floats, source: Column, target: Column) -> Floats:
    """Translate one fit's codes of labels into another's, which may number them otherwise."""
    if not source.levels:
        return cells
    codes = np.array([target.codes[level] for level in source.levels] + [np.nan])
    return codes[np.nan_to_num(cells, nan=-1).astype(np.intp)]
