"""`uelm evaluate`: how well the presets predict a table, beside the usual alternatives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from uelm.cli import console
from uelm.cli.comparing import ALL_PRESETS, MOST_ROWS, Folds, MaxRows, Presets, compare
from uelm.cli.options import INFERRED, Data, Reading, Roles, Seed
from uelm.cli.paths import check_output

if TYPE_CHECKING:
    from uelm.evaluation.comparison import Comparison
    from uelm.evaluation.scores import Score


def evaluate(
    data: Data,
    /,
    *,
    roles: Roles,
    output: Annotated[str | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    preset: Presets = ALL_PRESETS,
    folds: Folds = 5,
    max_rows: MaxRows = MOST_ROWS,
    seed: Seed = 0,
    reading: Reading = INFERRED,
) -> None:
    """Cross-validate the presets beside boosted trees, mean-filling and deletion.

    Examples:
      uelm evaluate plant.csv --target yield
      uelm evaluate visits.xlsx --target relapse --group patient -o scores.csv

    Parameters
    ----------
    output
        Write the scores as .csv, .parquet or .xlsx; - is CSV on standard output.
    """
    from uelm.cli.dataset import load_dataset
    from uelm.evaluation.scores import score
    from uelm.files import check_destination

    check_output(output, data)
    check_destination(output)
    dataset = load_dataset(data, roles, reading)
    with dataset.kept.messages():
        comparison = compare(dataset, preset, folds, max_rows, seed)
    if output is None:
        _show(comparison, score(comparison))
    else:
        _write(comparison, score(comparison), output)


def _show(comparison: "Comparison", scores: Sequence["Score"]) -> None:
    from uelm.evaluation.tables import holes_table, overall_table

    for target in comparison.study.target_names:
        console.show(f"{target}: {len(comparison.tested):,} unseen rows in {comparison.design}")
        for table in filter(None, (overall_table(scores, target), holes_table(scores, target))):
            console.show()
            console.show_table(*table)
        console.show()
    console.show("Lower is better; ± is one standard error.")
    for method in comparison.methods:
        failure = comparison.failures.get(method.name)
        remark = f"could not run ({failure})" if failure else method.description
        console.show(f"{method.name}: {remark}")


def _write(comparison: "Comparison", scores: Sequence["Score"], output: str) -> None:
    import polars as pl

    from uelm.files import write_table

    write_table(pl.DataFrame([score._asdict() for score in scores]), output)
    for name, failure in comparison.failures.items():
        console.warn(f"{name} could not run ({failure})")
    console.note_written(output)
