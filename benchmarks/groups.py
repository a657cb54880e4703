"""Coverage of 90% intervals within groups of rows, beside conformalised quantile regression."""

import sys
import time
import warnings
from collections.abc import Iterator

import joblib
import numpy as np
import pandas as pd
from mapie.regression import ConformalizedQuantileRegressor
from sklearn.model_selection import train_test_split

from benchmarks.common import geometric_mean, parser, print_table
from benchmarks.peers import CATEGORIES, lightgbm
from benchmarks.scoring import CACHE
from benchmarks.suites import Case, by_table
from benchmarks.uncertainty import COVERAGE, covered, interval_score
from uelm import UELMRegressor

SUITES = ("native", "mcar", "complete", "categories")
FEWEST_TEST_ROWS = 100
N_PARTS = 5
FEWEST_HELD_ROWS = 25  # MAPIE needs over 20 for each tail of 5%


def groups(X: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield a mask for each label and each fifth of a numeric input that has enough rows.

    Tied numbers stay together, and a number that takes five values or fewer counts as a label.
    """
    for name, column in X.items():
        is_label = name in CATEGORIES(X) or column.nunique() <= N_PARTS
        codes = column if is_label else pd.qcut(column, N_PARTS, labels=False, duplicates="drop")
        for code, count in codes.value_counts().items():
            if count >= FEWEST_TEST_ROWS:
                yield (codes == code).to_numpy()


@joblib.Memory(CACHE, verbose=0).cache
def quantile_bounds(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    """Return MAPIE's intervals around LightGBM's quantiles, calibrated on a fifth of the rows."""
    n_held = max(len(y) // 5, FEWEST_HELD_ROWS)
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=n_held, random_state=0)
    levels = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2, 0.5
    trees = [
        lightgbm(X, False).set_params(objective="quantile", alpha=level, n_jobs=1).fit(X_fit, y_fit)
        for level in levels
    ]
    model = ConformalizedQuantileRegressor(trees, COVERAGE, prefit=True)
    _, bounds = model.conformalize(X_held, y_held).predict_interval(X_test)
    return np.sort(bounds[:, :, 0])


def measure(case: Case, preset: str) -> dict[str, float]:
    model = UELMRegressor(preset, random_state=0, n_jobs=1).fit(case.X_train, case.y_train)
    start = time.process_time()
    ours = model.predict_interval(case.X_test, COVERAGE)
    figures = {"seconds": time.process_time() - start}
    peer = quantile_bounds(case.X_train, case.y_train, case.X_test)
    masks = list(groups(case.X_test))
    for prefix, bounds in ("", ours), ("peer's ", peer):
        hits = covered(bounds, case.y_test)
        figures[f"{prefix}coverage"] = hits.mean()
        figures[f"{prefix}worst group"] = min((hits[rows].mean() for rows in masks), default=np.nan)
        figures[f"{prefix}score"] = interval_score(bounds, case.y_test)
    return figures


def summary(tables: pd.DataFrame) -> list[float]:
    return [
        tables["worst group"].count(),
        *tables[["coverage", "peer's coverage", "worst group", "peer's worst group"]].mean(),
        *tables[["worst group", "peer's worst group"]].min(),
        geometric_mean(tables["score"] / tables["peer's score"]),
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--preset", default="balanced")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    rows = {}
    for suite in SUITES:
        print(suite, file=sys.stderr)
        for cases in by_table(options.data, suite, options.quick):
            if not cases[0].is_classification:
                splits = pd.DataFrame([measure(case, options.preset) for case in cases])
                rows[suite, cases[0].table] = splits.mean()
    tables = pd.DataFrame(rows).T
    lines = [[suite, *summary(tables.loc[suite])] for suite in SUITES] + [["All", *summary(tables)]]
    header = ["Suite", "Tables with groups", "Coverage", "MAPIE", "Worst group", "MAPIE"]
    print_table([*header, "Worst of all", "MAPIE", "Interval score over MAPIE's"], lines)
    options.output.mkdir(parents=True, exist_ok=True)
    tables.to_csv(options.output / "groups.csv")


if __name__ == "__main__":
    main()
