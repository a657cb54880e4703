"""Fill the holes of a table in a file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
from uelm.columns.zones import DAY
from uelm.files.echo import Echo
from uelm.files.options import ReadOptions
from uelm.files.reading import Scan
from uelm.imputation.fit import fit_imputer
from uelm.messages import (
    InputError,
    InputWarning,
    Note,
    counted,
    listed,
    naming,
    quoted,
    warn_about,
)
from uelm.workflow.assignments import read_periods
from uelm.workflow.fit import open_file
from uelm.workflow.logs import note_if_log, with_series
from uelm.workflow.requests import Filling, Listener

_DRAW, _FILLED = "draw", "filled_"
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY}


def impute_file(
    data: str,
    reading: ReadOptions,
    asked: Filling,
    arguments: Mapping[str, Any],
    listener: Listener,
) -> Iterator[Echo]:
    """One best guess, or each of some numbered draws."""
    longest, reading = _read_gap(asked), with_series(reading, asked.series)
    table = open_file(data, reading, listener, drop=asked.drop)
    frames, echoes = zip(*(part.load_with_echo() for part in table.echoing_parts()), strict=True)
    X, echo = pl.concat(frames)[table.used], Echo.joined(echoes)
    if not asked.time:
        note_if_log(X, listener, "to fill its gaps from both sides, pass {time}")
    with naming(table.name):
        holed = [own.name for own in X if own.has_nulls() and asked.flag]
        _check_new_names(table, "draws", [_DRAW] * bool(asked.draws))
        _check_new_names(table, "flag", [_FILLED + name for name in holed])
        listener.step("Learning the columns")
        arguments, seed = {**arguments, **_roles(table, reading, asked)}, arguments["random_state"]
        imputer, findings = fit_imputer(cells := as_table(X), arguments, seed)
        warn_about(finding.within(table.name) for finding in findings)
        listener.step("Filling holes")
        too_long = imputer.long_gaps(cells, *longest) if longest else np.zeros(X.shape, bool)
        for number, filled in enumerate(
            imputer.complete(X, cells, asked.draws, seed, ~too_long), 1
        ):
            flags = [
                (X[name].is_null() & filled[name].is_not_null()).alias(_FILLED + name)
                for name in holed
            ]
            values = echo.filled(filled).hstack(flags)
            numbered = (
                values.insert_column(0, pl.lit(number).alias(_DRAW)) if asked.draws else values
            )
            yield Echo(numbered, echo.texts)
    count = sum(X.null_count().row(0)) - sum(filled.null_count().row(0))
    left_empty = f", and left {too_long.sum():,} in longer gaps" * bool(longest)
    listener.note(Note(f"filled {counted(count, 'hole')}{left_empty}"))
    if left := [
        own.name
        for own, n in zip(filled, too_long.sum(axis=0), strict=True)
        if own.null_count() > n
    ]:
        kept = "ids, free text and empty columns stay as they are"
        InputWarning(f"holes remain in {listed(left)}: {kept}").warn()


def _roles(table: Scan, reading: ReadOptions, asked: Filling) -> dict[str, Any]:
    """As an estimator's arguments."""
    declared = {resolve_column(own, table.kinds, "categorical") for own in reading.categorical}
    return {
        "categorical_features": [name for name in table.used if name in declared],
        "time": asked.time,
        "series": asked.series,
        "periods": read_periods(asked.period, table.used),
    }


def _check_new_names(table: Scan, option: str, names: Sequence[str]) -> None:
    if taken := [name for name in names if name in table.kinds]:
        raise InputError(f"adds a column {quoted(taken[0])}", "rename the table's", option=option)


def _read_gap(asked: Filling) -> tuple[float, bool] | None:
    """The longest gap to fill, and whether that is in seconds."""
    if asked.max_gap is None:
        return None
    if not asked.time:
        raise InputError("is for a log", "pass {time} too", option="max_gap")
    if not (
        found := re.fullmatch(rf"\s*([0-9]*\.?[0-9]+)\s*({'|'.join(_SECONDS)})?\s*", asked.max_gap)
    ):
        problem = f"takes a number of steps, or a time in {', '.join(_SECONDS)}, such as 6h"
        raise InputError(f"{problem}; got {quoted(asked.max_gap)}", option="max_gap")
    return float(found[1]) * _SECONDS.get(found[2], 1), bool(found[2])
