"""``uelm impute``"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from uelm.cli import console
from uelm.cli.options import INFERRED, ColumnNames, Data, Jobs, Output, Reading, Seed
from uelm.cli.paths import check_table_output
from uelm.files import TableError, resolve_column
from uelm.files.names import counted, listed

if TYPE_CHECKING:
    import polars as pl

_DRAW = "draw"


def impute(
    data: Data,
    /,
    *,
    output: Output = None,
    draws: int | None = None,
    drop: ColumnNames = (),
    seed: Seed = 0,
    jobs: Jobs = -1,
    reading: Reading = INFERRED,
) -> None:
    """Fill a table's holes, once or several times.

    Each hole gets its conditional mean or its likeliest label, and other cells stay as they are.
    There is no need to impute before uelm fit, which makes better use of the holes.

    Examples:
      uelm impute survey.csv -o filled.csv
      uelm impute survey.csv --draws 20 --drop respondent -o draws.parquet

    Parameters
    ----------
    draws
        Write this many random completions, one below the other, numbered in a column named draw.
    drop
        A column to pass through, neither used nor filled. Repeatable.
    """
    if draws is not None and draws < 1:
        raise ValueError(f"--draws takes 1 or more, not {draws}")
    check_table_output(output, data)

    from uelm.cli.dataset import announce
    from uelm.cli.library import library_messages
    from uelm.estimators.imputer import MixtureImputer
    from uelm.files import read, write_table

    with console.progress("Reading"):
        table = read(data, reading.options, drop=drop)
    announce(table)
    if draws and _DRAW in table.kinds:
        raise TableError(f"--draws adds a column {_DRAW!r}; rename the table's", file=table.name)
    names = [name for name in table.kinds if name not in table.carried]
    if not names:
        raise TableError("every column is dropped", file=table.name)
    declared = {resolve_column(n, table.kinds, flag="--categorical") for n in reading.categorical}
    categorical = [name for name in names if name in declared]
    imputer = MixtureImputer(categorical_features=categorical, random_state=seed, n_jobs=jobs)
    X = table.frame[names]
    with library_messages(table.name), console.progress("Learning the columns") as bar:
        imputer.fit(X)
        bar.describe("Filling holes")
        filled = imputer.sample(X, draws) if draws else [imputer.transform(X)]
    write_table(_in_place(table.frame, filled, numbered=draws is not None), output)
    _summarise(X, filled[0])
    console.note_written(output)


def _in_place(
    frame: "pl.DataFrame", filled: Sequence["pl.DataFrame"], numbered: bool
) -> Iterator["pl.DataFrame"]:
    import polars as pl

    for number, columns in enumerate(filled, 1):
        whole = frame.with_columns(*columns)
        yield whole.insert_column(0, pl.lit(number).alias(_DRAW)) if numbered else whole


def _summarise(before: "pl.DataFrame", after: "pl.DataFrame") -> None:
    count = sum(before.null_count().row(0)) - sum(after.null_count().row(0))
    console.note(f"filled {counted(count, 'hole')}")
    if left := [column.name for column in after if column.has_nulls()]:
        console.warn(
            f"holes remain in {listed(left)}: ids, free text and empty columns stay as they are"
        )
