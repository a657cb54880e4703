"""``uelm impute``"""

from typing import Annotated

from cyclopts import Parameter

from uelm.cli import console
from uelm.cli.options import (
    INFERRED,
    ColumnName,
    ColumnNames,
    Data,
    Jobs,
    Output,
    Periods,
    Reading,
    Seed,
    Switch,
)
from uelm.workflow.requests import Filling


def impute(
    data: Data,
    /,
    *,
    output: Output = None,
    draws: int | None = None,
    drop: ColumnNames = (),
    time: ColumnName = None,
    series: ColumnName = None,
    period: Periods = (),
    flag: Switch = False,
    max_gap: Annotated[str | None, Parameter(metavar="LENGTH")] = None,
    keep_outliers: Switch = False,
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
      uelm impute log.csv --time hour --max-gap 12h --flag -o filled.csv

    Parameters
    ----------
    draws
        Write this many random completions, one below the other, numbered in a column named draw.
    drop
        A column to pass through, neither used nor filled. Repeatable.
    time
        The column that orders a log's rows. Gaps are then filled from both sides too.
    series
        With --time, a column that tells parallel logs apart, such as a station or a patient.
    period
        A column that wraps round, and after how much, such as wind=360. Repeatable.
    flag
        Add filled_COLUMN for each column with holes, which is true where a cell was filled.
    max_gap
        With --time, leave longer gaps empty: a number of the log's steps, or a time such as 6h.
    keep_outliers
        Take every value as true, even a lone one that is far from all others.
    """
    if draws is not None and draws < 1:
        raise ValueError(f"--draws takes 1 or more, not {draws}")

    from uelm.files.writing import check_destination
    from uelm.workflow.impute import impute_file

    check_destination(output, data)
    arguments = {"random_state": seed, "outliers": "keep" if keep_outliers else "auto"}
    asked = Filling(
        draws=draws, drop=drop, time=time, series=series, period=period, flag=flag, max_gap=max_gap
    )
    with console.working(jobs) as terminal:
        terminal.write(impute_file(data, reading, asked, arguments, terminal), output)
