"""``uelm impute``"""

from uelm.cli import console
from uelm.cli.options import INFERRED, ColumnNames, Data, Jobs, Output, Reading, Seed, Switch


def impute(
    data: Data,
    /,
    *,
    output: Output = None,
    draws: int | None = None,
    drop: ColumnNames = (),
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

    Parameters
    ----------
    draws
        Write this many random completions, one below the other, numbered in a column named draw.
    drop
        A column to pass through, neither used nor filled. Repeatable.
    keep_outliers
        Take every value as true, even a lone one that is far from all others.
    """
    if draws is not None and draws < 1:
        raise ValueError(f"--draws takes 1 or more, not {draws}")

    from uelm.files.writing import check_destination
    from uelm.workflow.impute import impute_file

    check_destination(output, data)
    arguments = {"random_state": seed, "outliers": "keep" if keep_outliers else "auto"}
    with console.working(jobs) as terminal:
        terminal.write(impute_file(data, reading, drop, draws, arguments, terminal), output)
