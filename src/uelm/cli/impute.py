"""``uelm impute``: fill a table's holes, with an imputer that is learnt or loaded."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from uelm._output import check_further_outputs
from uelm.cli import console
from uelm.cli.options import (
    DEFAULT_LEARNING,
    INFERRED,
    NO_GRID,
    Data,
    File,
    GridFlags,
    Jobs,
    LearningFlags,
    Output,
    Reading,
    Seed,
    Switch,
)
from uelm.messages import InputError
from uelm.workflow.requests import Filling


def impute(
    data: Data,
    /,
    *,
    output: Output = None,
    draws: int | None = None,
    delta: Annotated[tuple[str, ...], Parameter(metavar="COLUMN=SHIFT", show_default=False)] = (),
    interval: Annotated[float | None, Parameter(validator=Number(gt=0, lte=0.99))] = None,
    flag: Switch = False,
    max_gap: Annotated[str | None, Parameter(metavar="LENGTH")] = None,
    save: File = None,
    imputer: File = None,
    report: Annotated[str | None, Parameter(metavar="PAGE")] = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    learning: LearningFlags = DEFAULT_LEARNING,
    gridding: GridFlags = NO_GRID,
    reading: Reading = INFERRED,
) -> None:
    """Fill a table's missing values, once or for multiple imputation.

    A missing number gets its expected value given the rest of its row, and a missing category the
    likeliest one. A censored value such as <0.5 is filled within its limit. Other cells stay as
    they are. There is no need to impute before uelm fit, which takes missing values as they are.

    Examples:
      uelm impute survey.csv -o filled.csv --save survey.uelm --report page.html
      uelm impute later.csv --imputer survey.uelm -o later_filled.csv
      uelm impute survey.csv --draws 20 --bounds score=0:100 -o draws.parquet
      uelm impute log.csv --time hour --max-gap 12h --flag -o filled.csv
      uelm impute tags.csv --time t --every 1h --long tag=value --good quality=Good

    Parameters
    ----------
    draws
        Multiple imputation: write this many randomly filled copies of the table, one below the
        other, numbered in a column named draw.
    delta
        For values that may not be missing at random, shift a column's draws: by a number, as in
        score=2, or by each row's value in another column. Repeatable.
    interval
        Add lower_COLUMN and upper_COLUMN for each numeric column with missing values. They hold
        the true value with this probability, such as 0.9.
    flag
        Add filled_COLUMN for each column with missing values. It is true where one was filled.
    max_gap
        With --time, leave longer gaps empty: a number of time steps, or a time such as 6h.
    save
        Also write the fitted imputer to this file, for use with --imputer.
    imputer
        Apply this saved imputer, and learn nothing from the table.
    report
        Also write an HTML page: drawn values beside observed ones, and how well draws cover cells
        that are hidden on purpose.
    """
    if draws is not None and draws < 1:
        raise ValueError(f"--draws takes 1 or more, not {draws}")
    if delta and not draws:
        raise InputError("shifts random draws", "pass {draws} too", option="delta")
    if interval and draws:
        raise InputError("is for a single imputation", "leave it or {draws} out", option="interval")
    given = [name for name, value in vars(learning).items() if value]
    if save:
        given.append("save")
    if imputer and given:
        raise InputError("is for learning an imputer", "leave it or {imputer} out", option=given[0])

    from uelm.files.writing import check_destination
    from uelm.workflow.filling import impute_file
    from uelm.workflow.impute import apply_imputer, learn_imputer
    from uelm.workflow.saved import SavedImputer, load_as

    check_destination(output, data, imputer)
    check_further_outputs({"save": save, "report": report}, output, data, imputer)
    filling = Filling(
        draws=draws, delta=delta, coverage=interval, flag=flag, max_gap=max_gap, seed=seed
    )
    with console.working(jobs) as terminal:
        if imputer:
            job = apply_imputer(data, reading, gridding, load_as(SavedImputer, imputer), terminal)
        else:
            job = learn_imputer(data, reading, gridding, learning, terminal, seed=seed)
        if save:
            job.saved.save(save)
            console.note_written(save)
        terminal.write(impute_file(job, filling), output)
        if report:
            from uelm.evaluation.draws import check_draws
            from uelm.report.draws import render_draws

            page = render_draws(check_draws(job, seed), Path(job.source.table.name).name, seed)
            console.write_page(page, report)
