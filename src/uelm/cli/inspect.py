"""``uelm inspect``: a description of a table or a model file, as text or as JSON."""

import json
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from uelm.cli import console
from uelm.cli.fit import show_errors, show_history
from uelm.cli.forecast import describe_forecaster
from uelm.cli.options import INFERRED, ColumnNames, Data, Jobs, Reading, Switch
from uelm.messages import counted, listed, percent

if TYPE_CHECKING:
    from uelm.evaluation.inspection import Inspection, LittleTest

_SIGNIFICANCE_LEVEL = 0.05  # for Little's test, by convention


def inspect(
    data: Data,
    /,
    *,
    as_json: Annotated[Switch, Parameter(name="--json", help="Print JSON, for programs.")] = False,
    drop: Annotated[ColumnNames, Parameter(help="A column to leave out. Repeatable.")] = (),
    jobs: Jobs = -1,
    reading: Reading = INFERRED,
) -> None:
    """Show a table's columns and missing values, or describe a model file.

    Examples:
      uelm inspect plant.csv
      uelm inspect log.csv --na-values=-200 --json
      uelm inspect plant.uelm
    """
    from uelm.evaluation.inspection import inspect_table
    from uelm.storage.archive import is_model_file
    from uelm.workflow.fit import open_file
    from uelm.workflow.saved import load_saved

    if data.endswith(".uelm") or is_model_file(data):
        facts = load_saved(data).facts()
        if as_json:
            print(json.dumps(facts, indent=2))
        elif facts["task"] == "imputation":
            _show_imputer(facts)
        elif facts["task"] == "forecasting":
            _show_forecaster(facts)
        else:
            _show_model(facts)
        return
    with console.working(jobs) as terminal:
        table = open_file(data, reading, terminal, drop=drop)
        found = inspect_table(table, partial(terminal.step, "Inspecting"))
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        _show_inspection(found)


def _show_model(facts: dict[str, Any]) -> None:
    of_targets = f" of {listed(facts['targets'])}" if facts["targets"] else ""
    rows = counted(facts["rows"], "row")
    task = facts["task"] + of_targets
    console.show(f"A model for {task}: preset {facts['preset']}, fitted on {rows}")
    if facts["loss"] not in (None, "squared_error"):
        console.show(f"Loss: {facts['loss']}, with a log link")
    if facts["survival"]:
        event = (
            f" to the event {listed([facts['survival']['event']])}"
            if facts["survival"]["event"]
            else ""
        )
        console.show(f"Times{event} are known up to {facts['survival']['last_follow_up']:g}")
    if facts["classes"]:
        console.show(f"Classes: {listed(facts['classes'], 20)}")
    _show_reading(facts["reading"])
    history = facts["history"]
    if history:
        rows = counted(history["remembered_rows"], "recent row")
        console.show(
            f"A time series in the order of {listed([history['time']])}; the file holds {rows}"
        )
    show_history(facts)
    console.show()
    lines = []
    for column in facts["columns"]:
        missing = percent(column["missing_share"]) if column["used"] else "not used"
        lines.append((column["name"], column["kind"], missing))
    console.show_table(("column", "kind", "missing in training"), lines, n_left=2)
    console.show()
    show_errors(facts)


def _show_imputer(facts: dict[str, Any]) -> None:
    console.show(f"An imputer, fitted on {counted(facts['rows'], 'row')}")
    _show_reading(facts["reading"])
    if facts["time"]:
        console.show(f"A time series in the order of {listed([facts['time']])}")
    if facts["series"]:
        console.show(f"Rows belong together by {listed([facts['series']])}")
    for names in facts["identities"]:
        console.show(f"Keeps an exact relation, such as a total, among {listed(names)}")
    console.show()
    lines = []
    for column in facts["columns"]:
        kind = column["kind"] if column["used"] else "not used"
        bounds = ["" if end is None else f"{end:g}" for end in column["bounds"]]
        lines.append((column["name"], kind, *bounds))
    console.show_table(("column", "kind", "at least", "at most"), lines, n_left=2)


def _show_forecaster(facts: dict[str, Any]) -> None:
    horizon = counted(facts["horizon"], "step")
    console.show(f"A forecaster of {listed([facts['target']])}, {horizon} ahead")
    _show_reading(facts["reading"])
    for line in describe_forecaster(facts):
        console.show(line)
    console.show()
    lines = [(column["name"], column["kind"], column["role"]) for column in facts["columns"]]
    console.show_table(("column", "kind", "role"), lines, n_left=3)


def _show_reading(options: dict[str, Any]) -> None:
    """Print the reading options that a saved file remembers, as the flags that would set them."""
    flags = []
    for name, setting in options.items():
        values = setting if isinstance(setting, list) else [setting]
        flags += [console.Flags().option(name, str(value)) for value in values]
    if flags:
        console.show(f"Reads files with {' '.join(flags)}")


def _show_inspection(found: "Inspection") -> None:
    """Print a table's columns, its patterns of holes, and any suspected sentinels and ids."""

    def count_and_share(count: int) -> tuple[str, str]:
        return f"{count:,}", percent(count / found.rows)

    missing_share = percent(found.missing_cells / (found.rows * len(found.columns)))
    console.show(
        f"{counted(found.rows, 'row')} and {counted(len(found.columns), 'column')}. "
        f"Missing cells: {found.missing_cells:,} ({missing_share}). "
        f"Complete rows: {found.complete_rows:,}."
    )
    console.show()
    has_censored = any(column.censored for column in found.columns)
    header = ["column", "kind", "missing", "share"]
    if has_censored:
        header += ["censored", "share"]
    lines = []
    for column in found.columns:
        line = [column.name, column.kind, *count_and_share(column.missing)]
        if has_censored:
            line += count_and_share(column.censored)
        lines.append(line)
    console.show_table(header, lines, n_left=2)
    if found.missing_cells:
        console.show()
        patterns = [
            (listed(pattern.missing, 4) or "nothing", *count_and_share(pattern.rows))
            for pattern in found.patterns
        ]
        console.show_table(("missing together", "rows", "share"), patterns)
        console.show()
        _show_little(found.little)
    if found.suspected_sentinels or found.suspected_ids:
        console.show()
    for value, names in found.suspected_sentinels.items():
        console.show(
            f"Suspected code for a missing value: {value} in {listed(names)} (--na-values={value})"
        )
    if found.suspected_ids:
        console.show(f"Suspected ids: {listed(found.suspected_ids)} (--drop)")


def _show_little(test: "LittleTest | None") -> None:
    """Print Little's test of whether cells are missing completely at random, and its meaning."""
    if test is None:
        console.show("Little's MCAR test needs 2 to 200 columns of numbers, with missing values.")
        return
    p_value = "< 0.0001" if test.p_value < 1e-4 else f"= {test.p_value:.2g}"
    console.show(
        f"Little's MCAR test on {counted(test.rows, 'row')} of numbers: "
        f"chi-square {test.statistic:,.1f}, df {test.degrees_of_freedom:,}, p {p_value}"
    )
    console.show(
        "Values are not missing completely at random, so deleting incomplete rows may add bias."
        if test.p_value < _SIGNIFICANCE_LEVEL
        else "There is no sign that being missing depends on the observed values."
    )
