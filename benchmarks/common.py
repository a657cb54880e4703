"""What the benchmarks' commands share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

OUTPUT = Path("build/benchmarks")
BLUE = "#1f6fb2"
ORANGE = "#d9730d"
GREY = "#8a8f98"


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    data = os.environ.get("UELM_DATA")
    arguments.add_argument(
        "--data", type=Path, default=data, required=not data, help="the folder of public tables"
    )
    arguments.add_argument("--quick", action="store_true", help="every third table only")
    arguments.add_argument("--output", type=Path, default=OUTPUT, help="for results and plots")
    return arguments


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a table as Markdown, ready for the docs."""
    names = list(header)
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def plot_ratios(axes: Axes, table: Any) -> None:
    """Plot a frame that has a row for each table and two columns of errors over a peer's."""
    for (name, ratios), color in zip(table.items(), (ORANGE, BLUE), strict=True):
        axes.plot(ratios, table.index, "o", color=color, label=name)
    axes.axvline(1, color=GREY, lw=1)
    axes.set(xlabel="Error over the peer's; lower is better")
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=8)
