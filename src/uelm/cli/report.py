"""`uelm report`: a page about a table's holes, and about how well it can be predicted."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from uelm._atomic import atomic_path
from uelm.cli import console
from uelm.cli.comparing import ALL_PRESETS, MOST_ROWS, Folds, MaxRows, Presets, compare
from uelm.cli.options import INFERRED, Data, Reading, Roles, Seed
from uelm.cli.paths import check_output


def report(
    data: Data,
    /,
    *,
    roles: Roles,
    output: Annotated[str, Parameter(alias="-o", allow_leading_hyphen=True)] = "-",
    preset: Presets = ALL_PRESETS,
    folds: Folds = 5,
    max_rows: MaxRows = MOST_ROWS,
    seed: Seed = 0,
    reading: Reading = INFERRED,
) -> None:
    """Write one HTML page: the holes, the errors, the columns that matter.

    Examples:
      uelm report plant.csv --target yield -o report.html
      uelm report plant.csv --target yield --time day --preset fast -o report.html

    Parameters
    ----------
    output
        The page to write; - is standard output.
    """
    from uelm.cli.dataset import load_dataset
    from uelm.report.page import render_report

    check_output(output, data)
    if output == "-" and sys.stdout.isatty():
        raise ValueError("the report is a web page; name a file for it, as in -o report.html")
    dataset = load_dataset(data, roles, reading)
    kept = dataset.kept
    with kept.messages():
        comparison = compare(dataset, preset, folds, max_rows, seed)
        with console.progress("Reporting") as bar:
            # The page is for other people, who need not learn the folders of this machine.
            source, n_rows = Path(kept.name).name, kept.n_rows + len(kept.left_out)
            page = render_report(comparison, source, n_rows, bar.describe)
    if output == "-":
        # Character references are right whatever the encoding of the pipe.
        sys.stdout.write(page.encode("ascii", "xmlcharrefreplace").decode())
        return
    with atomic_path(output) as path:
        path.write_text(page, encoding="utf-8")
    console.note_written(output)
