"""``uelm fit`` and ``uelm update``, which write model files, and ``uelm warmup``.

After the commands come the functions that print a model's history and its errors, which
``uelm inspect`` shares. They read the ``facts()`` of a saved model.
"""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from uelm._output import check_output
from uelm.cli import console
from uelm.cli.options import (
    INFERRED,
    ColumnNames,
    Data,
    Jobs,
    ModelOutput,
    Preset,
    Reading,
    RoleFlags,
    Scheduler,
    Seed,
    Switch,
)
from uelm.messages import counted, percent, quoted
from uelm.options import DEFAULT_PRESET

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet")


def fit(
    data: Data,
    /,
    *,
    roles: RoleFlags,
    output: ModelOutput,
    preset: Preset = DEFAULT_PRESET,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    reading: Reading = INFERRED,
) -> None:
    """Fit a model to a table, and estimate its error on new rows.

    Any column may have missing values, so there is no need to impute first. A large table is read
    in parts, and need not fit in memory.

    Examples:
      uelm fit plant.csv --target yield -o plant.uelm
      uelm fit claims.csv --target rate --weight years --loss poisson -o m.uelm
      uelm fit log.csv --target CO --na-values=-200 --time Date -o air.uelm
      uelm fit log.csv --target CO --time Date --history -o air.uelm
      uelm fit visits.xlsx --target relapse --group patient -o visits.uelm
      uelm fit cohort.csv --target days --event died -o survival.uelm
    """
    _check_model_output(output, data)

    from uelm.workflow.fit import fit_file

    with console.working(jobs) as terminal:
        saved = fit_file(
            data,
            roles,
            reading,
            terminal,
            preset=preset,
            seed=seed,
            n_jobs=jobs,
            scheduler=scheduler,
        )
    saved.save(output)
    facts = saved.facts()
    show_history(facts)
    if facts["history"]:
        rows = counted(facts["history"]["remembered_rows"], "row")
        console.note(
            f"the model remembers {rows} of your data; to remove that, use uelm update --forget"
        )
    show_errors(facts)
    console.note_written(output)


def update(
    model: str,
    data: Annotated[Data, Parameter(show_default=False)] = "",
    /,
    *,
    output: ModelOutput,
    recalibrate: Switch = False,
    forget: Switch = False,
    target: ColumnNames = (),
    allow_absent: Switch = False,
    jobs: Jobs = -1,
    reading: Reading = INFERRED,
) -> None:
    """Bring a model up to date with new rows, without fitting it again.

    A model from uelm fit --history remembers the rows, and corrects itself by any values of the
    target among them. Those may come late, even in a table of only times and targets. Rows that
    it already has count once. Any other model needs --recalibrate.

    The output may be the model's own file, which is replaced in one step. Two updates of one file
    wait for each other, so that neither is lost.

    Examples:
      uelm update plant.uelm today.csv -o plant.uelm
      uelm update plant.uelm laboratory.csv -o plant.uelm
      uelm update visits.uelm recent.csv --recalibrate -o visits.uelm
      uelm update plant.uelm --forget -o shared.uelm

    Parameters
    ----------
    model
        A file from uelm fit --history or, with --recalibrate, any model file.
    recalibrate
        Only renew the prediction intervals or sets of classes, from rows with known targets.
    forget
        Remove the remembered rows and the series' names, as before sharing the model. It is done
        last, and needs no table.
    target
        The target's column, if the model does not know its name.
    allow_absent
        If the table lacks one of the model's columns, treat its values as missing.
    """
    if not data and (recalibrate or not forget):
        raise ValueError("update needs a table of new rows, unless it is only to --forget")
    _check_model_output(output, data)

    from uelm.workflow.locking import sole_writer
    from uelm.workflow.matching import Matcher
    from uelm.workflow.saved import SavedModel, load_as
    from uelm.workflow.update import forgotten, recalibrate_file, update_file

    with sole_writer(output, console.note), console.working(jobs) as terminal:
        saved = load_as(SavedModel, model)
        matcher = Matcher(saved, reading, terminal, allow_absent=allow_absent)
        if recalibrate:
            saved = recalibrate_file(matcher, data, target)
        elif data:
            saved = update_file(matcher, data, target)
        if forget:
            saved = forgotten(saved)
        saved.save(output)
    console.note_written(output)


