"""Fill the holes of a table in a file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
from uelm.files.echo import Echo
from uelm.files.options import ReadOptions
from uelm.imputation.fit import fit_imputer
from uelm.messages import InputError, InputWarning, Note, counted, listed, naming, warn_about
from uelm.workflow.fit import open_file
from uelm.workflow.requests import Listener

_DRAW = "draw"


def impute_file(
    data: str,
    reading: ReadOptions,
    drop: Sequence[str],
    n_draws: int | None,
    arguments: Mapping[str, Any],
    listener: Listener,
) -> Iterator[Echo]:
    """One best guess, or each of some numbered draws."""
    table = open_file(data, reading, listener, drop=drop)
    frames, echoes = zip(*(part.load_with_echo() for part in table.echoing_parts()), strict=True)
    frame, echo, names = pl.concat(frames), Echo.joined(echoes), table.used
    with naming(table.name):
        if n_draws and _DRAW in table.kinds:
            raise InputError(f"adds a column {_DRAW!r}", "rename the table's", option="draws")
        declared = {resolve_column(own, table.kinds, "categorical") for own in reading.categorical}
        listener.step("Learning the columns")
        X, seed = frame[names], arguments["random_state"]
        arguments = {**arguments, "categorical_features": [n for n in names if n in declared]}
        imputer, findings = fit_imputer(cells := as_table(X), arguments, seed)
        warn_about(finding.within(table.name) for finding in findings)
        listener.step("Filling holes")
        filled = imputer.complete(X, cells, n_draws, seed)
    for number, columns in enumerate(filled, 1):
        values = echo.filled(columns)
        numbered = values.insert_column(0, pl.lit(number).alias(_DRAW)) if n_draws else values
        yield Echo(numbered, echo.texts)
    count = sum(X.null_count().row(0)) - sum(filled[0].null_count().row(0))
    listener.note(Note(f"filled {counted(count, 'hole')}"))
    if left := [column.name for column in filled[0] if column.has_nulls()]:
        kept = "ids, free text and empty columns stay as they are"
        InputWarning(f"holes remain in {listed(left)}: {kept}").warn()
