"""Simulate a grain dryer's log, which has dynamics and drift. No real plant is behind it.

    python examples/make_dryer.py [FOLDER]

writes the tables that examples/README.md lists.
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

ROWS = {"log.csv": 1440, "week.csv": 168, "hour.csv": 1, "fault.csv": 24}
START = datetime(2025, 9, 1, 7)
TRANSIT = 3  # hours that the grain takes to pass through
LAB_EVERY = 2  # hours
FAULT_HOUR, FAULT_SIZE = 12, 15.0  # in the last table, from when the thermometer reads too high


def simulate_dryer(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """Hourly readings. The drum warms slowly, and the burner fouls as the weeks pass."""

    def slow(values: np.ndarray, hours: float) -> np.ndarray:
        return lfilter([1 / hours], [1, 1 / hours - 1], values)

    def wander(hours: float) -> np.ndarray:
        return slow(rng.normal(size=n_rows), hours) * np.sqrt(2 * hours - 1)

    def sensor(reading: np.ndarray, noise: float, digits: int = 1) -> np.ndarray:
        return (reading + rng.normal(0, noise, n_rows)).round(digits)

    hour = np.arange(n_rows)
    weather = wander(60) - np.cos(2 * np.pi * (hour + START.hour - 3) / 24)
    feed, wetness, burner = wander(12), wander(5), wander(10)
    heat = slow(burner - 0.4 * feed, 3) + 0.15 * weather
    fouling = 0.2 * wander(150) + 1.6 * (hour / n_rows) ** 4
    drying = np.tanh(slow(heat, 8)) - 0.25 * feed
    return pl.DataFrame(
        {
            "time": [f"{START + timedelta(hours=h):%Y-%m-%d %H:%M}" for h in range(n_rows)],
            "ambient": sensor(12 + 4 * weather, 0.2),
            "feed_rate": sensor(40 + 4 * feed, 0.3),
            "feed_moisture": sensor(22 + 2 * wetness, 0.15),
            "gas_flow": sensor(310 + 25 * burner, 2.0, 0),
            "drum_temperature": sensor(95 + 6 * heat, 0.3),
            "exhaust_temperature": sensor(52 + 4 * heat - wetness + 0.5 * weather, 0.3),
            "moisture": sensor(
                14 + 0.8 * np.roll(wetness, TRANSIT) - 1.3 * drying + fouling, 0.1, 2
            ),
        }
    )


def with_outages(dryer: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Each sensor drops single readings, and is out for hours now and then."""

    def outages() -> pl.Series:
        lost = rng.random(dryer.height) < 0.03
        for start in rng.integers(dryer.height - 50, size=dryer.height // 150):
            lost[start : start + rng.integers(3, 30)] = True
        return pl.Series(lost)

    unsampled = pl.Series(np.arange(dryer.height) % LAB_EVERY > 0)
    return dryer.with_columns(
        *(dryer[name].set(outages(), None) for name in dryer.columns[1:-1]),
        dryer["moisture"].set(unsampled, None),
    )


def as_export(log: pl.DataFrame) -> pl.DataFrame:
    """Three sensors as a historian writes them: a row a reading, and none while it is down."""
    is_down = pl.int_range(pl.len()).is_between(2, 3)
    tags = ["ambient", "gas_flow", "drum_temperature"]
    readings = log.filter(~is_down).unpivot(tags, index="time", variable_name="tag")
    return readings.sort("time", maintain_order=True).with_columns(
        value=pl.col("value").cast(str).fill_null("I/O Timeout"),
        quality=pl.when(pl.col("value").is_null()).then(pl.lit("Bad")).otherwise(pl.lit("Good")),
    )


def main(folder: Path) -> None:
    rng, tables = np.random.default_rng(0), {}
    log = with_outages(simulate_dryer(sum(ROWS.values()), rng), rng)
    for name, n_rows in ROWS.items():
        tables[name], log = log[:n_rows], log[n_rows:]
    offset = FAULT_SIZE * (pl.int_range(pl.len()) >= FAULT_HOUR)
    tables["lab.csv"] = tables["hour.csv"]["time", "moisture"]
    tables["hour.csv"] = tables["hour.csv"].drop("moisture")
    faulty = tables["fault.csv"].with_columns((pl.col("drum_temperature") + offset).round(1))
    tables["fault.csv"] = faulty.drop("moisture")
    tables["export.csv"] = as_export(tables["week.csv"].head(72))
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "dryer")
