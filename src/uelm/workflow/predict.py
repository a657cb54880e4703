"""Streaming a table through a saved model.

Each part of the table is answered alone, here or on a cluster's workers. A log's rows depend on
those before them, so its parts are first loaded in order, and each is given the memory that the
earlier ones leave. The signs of drift are added up over the parts, and warned of at the end.
"""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, pairwise
from typing import NamedTuple

from uelm.columns.limits import stacked
from uelm.columns.table import Table
from uelm.engine.cluster import workers
from uelm.files.echo import Echo
from uelm.files.parts import StoredPart
from uelm.logs.model import LogModel, as_log_model
from uelm.logs.parts import LogPart, next_part
from uelm.messages import InputError, InputWarning, naming, quoted, warn_about
from uelm.model.drift import Signs, drift_warnings
from uelm.model.health import WRONG_VALUES_REMEDY, Faults, of_rows
from uelm.model.model import Model
from uelm.workflow.answers import (
    answer_columns,
    check_questions,
    explanation_columns,
    health_columns,
)
from uelm.workflow.matching import Matcher, ModelColumns
from uelm.workflow.reasons import cell_phrases
from uelm.workflow.requests import Questions

_EXPLAINED_AT_ONCE = 512  # rows; explaining is slow enough to deserve a bar that moves
# Within this many cells, a log's rows may come in any order. Their past takes 8 times more.
_LOG_CELLS_AT_ONCE = 4_000_000


class Answered(NamedTuple):
    """One part of the table with its answers, and what it shows of drift and faulty cells."""

    echo: Echo
    signs: Signs
    faults: Faults | None  # None unless the cells were checked


class _LoadedRows(NamedTuple):
    """Consecutive rows of a log, as the model reads them and as they are written out."""

    first_row: int  # in the file's table
    table: Table
    echo: Echo


def predict_file(
    matcher: Matcher, data: str, asked: Questions, scheduler: str | None
) -> Iterator[Echo]:
    """Yield the table with its answers, part by part. Then warn about rows unlike training's."""
    model = matcher.saved.model
    check_questions(matcher.saved, asked, matcher.listener)
    # A log has no place for a row without a time.
    table, columns = matcher.open(data, keeps_empty_rows=not isinstance(model, LogModel))
    parts = table.echoing_parts(_EXPLAINED_AT_ONCE if asked.explain else None)

    signs: list[Signs] = []
    faults: list[Faults] = []
    with workers(scheduler) as pool, naming(table.name):
        results: Iterable[Answered | None]
        if isinstance(model, LogModel):
            log_parts = _log_parts(columns, parts, will_check=asked.check or asked.mend)
            results = pool.map(partial(_answer_log_part, columns, asked), log_parts)
            total = None
        else:
            results = pool.map(partial(_answer_part, columns, asked), parts)
            total = len(parts)
        for answered in matcher.listener.track("Predicting", results, total):
            if answered is None:
                continue
            signs.append(answered.signs)
            if answered.faults:
                faults.append(answered.faults)
            yield answered.echo

    present = [None if name in table.absent else name for name in columns.names]
    all_faults = reduce(operator.add, faults) if faults else None
    findings = drift_warnings(model.profile, reduce(operator.add, signs), present, all_faults)
    warn_about(_with_mending(finding, asked).within(table.name) for finding in findings)


def _with_mending(finding: InputWarning, asked: Questions) -> InputWarning:
    """Point a warning about a column's suspect cells to the flag that deals with them."""
    if finding.remedy != WRONG_VALUES_REMEDY or not finding.cells:
        return finding
    if asked.mend:
        return replace(finding, remedy="those values were taken as missing")
    return replace(finding, remedy="if those values are wrong, pass {mend} to take them as missing")


def _answer_part(columns: ModelColumns, asked: Questions, part: StoredPart) -> Answered | None:
    """Load and answer a part whose rows stand alone. An empty part gives `None`."""
    frame, echo = part.load_with_echo()
    if frame.is_empty():
        return None
    table = columns.table(frame)
    return _answer(columns, asked, table, echo, model=columns.saved.model, rows=slice(None))


def _log_parts(
    columns: ModelColumns, parts: Sequence[StoredPart], will_check: bool
) -> Iterator[tuple[LogPart, Echo]]:
    """Yield a log's parts in order, each with all that it takes to answer it alone."""
    model = as_log_model(columns.saved.model)
    part = None
    for current, following in pairwise(chain(_load_log(columns, parts), [None])):
        if current:
            following_table = following.table if following else None
            with naming("", partial(operator.add, current.first_row)):
                part = next_part(model, part, current.table, following_table, will_check=will_check)
            yield part, current.echo


def _load_log(columns: ModelColumns, parts: Sequence[StoredPart]) -> Iterator[_LoadedRows]:
    """Load a log's parts, joining them until they have `_LOG_CELLS_AT_ONCE` cells."""
    model = as_log_model(columns.saved.model)
    first_row = 0
    pieces = []
    for part in parts:
        pieces.append(part.load_with_echo())
        n_rows = sum(frame.height for frame, _ in pieces)
        is_enough = n_rows * len(columns.names) >= _LOG_CELLS_AT_ONCE
        if n_rows and (is_enough or part is parts[-1]):
            frames, echoes = zip(*pieces, strict=True)
            with naming("", partial(operator.add, first_row)):
                table = columns.table(stacked(frames))
                # Refuse a bad time or series here, where its row's number is known.
                model.memory.dynamics.clock.stamps(model.schema, table)
            yield _LoadedRows(first_row, table, Echo.joined(echoes))
            first_row += n_rows
            pieces = []


def _answer_log_part(
    columns: ModelColumns, asked: Questions, given: tuple[LogPart, Echo]
) -> Answered:
    """Answer a part of a log, from the memory that the earlier parts leave."""
    part, echo = given
    model = replace(as_log_model(columns.saved.model), memory=part.memory)
    return _answer(columns, asked, part.table, echo, model=model, rows=part.asked)


def _answer(
    columns: ModelColumns, asked: Questions, table: Table, echo: Echo, *, model: Model, rows: slice
) -> Answered:
    """Add the answers for some ``rows`` of a table to their echo.

    The table's other rows, which only a log has, come from neighbouring parts and share their
    times with these.
    """
    cells = model.schema.read(table)
    signs = model.signs(table[rows], cells[rows])
    checks = []
    faults = None
    if asked.check or asked.mend:
        health, faults = model.check(table, cells, rows)
        checks = health_columns(columns.names, of_rows(health, rows))
        cells = cells.hiding(health.suspect & asked.mend)
    cells = model.prepare(table, cells, rows)
    answers = list(answer_columns(columns.saved, cells, columns.names, asked))
    if asked.explain:
        phrases = cell_phrases(model, cells, table[rows], echo, columns.names)
        answers += explanation_columns(columns.saved, cells, columns.names, asked, phrases)
    added = [column.alias(asked.prefix + column.name) for column in (*answers, *checks)]
    _check_distinct([*echo.values.columns, *(column.name for column in added)])
    return Answered(replace(echo, values=echo.values.hstack(added)), signs, faults)


def _check_distinct(names: Sequence[str]) -> None:
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise InputError(
            f"the output would have two columns named {quoted(name)}",
            "rename the added ones, as with {prefix:new_}",
        )
