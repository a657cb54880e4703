"""How often 90% intervals hold the truth when every sensor of a log is out.

A soft sensor learns from the earliest 60% of a log, and gets no later label. Its inputs are then
out for a third of the time, or for good. The imputer's draws are summed over each gap of the
target, for which the other columns are either there or out too.
"""

import numpy as np
import pandas as pd

from benchmarks.common import print_table
from benchmarks.log_suite import SCORED, Log, chosen_logs, holed, outages, seeded_options
from uelm import MixtureImputer, UELMRegressor

N_ROWS = 7000
N_DRAWS = 59  # so that the third least and the third greatest are the ends
BLACKOUTS = {"24 steps": 24, "100 steps": 100, "for good": None}
GAPS = {"6 to 48 steps": (6, 48), "50 to 300 steps": (50, 300)}


def soft_sensor(log: Log, seed: int) -> dict[str, float]:
    log = holed(log, log.inputs, outages(log, log.inputs, 0.15, seed))
    X = log.table.drop(columns="target")
    y = log.table["target"]
    n = int(0.6 * len(y))
    model = UELMRegressor(**log.roles, random_state=seed).fit(X[:n], y[:n])
    steps = X[n:].groupby(log.units[n:]).cumcount()
    covered = {}
    for name, length in BLACKOUTS.items():
        is_out = steps // length % 3 == 2 if length else steps >= 0
        lower, upper = model.predict_interval(X[n:].assign(**X[n:][log.inputs].mask(is_out))).T
        covered[f"Predictions: {name}"] = y[n:].between(lower, upper)[is_out & y[n:].notna()].mean()
    return covered


def totals(log: Log, lengths: tuple[int, int], seed: int) -> float:
    rng = np.random.default_rng(seed)
    table = log.table.iloc[np.argsort(log.units, kind="stable")].astype(
        dict.fromkeys(log.inputs, float)
    )
    truth = table["target"].to_numpy(copy=True)
    shortest, longest = np.minimum(lengths, len(table) // 10)
    ends = rng.integers(shortest, longest + 1, (len(table) // (3 * longest), 3)).cumsum()
    gaps = [slice(start, stop) for start, stop in ends.reshape(-1, 3)[:, 1:]]
    for number, gap in enumerate(gaps):
        table.loc[table.index[gap], ["target", *log.inputs] if number % 2 else "target"] = np.nan
    imputer = MixtureImputer(**log.roles, random_state=seed).fit(table)
    errors = np.array([draw["target"] for draw in imputer.sample(table, N_DRAWS)]) - truth
    sums = np.sort([np.nansum(errors[:, gap], axis=1) for gap in gaps if np.nansum(truth[gap])])
    return float(np.mean((sums[:, 2] <= 0) & (sums[:, -3] >= 0)))


def main() -> None:
    options = seeded_options(__doc__)
    results = {}
    for log in chosen_logs(options, N_ROWS, SCORED):
        results[log.name] = soft_sensor(log, options.seed)
    for log in chosen_logs(options, 2 * N_ROWS, SCORED):
        for name, lengths in GAPS.items():
            results[log.name][f"Totals: {name}"] = totals(log, lengths, options.seed)
    table = pd.DataFrame(results).T
    table.loc["Mean"] = table.mean()
    print_table(["Log", *table], table.map("{:.0%}".format).itertuples())


if __name__ == "__main__":
    main()
