"""``uelm forecast``: a log's next steps, by a forecaster that is learnt or loaded."""

from typing import Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

from uelm._output import check_further_outputs
from uelm.cli import console
from uelm.cli.options import (
    INFERRED,
    NO_FORECAST_ROLES,
    NO_GRID,
    Data,
    File,
    ForecastFlags,
    GridFlags,
    Jobs,
    Output,
    Reading,
    Seed,
)
from uelm.messages import InputError, counted


def forecast(
    data: Data,
    /,
    *,
    output: Output = None,
    interval: Annotated[float, Parameter(validator=Number(gt=0, lt=1))] = 0.9,
    future: File = None,
    plot: File = None,
    save: File = None,
    forecaster: File = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    roles: ForecastFlags = NO_FORECAST_ROLES,
    gridding: GridFlags = NO_GRID,
    reading: Reading = INFERRED,
) -> None:
    """Forecast a time series that may have gaps.

    It writes a row for each series and each coming time step, with a prediction and its interval.
    It also reports a backtest: the errors of such forecasts on held-out stretches of the past.

    Examples:
      uelm forecast air.csv --target pm25 --time t --horizon 24 --plot next.png
      uelm forecast air.csv --target pm25 --time t --horizon 24 --save air.uelm
      uelm forecast shop.csv --target sales --time day --series store --horizon 7
      uelm forecast later.csv --forecaster air.uelm
      uelm forecast shop.csv --forecaster shop.uelm --future prices.csv

    Parameters
    ----------
    interval
        The probability that each interval holds its true value.
    future
        A table with the time and the --known-ahead columns at the steps to come.
    plot
        Also draw the history, the forecast and its band, to a .png, .svg or .pdf file.
    save
        Also write the fitted forecaster to this file, for use with --forecaster.
    forecaster
        Apply this saved forecaster, and learn nothing from the table.
    """
    given = [name for name, value in {**vars(roles), "save": save}.items() if value]
    if forecaster and given:
        raise InputError(
            "is for learning a forecaster", "leave it or {forecaster} out", option=given[0]
        )
    if roles.known_ahead and not future:
        raise InputError(
            "needs those columns' coming values", "pass {future} too", option="known_ahead"
        )

    from uelm.files.writing import check_destination
    from uelm.workflow.forecast import apply_forecaster, forecast_file, learn_forecaster
    from uelm.workflow.saved import SavedForecaster, load_as

    check_destination(output, data, forecaster, future)
    check_further_outputs({"save": save, "plot": plot}, output, data, forecaster, future)
    if plot and not plot.lower().endswith((".png", ".svg", ".pdf")):
        raise InputError("needs a name that ends in .png, .svg or .pdf", option="plot")
    with console.working(jobs) as terminal:
        if forecaster:
            job = apply_forecaster(
                data, reading, gridding, load_as(SavedForecaster, forecaster), terminal
            )
        else:
            job = learn_forecaster(data, reading, gridding, roles, terminal, seed=seed)
            for line in describe_forecaster(job.saved.facts()):
                console.note(line)
        if save:
            job.saved.save(save)
            console.note_written(save)
        result = forecast_file(job, future, reading, interval, terminal)
        terminal.write([job.as_frame(result)], output)
        if plot:
            from uelm.report.forecast import write_plot

            write_plot(job.saved.model.reader, result, interval, plot)
            console.note_written(plot)


def describe_forecaster(facts: dict[str, Any]) -> list[str]:
    """Say what a forecaster found of its log, and lay out its backtest at up to three steps."""
    cycles = ", ".join(counted(n_steps, "step") for n_steps in facts["cycles"])
    lines = [f"step: {facts['step']}; cycles: {cycles or 'none'}"]
    backtest = dict(facts["backtest"])
    if not cycles:
        del backtest["last_season"]
    reach = len(backtest["forecast"])
    steps = sorted({1, (reach + 1) // 2, reach})
    lines.append("backtest RMSE" + "".join(f"{f'{step} ahead':>12}" for step in steps))
    for name, errors in backtest.items():
        cells = "".join(f"{errors[step - 1]:>12.4g}" for step in steps)
        lines.append(f"  {name.replace('_', ' '):<11}{cells}")
    return lines
