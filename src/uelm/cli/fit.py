"""``uelm fit``"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from uelm.cli import console
from uelm.cli.options import INFERRED, Data, Jobs, Preset, Reading, Roles, Scheduler, Seed
from uelm.cli.paths import check_output

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet")


def fit(
    data: Data,
    /,
    *,
    roles: Roles,
    output: Annotated[str, Parameter(alias="-o", metavar="MODEL", help="The model file to write.")],
    preset: Preset = "balanced",
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    reading: Reading = INFERRED,
) -> None:
    """Learn a model from a table, and estimate its error.

    The table is read part by part, so it need not fit in memory.

    Examples:
      uelm fit plant.csv --target yield -o plant.uelm
      uelm fit log.csv --target CO --na-values=-200 --time Date -o air.uelm
      uelm fit visits.xlsx --target relapse --group patient -o visits.uelm
    """
    if output == "-" or Path(output).suffix.lower() in _TABLE_SUFFIXES:
        raise ValueError(f"{output}: -o names the model file, such as model.uelm")
    check_output(output, data)

    from uelm.cli.dataset import open_problem
    from uelm.cli.describing import show_holdout, warn_if_useless
    from uelm.cli.saved import SavedModel
    from uelm.cli.training import train
    from uelm.cli.workers import workers

    with workers(scheduler) as pool:
        table, problem = open_problem(data, roles, reading)
        estimator = train(table, problem, pool, preset=preset, random_state=seed, n_jobs=jobs)
    saved = SavedModel(estimator, problem.targets, table.options, problem.group, problem.time)
    saved.write(output)
    show_holdout(saved)
    warn_if_useless(saved)
    console.note_written(output)
