"""Write trial.csv: a simulated trial in which lab values and outcomes are missing at random."""

from pathlib import Path

import numpy as np
import polars as pl

N_ROWS = 600


def trial(rng: np.random.Generator) -> pl.DataFrame:
    """The lab value is lost most often where the score is high, so complete cases are biased."""
    arm = rng.integers(2, size=N_ROWS)
    stage = rng.choice(3, N_ROWS)
    lab = rng.normal(size=N_ROWS)
    score = 0.6 * arm + 0.5 * lab + 0.5 * lab * arm - 0.3 * stage + rng.normal(size=N_ROWS)

    lacks_score = rng.random(N_ROWS) < 0.2
    lacks_lab = rng.logistic(size=N_ROWS) < np.where(lacks_score, -1, 2 * score - 1)
    return pl.DataFrame(
        {
            "arm": arm,
            "stage": np.array(["I", "II", "III"])[stage],
            "lab": np.where(lacks_lab, None, lab.round(2)).tolist(),
            "score": np.where(lacks_score, None, score.round(2)).tolist(),
        }
    )


if __name__ == "__main__":
    trial(np.random.default_rng(0)).write_csv(Path(__file__).with_name("trial.csv"))
