"""A log that comes in parts gets the answers that it would get whole."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from uelm.columns.table import Table
from uelm.dynamics.clock import Moments
from uelm.messages import InputError
from uelm.model.memory import Memory
from uelm.model.model import Model


class LogPart(NamedTuple):
    """All that it takes to answer some rows of a log."""

    memory: Memory  # as the earlier parts leave it
    table: Table  # the rows, between those of the parts beside them that share their times
    own: slice
    reached: Mapping[str, float]  # each series' latest instant so far


def next_part(model: Model, earlier: LogPart | None, rows: Table, later: Table | None) -> LogPart:
    """``later`` holds the rows of the part after this one."""
    memory, before, reached = model.require_memory(), rows[:0], {}
    if earlier:
        memory = earlier.memory.passed(
            model.schema.read(earlier.table), earlier.memory.stamps(model.schema, earlier.table)
        )
        before, reached = earlier.table[: earlier.own.stop], dict(earlier.reached)
    table = rows.concatenate([before, rows, later or rows[:0]])
    stamps, own = model.stamps(table), slice(len(before), len(before) + len(rows))
    names, series, instants = stamps.where(own)
    ends = np.array([reached.get(name, -np.inf) for name in names])
    if side_by_side := memory.dynamics.side_by_side:
        ends[:] = max(reached.values(), default=-np.inf)
    if (early := instants < ends[series]).any():
        problem = "a log that is read in parts must be in order of time, and this row is not"
        raise InputError(problem, "sort the rows by time", row=int(early.argmax()))
    np.maximum.at(ends, series, instants)
    keys = stamps.instants if side_by_side else Moments.of(stamps).of_row
    kept = np.flatnonzero(np.isin(keys, keys[own]))
    first = int(np.searchsorted(kept, own.start))
    reached |= dict(zip(names, ends.tolist(), strict=True))
    return LogPart(memory, table[kept], slice(first, first + len(rows)), reached)
