"""Catch a sensor that lies: offsets, and stuck, zeroed and swapped sensors, on real logs."""

import numpy as np
import pandas as pd

from benchmarks.common import parser, print_table
from benchmarks.log_suite import SCORED, Log, chosen_logs
from uelm import UELMRegressor

N_ROWS, TRAINING_SHARE, OFFSET, SPELL, N_WATCHED = 7000, 0.6, 3.0, 12, 500


def offset_cells(
    X: pd.DataFrame,
    sensors: list[str],
    is_faulty: np.ndarray,
    spells: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """In each faulty spell of rows, one sensor's direction: 1, -1, or else 0."""
    chosen = rng.integers(len(sensors), size=spells.max() + 1)[spells]
    signs = rng.choice([-1, 1], spells.max() + 1)[spells] * is_faulty
    return (
        (chosen[:, None] == np.arange(len(sensors)))
        * signs[:, None]
        * X[sensors].notna().to_numpy()
    )


def reported(model: UELMRegressor, X: pd.DataFrame, sensors: list[str]) -> dict[str, float]:
    """The share of sensors whose fault draws a new warning that names them."""
    usual, found = set(model.check(X).warnings), {"stuck": [], "zeroed": [], "swapped": []}
    for name, other in zip(sensors, np.roll(sensors, 1), strict=True):
        faults = {
            "stuck": {name: X[name].dropna().iloc[0]},
            "zeroed": {name: 0.0},
            "swapped": {name: X[other], other: X[name]},
        }
        for fault, columns in faults.items():
            new = set(model.check(X.assign(**columns)).warnings) - usual
            found[fault].append(any(repr(str(own)) in text for own in columns for text in new))
    return {fault: float(np.mean(own)) for fault, own in found.items()}


def measure(log: Log, is_in_time: bool, seed: int) -> dict[str, float]:
    """Random rows have no drift. In time, the later rows do, and a fault lasts for a spell."""
    rng = np.random.default_rng(seed)
    table = log.table if is_in_time else log.table.dropna(subset="target")
    rows = np.arange(len(table)) if is_in_time else rng.permutation(len(table))
    train, test = (table.iloc[own] for own in np.split(rows, [int(TRAINING_SHARE * len(rows))]))
    inputs = table.columns.drop("target")
    model = UELMRegressor(**log.roles if is_in_time else {}, random_state=seed)
    model.fit(train[inputs], train["target"])
    X, sensors = test[inputs], [name for name in log.inputs if test[name][:N_WATCHED].notna().any()]
    spells = np.arange(len(X))
    if is_in_time:  # each series fails on its own, in one spell of four
        units = log.units[X.index]
        spells = (
            X.groupby(units).cumcount().to_numpy() // SPELL
            + (len(X) * 4 + 1) * pd.factorize(units)[0]
        )
    offsets = offset_cells(X, sensors, spells % (4 if is_in_time else 1) == 0, spells, rng)
    faulty = X.assign(**X[sensors] + OFFSET * offsets * table[sensors].std().to_numpy())
    suspect = model.check(faulty).suspect[:, inputs.get_indexer(sensors)]
    result = {
        "named": suspect[offsets != 0].mean(),
        "false alarms": model.check(X).suspect.any(axis=1).mean(),
    }
    return result if is_in_time else result | reported(model, X[:N_WATCHED], sensors)


def main() -> None:
    options = parser(__doc__).parse_args()
    results = {}
    for log in chosen_logs(options, N_ROWS, SCORED):
        later = {f"later rows: {name}": own for name, own in measure(log, True, 0).items()}
        results[log.name] = measure(log, False, 0) | later
    table = pd.DataFrame(results).T
    table.loc["Mean"] = table.mean()
    print_table(["Log", *table.columns], table.itertuples())


if __name__ == "__main__":
    main()
