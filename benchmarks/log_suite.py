"""The logs that the benchmarks read, and the holes that they are given."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import geometric_mean, parser, print_table
from uelm import read_table

SCORED = (
    "air_quality",
    "beijing_multisite",
    "debutanizer",
    "gas_turbine",
    "ndbc_buoy",
    "sulfur_recovery",
    "tharandt_flux",
    "water_treatment",
    "wind_scada",
)
OTHERS = ("occupancy", "cmapss_fd001", "physionet2012")
_DROPPED = {"sulfur_recovery": ["y2"], "gas_turbine": ["CO"], "beijing_multisite": ["wd"]}
_SHORTEST_OUTAGE = 6
_LONGEST_OUTAGE = 48


class Log(NamedTuple):
    name: str
    table: pd.DataFrame  # time, perhaps unit, the inputs, and target

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.table if name not in ("time", "unit", "target")]

    @property
    def roles(self) -> dict[str, str | None]:
        return {"time": "time", "series": "unit" if "unit" in self.table else None}

    @property
    def units(self) -> pd.Series:
        return self.table.get("unit", pd.Series(0, self.table.index))

    @property
    def has_short_series(self) -> bool:
        return self.name in ("cmapss_fd001", "physionet2012")


def logs(data: Path, names: tuple[str, ...], n_rows: int) -> Iterator[Log]:
    """Yield the earliest rows of each log or, if it has many short series, its first series."""
    for name in names:
        log = Log(name, read_log(data, name))
        order = ["unit", "time"] if log.has_short_series else ["time"]
        rows = log.table.sort_values(order, kind="stable")[:n_rows]
        yield Log(name, rows.reset_index(drop=True))


def seeded_options(description: str | None) -> Namespace:
    arguments = parser(description)
    arguments.add_argument("--seed", type=int, default=0)
    return arguments.parse_args()


def chosen_logs(
    options: Namespace, n_rows: int, names: tuple[str, ...] = SCORED + OTHERS
) -> Iterator[Log]:
    """Yield the logs to run, printing each name. Warnings about their cells are silenced."""
    warnings.simplefilter("ignore", UserWarning)
    for log in logs(options.data, SCORED[::3] if options.quick else names, n_rows):
        print(log.name, file=sys.stderr)
        yield log


def report(table: pd.DataFrame, header: Iterable[str], path: Path) -> None:
    """Print and save a row for each log, and their mean."""
    table = table.copy()
    scored = table[table.index.isin(SCORED)]
    table.loc["Geometric mean of the scored logs"] = scored.apply(geometric_mean)
    print_table(["Log", *header], table.itertuples())
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path)


def read_log(data: Path, name: str) -> pd.DataFrame:
    if name == "air_quality":
        table = read_table(data / "raw/AirQualityUCI.csv", na_values=["-200"]).to_pandas()
        time = pd.to_datetime(table["Date"]) + pd.to_timedelta(table["Time"].astype(str))
        sensors = [
            column for column in table if column.startswith("PT08") or column in ("T", "RH", "AH")
        ]
        return table[sensors].assign(time=time, target=table["NO2(GT)"])
    table = pd.read_csv(data / f"logs/{name}.csv").drop(columns=_DROPPED.get(name, []))
    if not pd.api.types.is_numeric_dtype(table["target"]):  # one of two classes
        table["target"] = pd.factorize(table["target"], sort=True)[0]
    is_dated = not pd.api.types.is_numeric_dtype(table["time"])
    return table.assign(time=pd.to_datetime(table["time"])) if is_dated else table


def single_cells(log: Log, columns: list[str], share: float, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random((len(log.table), len(columns))) < share


def outages(log: Log, columns: list[str], share: float, seed: int) -> np.ndarray:
    """Return a mask of outages, each a run of 6 to 48 rows of one column, series by series."""
    rng = np.random.default_rng(seed)
    n_rows = len(log.table)
    hidden = np.zeros((n_rows, len(columns)), bool)
    for column in hidden.T:
        while column.mean() < share:
            start = rng.integers(n_rows)
            column[start : start + rng.integers(_SHORTEST_OUTAGE, _LONGEST_OUTAGE + 1)] = True
    return hidden[np.argsort(np.argsort(log.units.to_numpy(), kind="stable"))]


def holed(log: Log, columns: list[str], hidden: np.ndarray) -> Log:
    return Log(log.name, log.table.assign(**log.table[columns].astype(float).mask(hidden)))
