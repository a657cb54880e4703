"""Stream a table through a saved model."""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from uelm.columns.table import Table
from uelm.engine.cluster import workers
from uelm.files.echo import Echo
from uelm.files.parts import StoredPart
from uelm.messages import InputError, naming, quoted, warn_about
from uelm.model.drift import Signs, drift_warnings
from uelm.model.health import Faults, Health
from uelm.model.model import Model
from uelm.model.parts import LogPart, next_part
from uelm.workflow.answers import answer_columns, check_questions, health_columns
from uelm.workflow.matching import Matcher, ModelColumns
from uelm.workflow.requests import Questions

_EXPLAINED_AT_ONCE = 512  # rows; explaining is slow enough to deserve a bar that moves
_LOG_CELLS_AT_ONCE = 4_000_000  # whose rows may come in any order; their past takes 8 times more


class Answered(NamedTuple):
    echo: Echo
    signs: Signs
    faults: Faults | None


def predict_file(
    matcher: Matcher, data: str, asked: Questions, scheduler: str | None
) -> Iterator[Echo]:
    """The table with its answers, part by part. Then warn about rows unlike training's."""
    model, signs, faults = matcher.saved.model, [], list[Faults]()
    check_questions(matcher.saved, asked, matcher.listener)
    # A log has no place for a row without a time.
    table, columns = matcher.open(data, keeps_empty_rows=not model.memory)
    parts = table.echoing_parts(_EXPLAINED_AT_ONCE if asked.explain else None)
    with workers(scheduler) as pool, naming(table.name):
        results = (
            pool.map(partial(_answer_log_part, columns, asked), _log_parts(columns, parts))
            if model.memory
            else pool.map(partial(_answer_part, columns, asked), parts)
        )
        total = None if model.memory else len(parts)
        for own in filter(None, matcher.listener.track("Predicting", results, total)):
            signs.append(own.signs)
            faults += filter(None, [own.faults])
            yield own.echo
    present = [None if name in table.absent else name for name in columns.names]
    all_faults = reduce(operator.add, faults) if faults else None
    findings = drift_warnings(model.profile, reduce(operator.add, signs), present, all_faults)
    warn_about(finding.within(table.name) for finding in findings)


class _Loaded(NamedTuple):
    first_row: int
    table: Table
    echo: Echo


def _log_parts(
    columns: ModelColumns, parts: Sequence[StoredPart]
) -> Iterator[tuple[LogPart, Echo]]:
    part, loaded = None, _load_log(columns, parts)
    for own, later in pairwise(chain(loaded, [None])):
        if own:
            with naming("", partial(operator.add, own.first_row)):
                part = next_part(columns.saved.model, part, own.table, later and later.table)
            yield part, own.echo


def _load_log(columns: ModelColumns, parts: Sequence[StoredPart]) -> Iterator[_Loaded]:
    first_row, pieces = 0, []
    for part in parts:
        pieces.append(part.load_with_echo())
        n_rows = sum(frame.height for frame, _ in pieces)
        if n_rows and (part is parts[-1] or n_rows * len(columns.names) >= _LOG_CELLS_AT_ONCE):
            frames, echoes = zip(*pieces, strict=True)
            with naming("", partial(operator.add, first_row)):
                columns.saved.model.stamps(table := columns.table(pl.concat(frames)))
            yield _Loaded(first_row, table, Echo.joined(echoes))
            first_row, pieces = first_row + n_rows, []


def _answer_log_part(
    columns: ModelColumns, asked: Questions, given: tuple[LogPart, Echo]
) -> Answered:
    part, echo = given
    model = replace(columns.saved.model, memory=part.memory)
    return _answer(columns, asked, model, part.table, part.own, echo)


def _answer_part(columns: ModelColumns, asked: Questions, part: StoredPart) -> Answered | None:
    frame, echo = part.load_with_echo()
    if frame.is_empty():
        return None
    return _answer(columns, asked, columns.saved.model, columns.table(frame), slice(None), echo)


def _answer(
    columns: ModelColumns, asked: Questions, model: Model, table: Table, own: slice, echo: Echo
) -> Answered:
    cells, checks, faults = model.schema.read(table), [], None
    signs = model.signs(table[own], cells[own])
    if asked.check or asked.mend:
        whole = model.check(table, cells)
        health = Health(whole.suspect[own], whole.surprise[own], whole.expected[own], [])
        checks, faults = health_columns(columns.names, health), model.faults(cells[own], health)
        cells = np.where(whole.suspect & asked.mend, np.nan, cells)
    answers = answer_columns(
        columns.saved, model.with_past(table, cells, own), columns.names, asked
    )
    added = [new.alias(asked.prefix + new.name) for new in (*answers, *checks)]
    [(name, count)] = Counter([*echo.values.columns, *(new.name for new in added)]).most_common(1)
    if count > 1:
        raise InputError(
            f"the output would have two columns named {quoted(name)}",
            "set the added ones apart, as with {prefix:new_}",
        )
    return Answered(replace(echo, values=echo.values.hstack(added)), signs, faults)
