"""Catch a sensor that lies: offsets, and stuck, zeroed and swapped sensors, on real logs."""

import numpy as np
import pandas as pd

from benchmarks.common import parser, print_table
from benchmarks.log_suite import SCORED, Log, chosen_logs
from uelm import UELMRegressor

N_ROWS = 7000
TRAINING_SHARE = 0.6
OFFSET = 3.0  # standard deviations
SPELL = 12  # rows
N_WATCHED = 500


def offset_cells(
    X: pd.DataFrame,
    sensors: list[str],
    is_faulty: np.ndarray,
    spells: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Pick one sensor in each faulty spell, and return each cell's direction: 1, -1, or 0."""
    chosen = rng.integers(len(sensors), size=spells.max() + 1)[spells]
    signs = rng.choice([-1, 1], spells.max() + 1)[spells]
    is_chosen = chosen[:, None] == np.arange(len(sensors))
    is_offset = is_chosen & is_faulty[:, None] & X[sensors].notna().to_numpy()
    return np.where(is_offset, signs[:, None], 0)


def reported(model: UELMRegressor, X: pd.DataFrame, sensors: list[str]) -> dict[str, float]:
    """Return, for each fault, the share of sensors that a new warning names when they have it."""
    usual = set(model.check(X).warnings)
    found = {"stuck": [], "zeroed": [], "swapped": []}
    for name, other in zip(sensors, np.roll(sensors, 1), strict=True):
        faults = {
            "stuck": {name: X[name].dropna().iloc[0]},
            "zeroed": {name: 0.0},
            "swapped": {name: X[other], other: X[name]},
        }
        for fault, columns in faults.items():
            new = set(model.check(X.assign(**columns)).warnings) - usual
            found[fault].append(
                any(repr(str(column)) in text for column in columns for text in new)
            )
    return {fault: float(np.mean(is_named)) for fault, is_named in found.items()}


def measure(log: Log, is_in_time: bool, seed: int) -> dict[str, float]:
    """Measure how often faults are found, on random test rows or on the later ones.

    Random rows have no drift. The later rows do, and there a fault lasts for a spell of rows.
    """
    rng = np.random.default_rng(seed)
    table = log.table if is_in_time else log.table.dropna(subset="target")
    rows = np.arange(len(table)) if is_in_time else rng.permutation(len(table))
    train, test = (table.iloc[part] for part in np.split(rows, [int(TRAINING_SHARE * len(rows))]))
    inputs = table.columns.drop("target")
    model = UELMRegressor(**log.roles if is_in_time else {}, random_state=seed)
    model.fit(train[inputs], train["target"])
    X = test[inputs]
    sensors = [name for name in log.inputs if test[name][:N_WATCHED].notna().any()]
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
        later = {f"later rows: {name}": share for name, share in measure(log, True, 0).items()}
        results[log.name] = measure(log, False, 0) | later
    table = pd.DataFrame(results).T
    table.loc["Mean"] = table.mean()
    print_table(["Log", *table.columns], table.itertuples())


if __name__ == "__main__":
    main()
