"""Targets that are limits, beside stand-ins; and rows without a target, beside dropping them."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import uelm
from benchmarks.common import geometric_mean, parser, print_table
from benchmarks.suites import splits, tables

CENSORED_SHARE = 1 / 3
N_LABELLED = 100
HOLE_RATE = 0.3
N_SEEDS = 3


class Table(NamedTuple):
    name: str
    X: Any
    y: np.ndarray  # the true values
    n_train: int


def simulated(seed: int) -> Iterator[Table]:
    """Yield tables of six related inputs, of which a fifth of the cells are holes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 6)) + rng.normal(size=(3000, 1))
    X /= np.sqrt(2)
    linear = (X[:, 0] + X[:, 1] - 0.5 * X[:, 2]) / 1.5
    curved = np.sin(1.5 * X[:, 0]) + 0.4 * X[:, 1] * X[:, 2] + 0.4 * X[:, 3]
    noise = rng.normal(size=len(X))
    targets = {
        "Linear, far from zero": 10 + 2 * linear + noise,
        "Curved, far from zero": 10 + 2 * curved + 0.5 * noise,
        "Log-normal": np.exp(0.7 * linear + 0.4 * noise),
        "Curved, gamma": np.exp(0.6 * curved) * rng.gamma(6, 1 / 6, len(X)),
    }
    holed = uelm.ampute(X, 0.2, random_state=rng)
    for name, y in targets.items():
        yield Table(name, holed, y, 1000)


def chesapeake(data: Path, seed: int) -> Table:
    """The rows whose chlorophyll was measured, shuffled. The inputs keep their own limits."""
    table = pd.read_csv(data / "censored" / "chesapeake.csv", dtype=str, parse_dates=["time"])
    table["target"] = pd.to_numeric(table["target"], errors="coerce")
    table = table.dropna(subset="target").sample(frac=1, random_state=seed)
    y = table.pop("target").to_numpy()
    return Table("chesapeake", table, y, 2 * len(y) // 3)


def with_limit(table: Table, sign: str, seed: int) -> np.ndarray:
    """Censor a third of training's targets, and measure on the true test values.

    Returns the RMSE and the coverage, each for three fits: to the limits, to the usual stand-in,
    and to the true values. That stand-in is half of a lower limit, or an upper limit itself.
    """
    X, y = table.X[: table.n_train], table.y[: table.n_train]
    X_test, truth = table.X[table.n_train :], table.y[table.n_train :]
    limit = float(np.quantile(y, CENSORED_SHARE if sign == "<" else 1 - CENSORED_SHARE))
    is_censored = y < limit if sign == "<" else y > limit
    with_limits = np.where(is_censored, np.array(f"{sign}{limit}", object), y)
    stand_ins = np.where(is_censored, limit / 2 if sign == "<" else limit, y)
    measures = []
    for targets in with_limits, stand_ins, y:
        model = uelm.UELMRegressor(random_state=seed, n_jobs=1).fit(X, targets)
        lower, upper = model.predict_interval(X_test).T
        measures.append([error(model, X_test, truth), np.mean((lower <= truth) & (truth <= upper))])
    return np.array(measures).T


def limits(data: Path, sign: str) -> None:
    results: dict[str, list[np.ndarray]] = {}
    for seed in range(N_SEEDS):
        for table in *simulated(seed), chesapeake(data, seed):
            results.setdefault(table.name, []).append(with_limit(table, sign, seed))
    lines = []
    for name, runs in results.items():
        errors, coverages = np.array(runs).transpose(1, 2, 0)
        ratios = errors / errors[1]
        ours, stand_in, no_limit = coverages
        cells = [float(ratio) for ratio in (ratios[0].mean(), ratios[0].max(), ratios[2].mean())]
        coverage = f"{ours.mean():.1%} ({ours.min():.1%} to {ours.max():.1%})"
        lines.append([name, *cells, coverage, f"{no_limit.mean():.1%}", f"{stand_in.mean():.1%}"])
    header = ["RMSE over the stand-in's", "uelm", "The worst seed", "With no limit"]
    print_table([*header, "90% intervals cover", "With no limit", "With the stand-in"], lines)


def unlabelled(data: Path, quick: bool) -> None:
    """Keep the targets of a few training rows. The error is the RMSE, or else the log loss."""
    lines = []
    for path in tables(data, "complete", "complete_clf")[:: 3 if quick else 1]:
        case = next(splits("complete", path, None))
        if len(case.y_train) < 3 * N_LABELLED:
            continue
        kind = uelm.UELMClassifier if case.is_classification else uelm.UELMRegressor
        errors = np.zeros(2)
        for seed in range(N_SEEDS):
            rng = np.random.default_rng(seed)
            X, X_test = (
                uelm.ampute(X, HOLE_RATE, random_state=rng) for X in (case.X_train, case.X_test)
            )
            rows = rng.permutation(len(X))[:N_LABELLED]
            y = np.full(len(X), None)
            y[rows] = case.y_train[rows]
            for k, given in enumerate([(X, y), (X.iloc[rows], y[rows])]):
                errors[k] += error(
                    kind(random_state=seed, n_jobs=1).fit(*given), X_test, case.y_test
                )
        lines.append([path.stem, len(case.y_train) - N_LABELLED, float(errors[0] / errors[1])])
    print_table(["Table", "Rows without a target", "Error over that without them"], lines)
    print(f"Geometric mean: {geometric_mean(line[2] for line in lines):.3f}")


def error(model: Any, X: Any, y: np.ndarray) -> float:
    if isinstance(model, uelm.UELMRegressor):
        return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))
    chances = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return float(-np.log(np.maximum(chances, 1e-6)).mean())


def main() -> None:
    command = parser(__doc__)
    command.add_argument("part", choices=["below", "above", "unlabelled"])
    arguments = command.parse_args()
    with warnings.catch_warnings(action="ignore"):
        if arguments.part == "unlabelled":
            unlabelled(arguments.data, arguments.quick)
        else:
            limits(arguments.data, "<" if arguments.part == "below" else ">")


if __name__ == "__main__":
    main()
