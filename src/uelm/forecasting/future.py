"""Looking up the columns that are known ahead, in the user's table of the future."""

from dataclasses import replace

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.names import LabelCodes, match_names
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.forecasting.log import LogReader
from uelm.forecasting.readings import Readings
from uelm.logs.clock import Stamps
from uelm.messages import InputError, InputWarning, counted, listed, quoted


def read_future(
    reader: LogReader, future: Table | None, names: list[str], series: Ints, instants: Floats
) -> tuple[Floats, list[InputWarning]]:
    """Find the known cells at the wanted times, of shape (times, columns), with any warnings.

    ``names`` are those of the log's series. A future with no column of series serves them all.
    """
    columns = reader.schema.columns
    known = [columns[j].name for j in reader.known_ahead]
    if not known:
        if future:
            raise InputError(
                "is for columns that are known ahead", "fit with {known_ahead}", option="future"
            )
        return np.empty((len(series), 0)), []
    if not future:
        raise InputError(f"must give {listed(known)} at the times to be forecast", option="future")

    stamps, cells = _read(reader, future)
    groups: Ints = np.zeros(len(future), np.intp)
    wanted_groups = np.zeros(len(series), np.intp)
    if stamps.names != [""]:
        groups = stamps.series
        codes = LabelCodes(stamps.names)
        wanted_groups = np.array([codes[name] for name in names])[series]
    starts = np.full(len(stamps.names) + 1, min(stamps.instants.min(), instants.min()))
    np.minimum.at(starts, wanted_groups, instants)
    steps = reader.step.between(starts[groups], stamps.instants)
    wanted_steps = reader.step.between(starts[wanted_groups], instants)
    by_column = [Readings(groups, steps, column) for column in cells.T]
    ahead = np.column_stack([each.exactly(wanted_groups, wanted_steps) for each in by_column])

    warnings = []
    for name, lacks in zip(known, np.isnan(ahead).T, strict=True):
        if lacks.all():
            problem = f"has no known value of {quoted(name)} at any time that is to be forecast"
            raise InputError(
                problem, "those are the steps after the table's last row", option="future"
            )
        if lacks.any():
            problem = f"has no known value of {quoted(name)} for {counted(lacks.sum(), 'forecast')}"
            remedy = "they are averaged over what it could be"
            warnings.append(InputWarning(problem, remedy, option="future"))
    return ahead, warnings


def _read(reader: LogReader, future: Table) -> tuple[Stamps, Floats]:
    """Read the future's times and known columns, which it may have in any order among others."""
    columns = reader.schema.columns
    given = [future.name(j) for j in range(len(future.columns))]
    matches = match_names([column.name for column in columns], given)
    places = {j: given.index(matches[c.name]) for j, c in enumerate(columns) if c.name in matches}
    clock = reader.clock
    needed = {*clock.columns, *reader.known_ahead.tolist()} - {clock.series}
    lacking = [columns[j].name for j in sorted(needed - places.keys())]
    if lacking:
        raise InputError(f"lacks {listed(lacking)}", option="future")

    holes = np.full(len(future), np.nan)
    table = Table(
        tuple(future.columns[places[j]] if j in places else holes for j in range(len(columns))),
        zones={j: future.zones[k] for j, k in places.items() if k in future.zones},
    )
    if clock.series not in places:
        clock = replace(clock, series=None)
    known = Schema(tuple(columns[j] for j in reader.known_ahead))
    cells = known.read(Table(tuple(table.columns[j] for j in reader.known_ahead)))
    return clock.stamps(reader.schema, table), cells.at_limits()
