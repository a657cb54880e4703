"""Cells below a detection limit, beside the substitution of half the limit."""

import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import uelm
from benchmarks.common import geometric_mean, parser, print_table

N_ROWS = 500
N_DRAWS = 10
CENSORED_SHARE = 1 / 3
TRUTHS = pd.Series({"mean": np.exp(1.5), "mean of the logarithm": 1.0, "slope": 0.5})
LAB_COLUMNS = ("tp", "po4f", "tdp", "no23f", "nh4f", "tss")
SHARES = (0.2, 1 / 3, 0.5)  # of the measured cells, below the raised limits


def analyse(level: pd.Series, outcome: np.ndarray) -> np.ndarray:
    """Estimate `TRUTHS`, with variances. The slope is that of the outcome on the log level."""
    logs = np.log(level)
    (slope, _), covariance = np.polyfit(logs, outcome, 1, cov=True)
    variances = level.var() / N_ROWS, logs.var() / N_ROWS, covariance[0, 0]
    return np.array([[level.mean(), logs.mean(), slope], variances])


def simulate(seed: int) -> dict[str, np.ndarray]:
    """Simulate a table, and return each method's estimates and whether its intervals cover."""
    rng = np.random.default_rng(seed)
    logs, other, noise = rng.normal(size=(3, N_ROWS))
    level = pd.Series(np.exp(1 + logs))
    outcome = TRUTHS["slope"] * logs + noise
    limit = round(level.quantile(CENSORED_SHARE), 3)
    cells = level.astype(object).mask(level < limit, f"<{limit}")
    table = pd.DataFrame({"level": cells, "other": (logs + 2 * other), "outcome": outcome})
    with warnings.catch_warnings(action="ignore"):
        draws = uelm.MixtureImputer(random_state=seed).fit(table).sample(table, N_DRAWS)
    completed = {
        "No limit": [level] * 2,
        "Half the limit": [level.mask(level < limit, limit / 2)] * 2,
        "uelm": [draw["level"] for draw in draws],
    }
    found = {}
    for method, levels in completed.items():
        analyses = np.stack([analyse(version, outcome) for version in levels], axis=1)
        pooled = uelm.pool(*analyses, df=N_ROWS - 2)
        is_covered = (pooled.lower <= TRUTHS) & (pooled.upper >= TRUTHS)
        found[method] = np.array([pooled.estimate, is_covered])
    return found


def raised_limits(data: Path, share: float) -> list[list[object]]:
    """Censor all laboratory columns, with a limit for each of two periods, and score the fills."""
    table = pd.read_csv(data / "censored" / "chesapeake.csv", dtype=str, parse_dates=["time"])
    measured = table[list(LAB_COLUMNS)].apply(pd.to_numeric, errors="coerce")
    limits = measured.groupby(table["time"] > table["time"].median()).transform("quantile", share)
    limits = limits.round(6)
    hidden = measured < limits
    table[list(LAB_COLUMNS)] = table[list(LAB_COLUMNS)].mask(hidden, "<" + limits.astype(str))
    with warnings.catch_warnings(action="ignore"):
        imputer = uelm.MixtureImputer(random_state=0).fit(table)
    filled = imputer.transform(table)
    draws = imputer.sample(table, N_DRAWS)
    lines = []
    for name in LAB_COLUMNS:
        is_hidden = hidden[name]
        stated = table[name].str.extract("^<(.*)")[0].astype(float)
        ours, half = (
            np.sqrt(np.mean((guess[is_hidden] - measured[name][is_hidden]) ** 2))
            for guess in (filled[name], limits[name] / 2)
        )
        crossings = sum(int((each[name] >= stated).sum()) for each in (filled, *draws))
        lines.append([name, int(is_hidden.sum()), float(ours / half), crossings])
    return lines


def main() -> None:
    arguments = parser(__doc__).parse_args()
    n_rounds = 40 if arguments.quick else 400
    rounds = joblib.Parallel(-1)(map(joblib.delayed(simulate), range(n_rounds)))
    lines = []
    for method in rounds[0]:
        estimates, coverages = np.mean([result[method] for result in rounds], axis=0)
        pairs = zip(estimates / TRUTHS - 1, coverages, strict=True)
        lines.append([method, *(f"{bias:+.1%} ({coverage:.1%})" for bias, coverage in pairs)])
    print_table([f"Bias (coverage), {n_rounds} rounds", *TRUTHS.index], lines)
    for share in SHARES:
        lines = raised_limits(arguments.data, share)
        print_table(
            [f"{share:.0%} hidden", "Cells", "RMSE over half the limit's", "Crossings"], lines
        )
        print(f"Geometric mean: {geometric_mean(line[2] for line in lines):.3f}")


if __name__ == "__main__":
    main()
