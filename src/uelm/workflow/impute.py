"""Fill the holes of a table in a file."""

from collections.abc import Iterator, Sequence

import polars as pl

from uelm.columns.names import resolve_column
from uelm.columns.table import as_table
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
    seed: int,
    listener: Listener,
) -> Iterator[pl.DataFrame]:
    """One best guess, or each of some numbered draws."""
    table = open_file(data, reading, listener, drop=drop)
    frame, names = table.frame, table.used
    with naming(table.name):
        if n_draws and _DRAW in table.kinds:
            raise InputError(f"adds a column {_DRAW!r}", "rename the table's", option="draws")
        declared = {resolve_column(own, table.kinds, "categorical") for own in reading.categorical}
        listener.step("Learning the columns")
        X, arguments = frame[names], {"categorical_features": [n for n in names if n in declared]}
        imputer, findings = fit_imputer(cells := as_table(X), arguments, seed)
        warn_about(finding.within(table.name) for finding in findings)
        listener.step("Filling holes")
        filled = imputer.complete(X, cells, n_draws, seed)
    for number, columns in enumerate(filled, 1):
        whole = frame.with_columns(*columns)
        yield whole.insert_column(0, pl.lit(number).alias(_DRAW)) if n_draws else whole
    count = sum(X.null_count().row(0)) - sum(filled[0].null_count().row(0))
    listener.note(Note(f"filled {counted(count, 'hole')}"))
    if left := [column.name for column in filled[0] if column.has_nulls()]:
        kept = "ids, free text and empty columns stay as they are"
        InputWarning(f"holes remain in {listed(left)}: {kept}").warn()
