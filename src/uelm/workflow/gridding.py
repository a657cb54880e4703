"""Putting a file's log on a regular grid, before a command reads it as it reads any table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import polars as pl

from uelm.columns.names import resolve_column, tidy
from uelm.files.echo import limits_as_text
from uelm.files.formats.raw import Cells, Shortcut, joined
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan, scan
from uelm.files.settling import settle
from uelm.logs.export import Export
from uelm.logs.grid import gridded
from uelm.messages import InputError, Note, counted, naming, quoted, warn_about
from uelm.options import Options
from uelm.workflow.fit import open_file
from uelm.workflow.requests import Gridding, Listener


def open_log(
    data: str,
    reading: ReadOptions,
    gridding: Gridding,
    options: Options,
    listener: Listener,
    **choices: Any,
) -> Scan:
    """Scan a table as `open_file` does, on a grid if one is asked for.

    ``options`` gives the time, the series and the periods.
    """
    if not gridding.every:
        for name in (name for name, value in vars(gridding).items() if value):
            raise InputError("needs a step", "pass {every} too", option=name)
        return open_file(data, reading, listener, **choices)

    long = _split(gridding.long, "long", "TAG=VALUE, such as tag=value") if gridding.long else None
    goods = [_split(text, "good", "COLUMN=VALUE, such as quality=Good") for text in gridding.good]
    if len({column for column, _ in goods}) > 1:
        raise InputError("must name the same column each time", option="good")
    good = (goods[0][0], [value for _, value in goods]) if goods else None

    if long:
        table = _open_long(data, reading, long, options, listener)
    else:
        drop = choices.get("drop", ())
        table = open_file(data, reading, listener, drop=drop, training=choices.get("training"))
    frame = pl.DataFrame([limits_as_text(column) for column in table.frame])
    with naming(table.name):
        export = Export.of(frame, (), options, long=long, good=good)
        names = list(export.channels)
        declared = [
            resolve_column(name, [*names, *table.kinds], "categorical")
            for name in reading.categorical
        ]
        channels = {name: export.columns[j][rows] for name, (j, rows) in export.channels.items()}
        if long:
            channels = dict(zip(names, _typed_tags(table, export, reading, declared), strict=True))
        options = replace(options, categorical_features=declared, checks_cells=bool(long))
        regular = gridded(export, channels, gridding.every, options)
    listener.note(Note(f"{counted(frame.height, 'row')} became {len(regular):,} on the grid"))

    cells = _as_cells(regular.to_native(), f"{table.name} on its grid")
    result = scan(cells, ReadOptions(categorical=reading.categorical), **choices)
    warn_about(result.warnings if long else ())
    remembered = replace(table.options, na_values=reading.na_values, limits=reading.limits)
    return replace(result, options=remembered)


def _as_cells(frame: pl.DataFrame, name: str) -> Cells:
    """A frame as the reader takes it. Tags have become its names, and are tidied as a header is."""
    columns = [column.alias(tidy(column.name)) for column in frame]
    return Cells(name, columns, pl.int_range(frame.height, eager=True) + 1, stored=columns)


def _open_long(
    data: str, reading: ReadOptions, long: tuple[str, str], options: Options, listener: Listener
) -> Scan:
    """Scan an export, with its values left as they are.

    The options for single columns speak of tags, so they wait for `_typed_tags`.
    """
    tag, value = long
    labelled = (tag, str(options.series)) if options.series else (tag,)
    reading = replace(reading, categorical=labelled, na_values=(), not_na=(), limits=())
    try:
        return open_file(data, reading, listener, drop=[value])
    except InputError as error:
        if error.option not in ("categorical", "drop"):
            raise
        raise replace(error, option="") from None  # the user gave neither


def _split(text: str, option: str, form: str) -> tuple[str, str]:
    first, _, second = text.partition("=")
    if not first or not second:
        raise InputError(f"takes {form}; got {quoted(text)}", option=option)
    return first, second


def _typed_tags(
    table: Scan, export: Export, reading: ReadOptions, categorical: list[str]
) -> Iterator[nw.Series[Any]]:
    """Read each tag's good values from the file's own cells, as if they were a column of it."""
    cells = joined([chunk.cells(Shortcut()) for chunk in table.raw.chunks])
    reading = replace(reading, date_format=None)  # which is the time's
    columns = []
    for name, (j, rows) in export.channels.items():
        column = table.columns[j]
        context = replace(column.context, options=reading, categorical=categorical, carried=())
        sample = cells.columns[column.position].gather(rows)
        columns.append(replace(column, name=name, sample=sample, context=context))
    for column, rule in zip(columns, settle(columns), strict=True):
        try:
            values = rule.apply(column.sample)
        except InputError as error:
            _, rows = export.channels[column.name]
            place = f"row {cells.rows[int(rows[error.row or 0])]}"
            raise replace(error, place=place, column=column.name, row=None) from None
        yield nw.from_native(limits_as_text(values), series_only=True)
