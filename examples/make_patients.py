"""Write patients.csv and new_patients.csv: a simulated cohort, followed after an operation."""

from pathlib import Path

import numpy as np
import polars as pl

N_ROWS = 1200
LONGEST_FOLLOW_UP = 2200  # days


def cohort(rng: np.random.Generator) -> pl.DataFrame:
    """An emergency and poor kidneys kill early; age and the tumour's stage kill later."""
    age = rng.normal(66, 10, N_ROWS).round()
    frailty = (age - 66) / 20 + rng.normal(0, 0.8, N_ROWS)
    creatinine = np.exp(0.3 * frailty + rng.normal(0, 0.2, N_ROWS)).round(2)
    albumin = (3.9 - 0.35 * frailty + rng.normal(0, 0.25, N_ROWS)).round(1)
    stage = rng.choice(3, N_ROWS, p=[0.4, 0.35, 0.25])
    emergency = rng.random(N_ROWS) < 0.2

    dies_early = rng.logistic(size=N_ROWS) < -3.2 + 2 * emergency + 2.5 * np.log(creatinine)
    rate = np.exp(0.03 * (age - 66) + 0.8 * stage - 0.9 * (albumin - 3.9))
    later = 4000 * (rng.exponential(size=N_ROWS) / rate) ** (1 / 1.3)
    death = np.where(dies_early, rng.exponential(30, N_ROWS), later)
    follow_up = rng.uniform(400, LONGEST_FOLLOW_UP + 400, N_ROWS).clip(max=LONGEST_FOLLOW_UP)

    def with_holes(values: np.ndarray, share: float) -> list[object]:
        return np.where(rng.random(N_ROWS) < share, None, values).tolist()

    return pl.DataFrame(
        {
            "age": age.astype(int),
            "emergency": emergency,
            "stage": with_holes(np.array(["I", "II", "III"])[stage], 0.15),
            "creatinine": with_holes(creatinine, 0.2),
            "albumin": with_holes(albumin, 0.35),
            "days": np.minimum(death, follow_up).astype(int),
            "died": (death <= follow_up).astype(int),
        }
    )


if __name__ == "__main__":
    cohort(np.random.default_rng(0)).write_csv(Path(__file__).with_name("patients.csv"))
    newcomers = cohort(np.random.default_rng(1)).head(4).drop("days", "died")
    newcomers.write_csv(Path(__file__).with_name("new_patients.csv"))
