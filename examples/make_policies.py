"""Write policies.csv: simulated motor insurance policies, with their numbers of claims."""

from pathlib import Path

import numpy as np
import polars as pl

N_ROWS = 4000


def policies(rng: np.random.Generator) -> pl.DataFrame:
    """Young drivers, long distances and cities bring claims. A quarter lack the mileage."""
    age = rng.integers(18, 80, N_ROWS)
    area = rng.choice(["city", "town", "country"], N_ROWS)
    mileage = np.exp(2.4 + 0.3 * (area == "country") + rng.normal(0, 0.4, N_ROWS)).round(1)
    years = rng.uniform(0.1, 3, N_ROWS).round(2)
    rate = 0.2 * (1 + 4 * np.exp((18 - age) / 8)) * (mileage / 12) * (1 + 0.8 * (area == "city"))
    return pl.DataFrame(
        {
            "age": age,
            "area": area,
            "mileage": np.where(rng.random(N_ROWS) < 0.25, None, mileage).tolist(),
            "years": years,
            "claims": rng.poisson(rate * years),
        }
    )


if __name__ == "__main__":
    policies(np.random.default_rng(0)).write_csv(Path(__file__).with_name("policies.csv"))
