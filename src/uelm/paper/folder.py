"""The folder of results: its figures, its tables and its summary."""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from uelm._output import atomic_path
from uelm.files.writing import write_table
from uelm.paper import results
from uelm.paper.datasets import PARITY, SINC, SyntheticSet
from uelm.paper.summary import summary
from uelm.report.style import BLUE, GREEN, GREY, ORANGE, PURPLE, as_png, styled

_LINES = {
    "deletion": (GREY, "s-"),
    "CMI": (ORANGE, "^-"),
    "U-ELM": (BLUE, "o-"),
    "Monte Carlo": (PURPLE, "x:"),
    "balanced": (GREEN, "D-"),
}
_WIDEST_LINEAR_RANGE = 8  # beyond this ratio of errors, a linear axis flattens the better lines


def surface(dataset: SyntheticSet) -> Figure:
    """Figures 1 and 2."""
    figure, line = Figure((5.5, 4.5)), np.linspace(*dataset.domain, 101)
    x, y = np.meshgrid(line, line)
    axes = figure.add_subplot(projection="3d", title=dataset.name, xlabel="x", ylabel="y")
    axes.plot_surface(x, y, dataset.function(x, y), cmap="viridis", rcount=101, ccount=101)
    axes.set(xticks=line[::25], yticks=line[::25])
    return figure


def comparison(armse: pl.DataFrame, test_rows: str) -> Figure:
    """Figure 3: a panel for each set, with bars of one standard error."""
    sets = armse.filter(test_rows=test_rows).partition_by("dataset")
    n_columns = min(len(sets), 3)
    figure = Figure((max(3.3 * n_columns, 7), 2.7 * len(sets) / n_columns + 0.9))
    panels = figure.subplots(len(sets) // n_columns, n_columns, squeeze=False)
    for axes, own in zip(panels.flat, sets, strict=True):
        _panel(axes, own)
    figure.supxlabel(f"Share of incomplete training rows; {test_rows} test rows", size=10)
    figure.supylabel("ARMSE, in standard deviations of the target", size=10)
    entries = panels[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=len(_LINES))
    return figure


def _panel(axes: Axes, armse: pl.DataFrame) -> None:
    for method, (color, line) in _LINES.items():
        own = armse.filter(method=method).select("rate", "scaled_armse", "scaled_armse_se")
        rates, errors, bars = own.fill_null(0).to_numpy().T
        axes.errorbar(rates, errors, bars, fmt=line, color=color, label=method, ms=4, lw=1.2)
    errors = armse["scaled_armse"].to_numpy()
    if errors.max() > _WIDEST_LINEAR_RANGE * errors.min():
        axes.set(yscale="log", ylim=(errors.min() / 2, errors.max() * 2))
        wide = errors.max() > 1000 * errors.min()
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 3)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title=armse["dataset"][0], xticks=armse["rate"].unique().sort())
    axes.grid(axis="y")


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
