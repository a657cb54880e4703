"""What the benchmarks' commands share."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

OUTPUT = Path("build/benchmarks")
BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#8a8f98"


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
    """As Markdown, ready for the docs."""
    names = list(header)
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
