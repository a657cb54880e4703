"""Finding the times and the good readings in a historian's export.

A *channel* is one column of the log that the export holds: a column of the table or, in long
format, one tag's rows.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from uelm._typing import Ints, Mask
from uelm.columns.frames import frame_columns
from uelm.columns.names import fold, label_key
from uelm.columns.schema import Column, Schema, infer_schema, position
from uelm.columns.table import Table, as_table, label, labels
from uelm.logs.clock import Clock, Stamps, find_clock
from uelm.messages import InputError, listed, quoted
from uelm.options import Options


@dataclass(frozen=True)
class Export:
    """A table of readings, and where in it each channel's good ones are."""

    columns: list[nw.Series[Any]]
    clock: Clock
    time: Column
    stamps: Stamps
    channels: dict[str, tuple[int, Ints]]  # by name: the position of a column, and some of its rows

    @classmethod
    def of(
        cls,
        frame: Any,
        index_names: Sequence[str],
        options: Options,
        *,
        long: Sequence[str] | None,
        good: Sequence[Any] | None,
    ) -> "Export":
        """Find the times and the channels of a frame, with the arguments of `on_grid`."""
        columns = frame_columns(frame, index_names)
        table = as_table(frame, index_names)
        if not len(table):
            raise InputError("The table has no rows")
        in_long = [position(table, name, "long") for name in _pair(long, "long")] if long else []
        qualities, is_good = _read_quality(table, good)
        schema, clock = _read_clock(table, options, ignored=in_long + qualities)
        if long:
            tag, value = in_long
            channels = _rows_of_tags(table, tag, value, is_good)
            _refuse_clashes(channels, [columns[j].name for j in clock.columns])
        else:
            others = sorted(set(range(len(columns))) - {*clock.columns, *qualities})
            channels = {columns[j].name: (j, np.flatnonzero(is_good)) for j in others}
        # A date and a time of day become one column, under the name that the user gave.
        name = columns[position(table, options.time, "time")].name
        columns[clock.time] = columns[clock.time].alias(name)
        time = schema.columns[clock.time]
        return cls(columns, clock, time, clock.stamps(schema, table), channels)


def _pair(given: Sequence[Any], option: str) -> Sequence[Any]:
    if isinstance(given, str) or len(given) != 2:
        example = ("tag", "value") if option == "long" else ("quality", "Good")
        raise InputError(f"takes a pair, such as {example}; got {given!r}", option=option)
    return given


def _read_clock(table: Table, options: Options, ignored: list[int]) -> tuple[Schema, Clock]:
    """Find the time and the series. The ``ignored`` columns get no kind, as they are neither."""
    blank = np.full(len(table), np.nan)
    kept = tuple(blank if j in ignored else column for j, column in enumerate(table.columns))
    schema = infer_schema(replace(table, columns=kept), replace(options, periods=None))
    clock = find_clock(schema, table, options)
    if not clock:
        raise InputError("needs a column of times", "pass {time} too", option="every")
    return schema, clock


def _refuse_clashes(tags: Collection[str], names: list[str]) -> None:
    for name in names:
        if name in tags:
            raise InputError(f"A tag is called {quoted(name)}, as a column is", "rename one")


def _read_quality(table: Table, good: Sequence[Any] | None) -> tuple[list[int], Mask]:
    """The position of the column of quality, in a list that may be empty, and the good rows."""
    if not good:
        return [], np.ones(len(table), bool)
    name, wanted = _pair(good, "good")
    j = position(table, name, "good")
    return [j], _are_good(labels(table.columns[j]), wanted)


def _are_good(qualities: list[str | None], wanted: Any) -> Mask:
    """Which qualities are among the wanted ones, in any letter case."""
    wanted = wanted if isinstance(wanted, list | tuple | set) else [wanted]
    keys = {fold(label_key(str(label(quality)))) for quality in wanted}
    present = sorted(filter(None, set(qualities)))
    found = {quality for quality in present if fold(label_key(quality)) in keys}
    if not found:
        raise InputError(f"matches no row; the column holds {listed(present)}", option="good")
    return np.array([quality in found for quality in qualities])


def _rows_of_tags(table: Table, tag: int, value: int, is_good: Mask) -> dict[str, tuple[int, Ints]]:
    """Each tag's good rows, with the tags in the order of their first rows."""
    tags = labels(table.columns[tag])
    if None in tags:
        raise InputError("the row has no tag", column=table.name(tag), row=tags.index(None))
    codes = {name: code for code, name in enumerate(dict.fromkeys(tags))}
    rows = np.flatnonzero(is_good)
    of_row = np.array([codes[name] for name in tags])[rows]
    ends = np.bincount(of_row, minlength=len(codes)).cumsum()
    by_tag = np.split(rows[np.argsort(of_row, kind="stable")], ends[:-1])
    return {str(name): (value, rows) for name, rows in zip(codes, by_tag, strict=True)}
