"""Regressions on multiply imputed subsamples of real tables, beside chained equations."""

from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from benchmarks.common import parser, print_table
from benchmarks.inference_suite import (
    HOLES,
    N_ROWS,
    STUDIES,
    one_round,
    population,
    regressions,
    subsample,
)
from benchmarks.mice_peers import available, impute

CLEAR = 3  # standard errors of a complete subsample
TIMED_ROUNDS = 2


def judged(data: Path, name: str, holes: str, method: str, n_rounds: int) -> pd.DataFrame:
    """Return the bias, its standard error and the coverage of each coefficient clear of zero."""
    table = population(data, name)
    truth, variances = regressions(table, table.dtypes)
    is_clear = truth.abs() >= CLEAR * np.sqrt(variances * len(table) / N_ROWS)
    rounds = joblib.Parallel(-1)(
        joblib.delayed(one_round)(data, name, holes, method, seed) for seed in range(n_rounds)
    )
    misses = pd.DataFrame([result["miss"] / truth for result in rounds])
    covered = pd.DataFrame(
        [(result["lower"] <= truth) & (truth <= result["upper"]) for result in rounds]
    )
    measures = {"bias": misses.mean(), "error": misses.sem(), "coverage": covered.mean()}
    return pd.DataFrame(measures)[is_clear]


def seconds(data: Path, method: str) -> list[float]:
    """Return the median seconds of an imputation in each study, after one call to warm up."""

    def once(name: str, holes: str, seed: int) -> float:
        return impute(method, subsample(data, name, holes, seed)[1], seed)[1]

    once(next(iter(STUDIES)), HOLES[0], 0)
    rounds = list(product(HOLES, range(TIMED_ROUNDS)))
    return [
        float(np.median([once(name, holes, seed) for holes, seed in rounds])) for name in STUDIES
    ]


def summary(found: pd.DataFrame) -> list[str]:
    worst = found.iloc[found["bias"].abs().argmax()]
    return [
        f"{found['bias'].abs().mean():.1%}",
        f"{worst['bias']:+.1%} ± {worst['error']:.1%}",
        f"{(found['bias'].abs() > 0.05).sum()} of {len(found)}",
        f"{found['coverage'].mean():.1%}",
        f"{found['coverage'].min():.1%} to {found['coverage'].max():.1%}",
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=300)
    arguments.add_argument("--peer-rounds", type=int, default=25)
    arguments.add_argument("--methods", nargs="+", default=available())
    given = arguments.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    times = [[method, *seconds(given.data, method)] for method in given.methods]
    print_table([f"Seconds for ten draws of {N_ROWS:,} rows", *STUDIES], times)
    lines = []
    for method in "no holes", "deletion", *given.methods:
        n_rounds = given.rounds if method in ("no holes", "deletion", "uelm") else given.peer_rounds
        n_rounds = n_rounds // 10 if given.quick else n_rounds
        for holes in HOLES[: 1 if method == "no holes" else None]:
            found = pd.concat(
                {name: judged(given.data, name, holes, method, n_rounds) for name in STUDIES}
            )
            found.to_csv(given.output / f"inference {method} {holes}.csv")
            lines.append([method, "" if method == "no holes" else holes, n_rounds, *summary(found)])
    header = "Mean bias", "Worst bias", "Over 5%", "Mean coverage", "Coverage"
    print_table(["Method", "Holes in", "Rounds", *header], lines)


if __name__ == "__main__":
    main()
