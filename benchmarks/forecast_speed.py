"""Time fitting and forecasting many daily series, beside statsforecast's AutoETS on all cores."""

import numpy as np
import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

from benchmarks.common import print_table
from benchmarks.timing import race, show
from uelm import UELMForecaster

N_STEPS = 500
HORIZON = 14


def shops(n_series: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Series of any size that wander and have a weekly shape, and their next values."""
    rng = np.random.default_rng(0)
    shape = n_series, N_STEPS + HORIZON
    weeks = rng.normal(size=(n_series, 7))[:, np.arange(shape[1]) % 7]
    values = 50 + 2 * weeks + 0.2 * rng.normal(size=shape).cumsum(axis=1) + rng.normal(size=shape)
    values *= rng.lognormal(size=(n_series, 1))
    log = pd.DataFrame(
        {
            "unique_id": np.repeat([f"shop {k:05}" for k in range(n_series)], N_STEPS),
            "ds": np.tile(pd.date_range("2024-01-01", periods=N_STEPS), n_series),
            "y": values[:, :N_STEPS].ravel(),
        }
    )
    return log, values[:, N_STEPS:]


def main() -> None:
    forecasts = {}

    def ours(log: pd.DataFrame) -> None:
        forecaster = UELMForecaster("y", HORIZON, time="ds", series="unique_id", random_state=0)
        forecasts["uelm", len(log)] = forecaster.fit(log).predict(log)["prediction"]

    def theirs(log: pd.DataFrame) -> None:
        models = StatsForecast([AutoETS(season_length=7)], freq="D", n_jobs=-1)
        forecasts["AutoETS", len(log)] = models.forecast(df=log, h=HORIZON)["AutoETS"]

    ours(shops(10)[0])
    theirs(shops(10)[0])
    thousand = shops(1000)
    ten_thousand = shops(10_000)
    runs = [("uelm", thousand), ("AutoETS", thousand), ("uelm", ten_thousand)]
    seconds = race(
        lambda: ours(thousand[0]),
        lambda: theirs(thousand[0]),
        lambda: ours(ten_thousand[0]),
        rounds=3,
        enough=15,
    )
    rows = []
    for (name, (log, truth)), took in zip(runs, seconds, strict=True):
        errors = forecasts[name, len(log)].to_numpy().reshape(truth.shape) / truth - 1
        rows.append((name, f"{len(truth):,}", show(took), f"{np.sqrt(np.mean(errors**2)):.2%}"))
    print_table(["Method", "Series", "Time", "Relative RMSE"], rows)


if __name__ == "__main__":
    main()
