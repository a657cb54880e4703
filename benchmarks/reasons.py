"""How often a telling hole is a row's first reason, and what an explanation costs."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import parser, print_table
from benchmarks.decisions import fitted
from benchmarks.suites import splits, tables

N_ROWS = 300  # of each table's test rows, which are explained


def measure(path: Path) -> list[Any]:
    """Explain some test rows, and follow the column whose holes are credited with most."""
    case = next(splits("classes", path, None))
    names = pd.read_csv(path, nrows=0).columns
    model = fitted(case)
    X = case.X_test.sample(min(N_ROWS, len(case.X_test)), random_state=0)
    model.explain(X[:1])  # loads the kernels
    start = time.process_time()
    values, bases = model.explain(X)
    milliseconds = 1000 * (time.process_time() - start) / len(X)

    gap = np.abs(bases + values.sum(axis=1) - model.predict_proba(X)).max()
    sizes = np.abs(values).sum(axis=2)
    holes = X.isna().to_numpy()
    j = sizes.sum(axis=0, where=holes).argmax()
    hole = ["", "", "", ""]
    if sizes[holes].any():
        lacking = sizes[holes[:, j]]
        ranks = 1 + (lacking > lacking[:, [j]]).sum(axis=1)
        shares = [f"{np.mean(ranks <= most):.0%}" for most in (1, 3)]
        hole = [names[j], str(len(lacking)), *shares]
    return [case.table, len(np.unique(bases, axis=0)), f"{gap:.0e}", *hole, milliseconds]


def main() -> None:
    data = parser(__doc__).parse_args().data
    warnings.simplefilter("ignore", UserWarning)
    headers = ["Table", "Base values", "Sum's error", "Telling hole", "Rows", "First reason"]
    print_table(
        [*headers, "In the first three", "CPU ms a row"], map(measure, tables(data, "native_clf"))
    )


if __name__ == "__main__":
    main()
