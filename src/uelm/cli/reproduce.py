"""``uelm reproduce``: the experiment of the U-ELM paper."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from uelm._output import check_output
from uelm.cli import console
from uelm.cli.options import Jobs, Seed


def reproduce(
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    data: Path | None = None,
    rounds: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 10,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """Repeat the experiment of the U-ELM paper.

    The balanced preset is run beside the paper's methods.

    Examples:
      uelm reproduce --data tables -o results
      uelm reproduce --rounds 2 -o results

    Parameters
    ----------
    output
        The folder for the tables, the plots and summary.md.
    data
        The folder of bank.csv, stocks.csv, housing.csv and concrete.csv, or its parent.
        Without it, only the two synthetic sets are run.
    rounds
        The number of random splits of each data set.
    """
    from uelm.paper.datasets import WHERE_PUBLISHED, load_datasets
    from uelm.paper.experiment import RATES, run_experiment
    from uelm.paper.results import headline, write_results

    datasets = load_datasets(data)
    _prepare_folder(output)
    if data is None:
        console.note(f"running the two synthetic sets only. Of the real ones, {WHERE_PUBLISHED}")
    n_cases = len(datasets) * len(RATES) * rounds
    with console.working(jobs) as terminal:
        runs = run_experiment(datasets, rounds, seed, terminal.counting(n_cases))
    write_results(runs, seed, output)
    console.show(headline(runs))
    console.note(f"wrote the tables and plots to {output}; start with summary.md")


def _prepare_folder(folder: Path) -> None:
    """Make the folder for the results, so that a bad one fails before the experiment."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder}: is a file; -o names a folder for the results")
    folder.mkdir(parents=True, exist_ok=True)
    check_output(folder / "summary.md")
