"""Time and memory on long simulated logs, beside statsmodels' dynamic factor model."""

import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

from benchmarks.common import print_table
from benchmarks.timing import race, show
from uelm import MixtureImputer, UELMRegressor

N_SENSORS = 20
N_FACTORS = 4
HOLE_SHARE = 0.1
PEER_SIZES = 10_000, 60_000  # it keeps covariances for every row, and 100,000 need over 19 GiB
SIZES = *PEER_SIZES, 100_000, 1_000_000


def simulate(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a log with holes, and its true values: a few shared factors, plus AR(1) noise."""
    rng = np.random.default_rng(0)
    factors = lfilter([0.3], [1, -0.95], rng.normal(size=(n_rows, N_FACTORS)), axis=0)
    truth = lfilter([0.3], [1, -0.6], rng.normal(size=(n_rows, N_SENSORS)), axis=0)
    truth += factors @ np.random.default_rng(1).normal(0, 0.5, (N_FACTORS, N_SENSORS))
    table = pd.DataFrame(np.where(rng.random(truth.shape) < HOLE_SHARE, np.nan, truth))
    times = pd.date_range("2020-01-01", periods=n_rows, freq="min")
    return table.add_prefix("sensor ").assign(time=times), truth


def fill(table: pd.DataFrame) -> pd.DataFrame:
    return MixtureImputer(time="time", random_state=0).fit_transform(table).iloc[:, :-1]


def fill_by_factors(table: pd.DataFrame) -> pd.DataFrame:
    """Fill a log by statsmodels' factor model, with the true number of factors and default EM."""
    model = DynamicFactorMQ(table.iloc[:, :-1], factors=1, factor_multiplicities=N_FACTORS)
    return model.fit().predict(information_set="smoothed")


def filling() -> None:
    lines = []
    fill(simulate(1000)[0])
    for name, method, n_rows in (
        *(("DynamicFactorMQ", fill_by_factors, size) for size in PEER_SIZES),
        *(("uelm", fill, size) for size in SIZES),
    ):
        table, truth = simulate(n_rows)
        started = time.perf_counter()
        filled = method(table).to_numpy()
        seconds = time.perf_counter() - started
        error = np.sqrt(np.mean((filled - truth)[table.iloc[:, :-1].isna()] ** 2))
        lines.append((name, f"{n_rows:,}", show(seconds), float(error)))
    print_table(["Filling", "Rows", "Time", "RMSE"], lines)
    tracemalloc.start()
    fill(table)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    print(f"\nAbove the input, at {len(table):,} rows: {peak:.0f} MiB")
    tracemalloc.stop()


def scoring(n_rows: int, n_calls: int = 128, rounds: int = 5) -> tuple[str, str, str, float]:
    X, truth = simulate(n_rows + n_calls * rounds + 1)
    y = np.tanh(truth[:, 0]) + np.roll(truth[:, 1], 5)
    models = [
        UELMRegressor(time=time_column, random_state=0).fit(X[:n_rows], y[:n_rows])
        for time_column in ("time", None)
    ]
    rows = [(X[k : k + 1], y[k : k + 1]) for k in range(n_rows, len(X))]
    ours = iter(rows)
    theirs = iter(rows)

    def step() -> None:
        row, label = next(ours)
        models[0].predict(row)
        models[0].update(row, label)

    def predict() -> None:
        models[1].predict(next(theirs)[0])

    step()
    predict()
    both = race(step, predict, rounds=rounds, calls=n_calls)
    return f"{n_rows:,}", show(both[0]), show(both[1]), both[0] / both[1]


def main() -> None:
    warnings.simplefilter("ignore")
    header = ["Rows of the log", "predict and update", "predict, row by row", "Ratio"]
    print_table(header, map(scoring, (5000, 200_000)))
    filling()


if __name__ == "__main__":
    main()
