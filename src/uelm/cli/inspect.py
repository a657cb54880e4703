"""``uelm inspect``"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from uelm.cli import console
from uelm.cli.options import INFERRED, ColumnNames, Data, Reading, Switch
from uelm.files.names import counted, listed

if TYPE_CHECKING:
    from uelm.evaluation.inspection import Inspection
    from uelm.evaluation.little import LittleTest

_LEVEL = 0.05


def inspect(
    data: Data,
    /,
    *,
    as_json: Annotated[Switch, Parameter(name="--json", help="Print JSON, for programs.")] = False,
    drop: Annotated[ColumnNames, Parameter(help="A column to leave out. Repeatable.")] = (),
    reading: Reading = INFERRED,
) -> None:
    """Show a table's columns and holes, or describe a model file.

    Examples:
      uelm inspect plant.csv
      uelm inspect log.csv --na-values=-200 --json
      uelm inspect plant.uelm
    """
    from uelm.estimators.model_file import is_model_file

    if data.endswith(".uelm") or is_model_file(data):
        _inspect_model(data, as_json)
    else:
        _inspect_table(data, as_json, drop, reading)


def _inspect_model(path: str, as_json: bool) -> None:
    from uelm.cli.describing import model_facts, show_model
    from uelm.cli.saved import SavedModel

    saved = SavedModel.read(path)
    if as_json:
        print(json.dumps(model_facts(saved), indent=2))
    else:
        show_model(saved)


def _inspect_table(data: str, as_json: bool, drop: tuple[str, ...], reading: Reading) -> None:
    from uelm.cli.dataset import announce
    from uelm.cli.library import library_messages
    from uelm.evaluation.inspection import inspect_table
    from uelm.files import scan

    with console.progress("Inspecting") as bar:
        table = scan(data, reading.options, drop=drop)
        announce(table)
        with library_messages(table.name):
            found = inspect_table(table, bar.update)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        _show_table(found)


def _show_table(found: "Inspection") -> None:
    def share(count: int) -> tuple[str, str]:
        return f"{count:,}", console.percent(count / found.rows)

    cells = console.percent(found.missing_cells / (found.rows * len(found.columns)))
    console.show(
        f"{counted(found.rows, 'row')} and {counted(len(found.columns), 'column')}. "
        f"Missing cells: {found.missing_cells:,} ({cells}). Complete rows: {found.complete_rows:,}."
    )
    console.show()
    lines = [(column.name, column.kind, *share(column.missing)) for column in found.columns]
    console.show_table(("column", "kind", "missing", "share"), lines, n_left=2)
    if found.missing_cells:
        console.show()
        patterns = [(listed(p.missing, 4) or "nothing", *share(p.rows)) for p in found.patterns]
        console.show_table(("missing together", "rows", "share"), patterns)
        console.show()
        _show_little(found.little)
    if found.suspected_sentinels or found.suspected_ids:
        console.show()
    for value, names in found.suspected_sentinels.items():
        console.show(f"Suspected sentinel: {value} in {listed(names)} (--na-values={value})")
    if found.suspected_ids:
        console.show(f"Suspected ids: {listed(found.suspected_ids)} (--drop)")


def _show_little(test: "LittleTest | None") -> None:
    if test is None:
        console.show("Little's MCAR test needs 2 to 200 columns of numbers, with holes.")
        return
    p_value = "< 0.0001" if test.p_value < 1e-4 else f"= {test.p_value:.2g}"
    console.show(
        f"Little's MCAR test on {counted(test.rows, 'row')} of numbers: "
        f"chi-square {test.statistic:,.1f}, df {test.degrees_of_freedom:,}, p {p_value}"
    )
    console.show(
        "The holes depend on the values, so deleting incomplete rows may bias a result."
        if test.p_value < _LEVEL
        else "There is no sign that the holes depend on the observed values."
    )
