"""``uelm fit`` and ``uelm update``, which write model files, and ``uelm warmup``.

After the commands come the functions that print a model's history and its errors, which
``uelm inspect`` shares. They read the ``facts()`` of a saved model.
"""

from pathlib import Path
from typing import Any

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
    """Learn a model from a table, and estimate its error.

    The table is read part by part, so it need not fit in memory.

    Examples:
      uelm fit plant.csv --target yield -o plant.uelm
      uelm fit claims.csv --target rate --weight years --loss poisson -o claims.uelm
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
        console.note(f"the model remembers {rows} of the log; uelm update --forget drops that")
    show_errors(facts)
    console.note_written(output)


def update(
    model: str,
    data: Data = "",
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
    """Let a model of a log remember new rows, and learn from whichever labels they have.

    A label may come late, even in a table of nothing but times and labels. Rows that the model
    already has count once. The output may be the model's own file, which is replaced in one step.
    Updates of one file take turns, so that each counts.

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
        Only renew the intervals or sets, from these rows with known targets.
    forget
        Last, drop the remembered rows and the series' names. It needs no table.
    target
        The target's column, if the model does not know its name.
    allow_absent
        Take a column that the table lacks for a column of holes.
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
    """Compile every numerical kernel now, so that no later run waits for one.

    It is meant for a container's build. Set NUMBA_CACHE_DIR to choose where they are kept.

    Examples:
      uelm warmup
    """
    from uelm.estimators.warm_up import warm_up

    with console.working(1) as terminal:
        warm_up(terminal.step)
    console.note("every kernel is compiled")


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
    console.show(f"History: {'; '.join(parts) or 'only for the holes, as more did not help'}")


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
    "average_precision": ("average precision (the same)", "{:.3f}".format),
}
