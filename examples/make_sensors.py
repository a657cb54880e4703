"""Simulate a reactor's sensor log. No real plant is behind these numbers.

    python examples/make_sensors.py [FOLDER]

writes sensors.csv (to learn from), last_week.csv (later rows with a known yield) and today.csv
(rows to predict).
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

ROWS = {"sensors.csv": 1500, "last_week.csv": 168, "today.csv": 24}
START = datetime(2025, 1, 6)
CATALYSTS = {"nickel": 0.0, "cobalt": 2.5, "platinum": 5.0}


def simulate_plant(n_rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """Hourly readings. Heat, load and moisture drive them, so each sensor tells of others."""
    heat, load, damp = rng.normal(size=(3, n_rows))
    catalyst = rng.choice(list(CATALYSTS), n_rows, p=[0.5, 0.3, 0.2])

    def sensor(reading: np.ndarray, noise: float, digits: int) -> np.ndarray:
        return (reading + rng.normal(0, noise, n_rows)).round(digits)

    bonus = np.array([CATALYSTS[name] for name in catalyst])
    output = 72 + 7 * np.tanh(heat) - 1.5 * load**2 + 2 * heat * load - 2.5 * damp + bonus
    return pl.DataFrame(
        {
            "time": [f"{START + timedelta(hours=h):%Y-%m-%d %H:%M}" for h in range(n_rows)],
            "catalyst": catalyst,
            "temperature": sensor(180 + 8 * heat, 0.8, 1),
            "jacket_temperature": sensor(150 + 6 * heat - 2 * load, 2.0, 1),
            "pressure": sensor(4.2 + 0.25 * heat + 0.3 * load, 0.1, 2),
            "flow": sensor(55 + 7 * load, 1.0, 1),
            "moisture": sensor(3 * np.exp(0.25 * damp), 0.05, 2),
            "ph": sensor(6.8 - 0.25 * damp, 0.15, 2),
            "yield": sensor(output, 1.0, 1),
        }
    )


def with_failures(plant: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Sensors drop out at random; two share a cable; the thermometer fails when it is hot."""

    def chance(probability: float | np.ndarray) -> np.ndarray:
        return rng.random(plant.height) < probability

    cable = chance(0.08)
    failures = {
        "catalyst": chance(0.03),
        "temperature": chance(np.where(plant["jacket_temperature"] > 155, 0.4, 0.1)),
        "jacket_temperature": chance(0.08),
        "pressure": cable | chance(0.05),
        "flow": cable | chance(0.1),
        "moisture": chance(0.35),
        "ph": chance(0.12),
    }
    return plant.with_columns(plant[n].set(pl.Series(f), None) for n, f in failures.items())


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    log = with_failures(simulate_plant(sum(ROWS.values()), rng), rng)
    for name, n_rows in ROWS.items():
        rows, log = log[:n_rows], log[n_rows:]
        (rows.drop("yield") if name == "today.csv" else rows).write_csv(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
