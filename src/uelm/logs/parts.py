"""A log that comes in parts gets the answers that it would get whole.

Each part is answered with the memory that the earlier parts leave. Rows that share a timestamp
inform each other, so a part borrows those from the parts on both sides of it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uelm.columns.table import Table
from uelm.logs.clock import Timeline
from uelm.logs.memory import Memory
from uelm.logs.model import LogModel
from uelm.messages import InputError


class LogPart(NamedTuple):
    """All that it takes to answer some rows of a log."""

    memory: Memory  # as the earlier parts leave it
    table: Table  # the rows, between those that are borrowed
    asked: slice  # the part's rows in that table
    reached: Mapping[str, float]  # each series' latest instant so far


def next_part(
    model: LogModel,
    earlier: LogPart | None,
    rows: Table,
    later: Table | None,
    *,
    will_check: bool = False,
) -> LogPart:
    """Prepare the ``rows`` that follow the ``earlier`` part and precede the ``later`` rows.

    A row that is out of order is refused. Sensors are watched only if the caller ``will_check``.
    """
    schema = model.schema
    memory = model.memory
    passed = memory
    before = rows[:0]
    reached: dict[str, float] = {}
    if earlier:
        earlier_stamps = earlier.memory.stamps(schema, earlier.table)
        passed = earlier.memory.passed(schema.read(earlier.table), earlier_stamps)
        before = earlier.table[: earlier.asked.stop]
        reached = dict(earlier.reached)
        if will_check:
            stamps = earlier_stamps.where(slice(earlier.asked.stop))
            watched = replace(model, memory=earlier.memory).watch(schema.read(before), stamps)
            passed = replace(passed, watches=watched.watches)
    table = rows.concatenate([before, rows, later or rows[:0]])
    asked = slice(len(before), len(before) + len(rows))
    # The table starts with the earlier part, so its times of day follow on from that one's memory.
    stamps = (earlier.memory if earlier else memory).stamps(schema, table)

    names, series, instants = stamps.where(asked)
    side_by_side = memory.dynamics.side_by_side
    ends = np.array([reached.get(name, -np.inf) for name in names])
    if side_by_side:
        ends[:] = max(reached.values(), default=-np.inf)
    is_early = instants < ends[series]
    if is_early.any():
        problem = (
            "a time series that is too large to sort must be in order of time, and this row is not"
        )
        raise InputError(problem, "sort the rows by time", row=int(is_early.argmax()))
    np.maximum.at(ends, series, instants)
    reached |= dict(zip(names, ends.tolist(), strict=True))

    times = stamps.instants if side_by_side else Timeline.of(stamps).of_row
    kept = np.flatnonzero(np.isin(times, times[asked]))
    first = int(np.searchsorted(kept, asked.start))
    return LogPart(passed, table[kept], slice(first, first + len(rows)), reached)