def warmup() -> None:
    """Compile the numerical code now, so that no later run waits for it.

    It is meant for building a container. Set NUMBA_CACHE_DIR to choose where the code is kept.

    Examples:
      uelm warmup
    """
    from uelm.estimators.warm_up import warm_up

    with console.working(1) as terminal:
        warm_up(terminal.step)
    console.note("the numerical code is compiled")


def _check_model_output(output: str, data: str) -> None:
    """Refuse an output that cannot be written, or that looks like a table's name."""
    if output == "-" or Path(output).suffix.lower() in _TABLE_SUFFIXES:
        raise ValueError(f"{output}: -o names the model file, such as model.uelm")
    check_output(output, data)


def show_history(facts: dict[str, Any]) -> None:
    """Print which inputs from a log's past the networks see, if the model has a history."""
    if not facts["history"]:
        return
    inputs = facts["history"]["inputs"]
    parts = []
    spans = sorted({entry["span"] for entry in inputs} - {1})  # A span of 1 is the value itself.
    if spans:
        parts.append(f"averages over {', '.join(f'{span:g}' for span in spans)} steps")
    for name in dict.fromkeys(entry["column"] for entry in inputs if entry["delay"]):
        delays = sorted({entry["delay"] for entry in inputs if entry["column"] == name} - {0})
        parts.append(f"{quoted(name)} as it was {', '.join(map(str, delays))} steps before")
    if any(entry["of_other_series"] for entry in inputs):
        parts.append("the other series")
    console.show(
        f"History: {'; '.join(parts) or 'used only for missing values, as more did not help'}"
    )


def show_errors(facts: dict[str, Any]) -> None:
    """Print a model's errors on rows that it had not seen, beside those of a constant."""
    console.show(f"Error on {_describe_held_out(facts)}:")
    is_named = facts["targets"] or len(facts["errors"]) > 1
    names_targets = facts["task"] == "regression" and is_named
    lines = []
    for error in facts["errors"]:
        name, format_value = _MEASURES[error["measure"]]
        if names_targets:
            name += f" of {error['target']}"
        lines.append((name, format_value(error["model"]), format_value(error["constant"])))
    console.show_table(("", "this model", _CONSTANTS[facts["task"]]), lines)


def _describe_held_out(facts: dict[str, Any]) -> str:
    """How many rows the errors were measured on, and how those were chosen."""
    held_out = facts["held_out"]
    rows = counted(held_out["rows"], "unseen row")
    if held_out["time"]:
        rows += f", later in {quoted(held_out['time'])} than those learnt from"
    if facts["history"] and not held_out["group"]:
        rows += ", held out in whole stretches"
    if held_out["group"]:
        rows += f", from other {quoted(held_out['group'])} groups than those learnt from"
    if held_out["left_out"]:
        rows += f", leaving out {counted(held_out['left_out'], 'target')} taken for errors"
    return rows


def _format_error(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


# The best answer that ignores the inputs, for each task.
_CONSTANTS = {
    "regression": "predicting the mean",
    "classification": "predicting the class shares",
    "survival": "the Kaplan-Meier curve",
}
# Each measure's name in the table, and the function that formats its values.
_MEASURES = {
    "rmse": ("RMSE", _format_error),
    "deviance": ("deviance", _format_error),
    "log_loss": ("log loss", _format_error),
    "error_rate": ("wrong labels", percent),
    "brier": ("Brier score", _format_error),
    "concordance": ("concordance (higher is better)", "{:.3f}".format),
    "auc": ("AUC (higher is better)", "{:.3f}".format),
    "average_precision": ("average precision (higher is better)", "{:.3f}".format),
}
