"""An imputer's draws beside what was observed, and beside cells that were hidden on purpose."""

from typing import NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_censored
from uelm.columns.schema import Column
from uelm.columns.table import Table, as_table
from uelm.imputation.ensemble import DrawKey
from uelm.imputation.imputer import Imputer
from uelm.workflow.impute import Imputation

COVERAGE, HIDDEN_SHARE = 0.9, 0.1
N_DRAWS = 39  # so that the second least and the second greatest hold exactly that coverage
_SHOWN_DRAWS = 10
_MOST_ROWS, _MOST_TIED_ROWS = 5000, 20_000


class ColumnDraws(NamedTuple):
    column: Column
    observed: Floats
    drawn: Floats  # for its holes or, where it has none, for its hidden cells
    beyond: Floats  # drawn for its censored cells
    n_holes: int
    n_censored: int
    covered: Mask  # for each hidden cell


class DrawCheck(NamedTuple):
    columns: list[ColumnDraws]
    n_rows: int
    is_refitted: bool  # whether the imputer that drew the hidden cells never saw them


def check_draws(job: Imputation, seed: int) -> DrawCheck:
    frame, imputer, step = job.source.overview.sample, job.saved.model, job.source.listener.step
    rng, rows = np.random.default_rng(seed), np.arange(min(frame.height, _MOST_TIED_ROWS))
    if not imputer.ties_rows:
        rows = np.sort(rng.permutation(frame.height)[:_MOST_ROWS])
    roles = [
        *(imputer.clock.columns if imputer.clock else []),
        imputer.traits and imputer.traits.series,
    ]
    judged = {j: name for j, name in enumerate(job.names) if name and j not in roles}
    step("Drawing for the report")
    cells = imputer.schema.read(table := as_table(job.arranged(frame[rows])))
    drawn = _draws(imputer, table, np.isnan(cells), seed, _SHOWN_DRAWS)
    hidden = ~np.isnan(cells) & (rng.random(cells.shape) < HIDDEN_SHARE)
    hidden &= np.isin(np.arange(cells.shape[1]), list(judged))
    shown = frame.with_columns(
        _blanked(frame[name], rows[hidden[:, j]]) for j, name in judged.items()
    )
    step("Drawing cells that are hidden on purpose")
    rival = job.learner(shown)[0] if job.learner else imputer
    redrawn = _draws(rival, as_table(job.arranged(shown[rows])), hidden, seed, N_DRAWS)

    def describe(j: int) -> ColumnDraws:
        column, own, holes = imputer.schema.columns[j], cells[:, j], np.isnan(cells[:, j])
        guesses = _recoded(redrawn[j], rival.schema.columns[j], column)
        limits = is_censored(own[holes])
        return ColumnDraws(
            column=column,
            observed=own[~holes],
            drawn=(drawn[j][:, ~limits] if holes.any() else guesses).ravel(),
            beyond=drawn[j][:, limits].ravel(),
            n_holes=int((~limits).sum()),
            n_censored=int(limits.sum()),
            covered=covers(guesses, own[hidden[:, j]], column.kind in ("category", "boolean")),
        )

    return DrawCheck(list(map(describe, judged)), len(rows), bool(job.learner))


def covers(draws: Floats, truths: Floats, are_labels: bool) -> Mask:
    """Whether each truth is in its draws' central range, or among their commonest labels."""
    if not are_labels:
        outer = round((1 - COVERAGE) / 2 * (len(draws) + 1))
        low, high = np.sort(draws, axis=0)[[outer - 1, -outer]]
        rounding = 1e-9 * np.abs(truths)
        return np.asarray((low - rounding <= truths) & (truths <= high + rounding))
    counts, hits = np.sum([draws == own for own in draws], axis=0), (draws == truths).sum(axis=0)
    return np.asarray((counts > hits).mean(axis=0) < COVERAGE)


def _draws(imputer: Imputer, table: Table, wanted: Mask, seed: int, count: int) -> list[Floats]:
    """For each column, of shape (draws, its wanted cells)."""
    keys = [DrawKey(seed, draw) for draw in range(count)]
    each = [own.T[wanted.T] for own in imputer.filled(table, imputer.schema.read(table), keys)]
    return np.hsplit(np.array(each), wanted.sum(axis=0).cumsum()[:-1])


def _blanked(column: pl.Series, rows: Ints) -> pl.Series:
    return column.set(pl.Series(np.isin(np.arange(len(column)), rows)), None)


def _recoded(cells: Floats, source: Column, target: Column) -> Floats:
    """Another fit may have numbered the labels otherwise."""
    if not source.levels:
        return cells
    codes = np.array([target.codes[level] for level in source.levels] + [np.nan])
    return codes[np.nan_to_num(cells, nan=-1).astype(np.intp)]
