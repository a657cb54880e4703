"""Fill the gaps of real logs, beside linear interpolation and the row-by-row imputer."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from benchmarks.common import BLUE, ORANGE, plot_ratios
from benchmarks.log_suite import (
    SCORED,
    Log,
    chosen_logs,
    holed,
    logs,
    outages,
    report,
    seeded_options,
    single_cells,
)
from uelm import MixtureImputer

N_ROWS = 6000
HIDDEN_SHARE = 0.1
N_DRAWS = 50
N_SPARSE_ROWS = 1500  # the row-by-row imputer takes minutes on more rows that are mostly holes
HOLES = {"single cells": single_cells, "outages": outages}


def interpolated(log: Log, columns: list[str]) -> pd.DataFrame:
    by_series = log.table[columns].groupby(log.units)
    lines = by_series.transform(lambda column: column.interpolate(limit_direction="both"))
    return lines.fillna(log.table[columns].mean())


def measure(log: Log, holes: str, seed: int) -> dict[str, float]:
    columns = [*log.inputs, "target"] if log.name in SCORED else log.inputs
    log = Log(log.name, log.table if log.name in SCORED else log.table.drop(columns="target"))
    truth = log.table[columns].to_numpy(float)
    hidden = HOLES[holes](log, columns, HIDDEN_SHARE, seed) & ~np.isnan(truth)
    shown = holed(log, columns, hidden)

    def error(filled: pd.DataFrame) -> float:
        misses = (filled[columns].to_numpy(float) - truth) / (np.nanstd(truth, axis=0) + 1e-12)
        return float(np.sqrt(np.nanmean(misses[hidden] ** 2)))

    imputer = MixtureImputer(**log.roles, random_state=seed).fit(shown.table)
    ours = error(imputer.transform(shown.table))
    draws = [draw[columns].to_numpy(float)[hidden] for draw in imputer.sample(shown.table, N_DRAWS)]
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return {
        "over interpolation": ours / error(interpolated(shown, columns)),
        "over row by row": ours
        / error(MixtureImputer(random_state=seed).fit_transform(shown.table)),
        "covered": float(np.mean((low <= truth[hidden]) & (truth[hidden] <= high))),
    }


def plot(table: pd.DataFrame, data: Path) -> Figure:
    """Plot the errors, and a day and a half of the air-quality log with every sensor hidden."""
    figure = Figure((10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    plot_ratios(
        left, table.xs("over interpolation", axis=1, level=1).add_suffix(", over interpolation")
    )
    [log] = logs(data, ("air_quality",), N_ROWS)
    shown = log.table.copy()
    rows = slice(2964, 3072)
    shown.loc[3000:3035, [*log.inputs, "target"]] = np.nan
    imputer = MixtureImputer(time="time", random_state=0).fit(shown)
    times = shown["time"][rows]
    paths = np.array([draw["T"][rows] for draw in imputer.sample(shown, 5)])
    right.plot(times, paths.T, color=BLUE, alpha=0.3, lw=0.8)
    right.plot(times, shown["T"].interpolate()[rows], color=ORANGE, label="interpolated")
    right.plot(times, imputer.transform(shown)["T"][rows], color=BLUE, label="filled, and 5 draws")
    right.plot(times, log.table["T"][rows], "k.", ms=3, label="measured")
    right.set(title="Air quality: temperature while the whole station is out", ymargin=0.15)
    right.xaxis.set_major_formatter(ConciseDateFormatter(right.xaxis.get_major_locator()))
    right.legend(ncols=3, frameon=False, loc="upper center")
    return figure


def main() -> None:
    options = seeded_options(__doc__)
    results = {}
    for log in chosen_logs(options, N_ROWS):
        if log.name == "physionet2012":
            log = Log(log.name, log.table[:N_SPARSE_ROWS])
        each = {holes: measure(log, holes, options.seed) for holes in HOLES}
        results[log.name] = pd.DataFrame(each).unstack()
    table = pd.DataFrame(results).T
    report(table, map(": ".join, table.columns), options.output / "gaps.csv")
    plot(table, options.data).savefig(options.output / "gaps.png", dpi=110)


if __name__ == "__main__":
    main()
