"""``uelm predict``: a table's rows with a saved model's answers beside them."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from uelm.cli import console
from uelm.cli.options import (
    INFERRED,
    ColumnNames,
    Data,
    Jobs,
    Output,
    Reading,
    Scheduler,
    Switch,
    Times,
)
from uelm.workflow.requests import Questions


def predict(
    model: str,
    data: Data,
    /,
    *,
    output: Output = None,
    interval: float | None = None,
    per_class: Annotated[bool | None, Parameter(negative="--no-per-class")] = None,
    quantile: Annotated[tuple[float, ...], Parameter(metavar="Q", show_default=False)] = (),
    threshold: Annotated[str | None, Parameter(metavar="P")] = None,
    at: Times = (),
    suggest: Switch = False,
    cost: Annotated[tuple[str, ...], Parameter(metavar="COLUMN=COST", show_default=False)] = (),
    explain: Switch = False,
    check: Switch = False,
    mend: Switch = False,
    recalibrate: Annotated[str | None, Parameter(metavar="FILE")] = None,
    target: ColumnNames = (),
    prefix: Annotated[str, Parameter(metavar="TEXT", show_default=False)] = "",
    allow_absent: Switch = False,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    reading: Reading = INFERRED,
) -> None:
    """Apply a saved model: write a table again, with a prediction for each row.

    Columns are matched by name, and any of them may have missing values.

    Examples:
      uelm predict plant.uelm today.csv
      uelm predict plant.uelm today.csv --interval 0.9 --suggest -o today.xlsx
      uelm predict plant.uelm today.csv --check
      uelm predict loans.uelm new.csv --threshold 0.2 --interval 0.9 --explain
      uelm predict survival.uelm patients.csv --at 365 --at 1825
      uelm predict plant.uelm today.csv --interval 0.9 --recalibrate recent.csv

    Parameters
    ----------
    model
        A file from uelm fit, or from a model's save() in Python.
    interval
        Add a prediction interval, or a set of classes, that holds the true value with this
        probability, such as 0.9.
    per_class
        By default, the sets of --interval reach that probability for each class.
        --no-per-class gives smaller sets, which may miss a rare class.
    quantile
        Add the value that the target stays under with this probability. Repeatable.
    threshold
        Predict the positive class when its probability is at least this. Of two classes, that is 1
        or true, or else the rarer. Name another class as in late=0.2.
    at
        For a survival model, add the chance of having had no event by this time. Repeatable.
        --explain and --suggest then refer to the risk by the first time given.
    suggest
        Add measure_next: which of the row's missing values would help the prediction most.
    cost
        What measuring a column costs, such as mri=400; 1 by default. --suggest then goes by the
        gain for each unit of cost. Repeatable.
    explain
        Add base_value, each column's Shapley value, and the three strongest reasons in words.
        Of two classes, the positive one is explained.
    check
        Add suspect: the columns whose value disagrees with the rest of the row. The values that
        were expected there are added too.
    mend
        As --check, and predict as if the suspect values were missing.
    recalibrate
        Renew the intervals first, from this table of recent rows with known targets.
    target
        The target's column in the table of --recalibrate, if the model does not know its name.
    prefix
        Put this before the name of each added column.
    allow_absent
        If the table lacks one of the model's columns, treat its values as missing.
    """
    questions = Questions(
        coverage=interval,
        per_class=per_class,
        quantiles=tuple(dict.fromkeys(quantile)),
        threshold=threshold,
        at=tuple(dict.fromkeys(at)),
        suggest=suggest,
        costs=cost,
        explain=explain,
        check=check,
        mend=mend,
        prefix=prefix,
    )
    _check_flags(questions, recalibrate, target)

    from uelm.files.writing import check_destination
    from uelm.workflow.matching import Matcher
    from uelm.workflow.predict import predict_file
    from uelm.workflow.saved import SavedModel, load_as
    from uelm.workflow.update import recalibrate_file

    check_destination(output, model, data, recalibrate)
    with console.working(jobs) as terminal:
        saved = load_as(SavedModel, model)
        matcher = Matcher(saved, reading, terminal, allow_absent=allow_absent, named_targets=target)
        if recalibrate:
            matcher = replace(matcher, saved=recalibrate_file(matcher, recalibrate, target))
        terminal.write(predict_file(matcher, data, questions, scheduler), output)


def _check_flags(questions: Questions, recalibrate: str | None, target: tuple[str, ...]) -> None:
    """Refuse values out of range, and flags that would do nothing without another."""
    coverage = questions.coverage
    if coverage is not None and not 0 < coverage < 1:
        raise ValueError(
            f"--interval takes a coverage between 0 and 1, such as 0.9, not {coverage:g}"
        )
    for level in questions.quantiles:
        if not 0 < level < 1:
            raise ValueError(
                f"--quantile takes a level between 0 and 1, such as 0.95, not {level:g}"
            )
    if questions.per_class is not None and coverage is None:
        flag = "--per-class" if questions.per_class else "--no-per-class"
        raise ValueError(f"{flag} changes only the sets of classes; add --interval 0.9")
    if questions.costs and not questions.suggest:
        raise ValueError("--cost changes only the suggestions; add --suggest")
    if recalibrate and coverage is None and not questions.quantiles:
        raise ValueError("--recalibrate changes only intervals and sets; add --interval 0.9")
    if target and not recalibrate:
        raise ValueError("the model knows what it predicts; --target is only for --recalibrate")
