"""Write the experiment's results into a folder."""

from pathlib import Path

import polars as pl

from uelm._atomic import atomic_path
from uelm.evaluation.reproduction import results
from uelm.evaluation.reproduction.datasets import PARITY, SINC
from uelm.files import write_table
from uelm.report.reproduction.figures import comparison, surface
from uelm.report.reproduction.summary import summary
from uelm.report.style import as_png, styled


def write_results(runs: pl.DataFrame, seed: int, folder: Path) -> None:
    """Everything is made before anything is written, so that a failure leaves older files whole."""
    tables = {
        "armse.csv": results.armse(runs),
        "fit_times.csv": results.fit_times(runs),
        "cutoffs.csv": results.cutoff_sensitivity(runs),
        "rounds.csv": results.main_runs(runs),
    }
    with styled():
        files = {
            "summary.md": summary(runs, seed).encode(),
            "figure1.png": as_png(surface(SINC)),
            "figure2.png": as_png(surface(PARITY)),
            "figure3.png": as_png(comparison(tables["armse.csv"], "complete")),
            "figure3_incomplete.png": as_png(comparison(tables["armse.csv"], "incomplete")),
        }
    for name, table in tables.items():
        write_table(table, folder / name)
    for name, content in files.items():
        with atomic_path(folder / name) as path:
            path.write_bytes(content)
