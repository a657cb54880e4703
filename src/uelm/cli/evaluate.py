"""``uelm evaluate`` and ``uelm report``: one comparison, as a table or as a page."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from uelm._output import check_output, is_stdout
from uelm.cli import console
from uelm.cli.options import (
    INFERRED,
    Data,
    FoldCount,
    Jobs,
    MaxRows,
    Presets,
    Reading,
    RoleFlags,
    Seed,
    Times,
)
from uelm.training.presets import PRESETS
from uelm.workflow.requests import FOLDS, MOST_COMPARED_ROWS, Folding

if TYPE_CHECKING:
    from uelm.evaluation.comparison import Comparison

_ALL_PRESETS = tuple(PRESETS)


def evaluate(
    data: Data,
    /,
    *,
    roles: RoleFlags,
    output: Annotated[str | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    preset: Presets = _ALL_PRESETS,
    at: Times = (),
    folds: FoldCount = FOLDS,
    max_rows: MaxRows = MOST_COMPARED_ROWS,
    seed: Seed = 0,
    jobs: Jobs = -1,
    reading: Reading = INFERRED,
) -> None:
    """Compare uelm with other methods on your table, by cross-validation.

    The others are gradient-boosted trees, filling with the mean, deleting incomplete rows, and a
    constant prediction.

    Examples:
      uelm evaluate plant.csv --target yield
      uelm evaluate visits.xlsx --target relapse --group patient -o scores.csv

    Parameters
    ----------
    output
        Write the scores as .csv, .parquet or .xlsx; - is CSV on standard output.
    at
        With --event, score the risk by this time, and not by deciles of the event times.
        Repeatable.
    """
    from uelm.evaluation.comparison import compare_file
    from uelm.evaluation.scores import score_frame
    from uelm.files.writing import check_destination

    check_destination(output, data)
    folding = Folding(presets=preset, folds=folds, max_rows=max_rows, seed=seed, at=at)
    with console.working(jobs) as terminal:
        comparison, _ = compare_file(data, roles, reading, folding, terminal)
    if output is None:
        _show_comparison(comparison)
        return
    for name, failure in comparison.failures.items():
        console.note(f"warning: {name} could not run ({failure})")
    terminal.write([score_frame(comparison)], output)


def _show_comparison(comparison: "Comparison") -> None:
    """Print each target's tables of scores, and then what each method is."""
    from uelm.evaluation.scores import further_table, holes_table, how_to_read, overall_table, score

    scores = score(comparison)
    for target in comparison.study.target_names:
        console.show(f"{target}: {len(comparison.tested):,} unseen rows in {comparison.design}")
        for make_table in (overall_table, further_table, holes_table):
            table = make_table(scores, target)
            if table:
                console.show()
                console.show_table(*table)
        console.show()
    console.show(f"{how_to_read(comparison)}; ± is one standard error.")
    for method in comparison.methods:
        failure = comparison.failures.get(method.name)
        remark = f"could not run ({failure})" if failure else method.description
        console.show(f"{method.name}: {remark}")


def report(
    data: Data,
    /,
    *,
    roles: RoleFlags,
    output: Annotated[str, Parameter(alias="-o", allow_leading_hyphen=True)] = "-",
    preset: Presets = _ALL_PRESETS,
    at: Times = (),
    folds: FoldCount = FOLDS,
    max_rows: MaxRows = MOST_COMPARED_ROWS,
    seed: Seed = 0,
    jobs: Jobs = -1,
    reading: Reading = INFERRED,
) -> None:
    """Write an HTML page on missing values, errors and important columns.

    Examples:
      uelm report plant.csv --target yield -o report.html
      uelm report plant.csv --target yield --time day --preset fast -o report.html

    Parameters
    ----------
    output
        The page to write; - is standard output.
    at
        With --event, score and show the risk by this time. Of several, the middle one is shown.
    """
    from uelm.evaluation.comparison import compare_file
    from uelm.report.page import render_report

    check_output(output, data)
    if is_stdout(output) and sys.stdout.isatty():
        raise ValueError("the report is a web page; name a file for it, as in -o report.html")
    folding = Folding(presets=preset, folds=folds, max_rows=max_rows, seed=seed, at=at)
    with console.working(jobs) as terminal:
        comparison, kept = compare_file(data, roles, reading, folding, terminal)
        # The page is for other people, who need not learn the folders of this machine.
        source = Path(kept.name).name
        n_rows = kept.n_rows + len(kept.left_out)
        page = render_report(comparison, source, n_rows, terminal.step)
    console.write_page(page, output)
