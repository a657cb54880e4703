"""Label sets that cover each class, and columns that go missing only at prediction."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from benchmarks.accuracy import ours
from benchmarks.common import geometric_mean, parser, print_table
from benchmarks.scoring import error
from benchmarks.suites import Case, cases, splits, tables

FEWEST_TEST_ROWS = 100
N_HALVES = 3


def fitted(case: Case) -> Any:
    return ours("balanced", case.X_train, case.is_classification).fit(case.X_train, case.y_train)


def class_coverage(every: Iterable[Case]) -> Iterator[dict[str, Any]]:
    """Yield the coverage of 90% label sets for each class of a split with enough test rows."""
    for case in every:
        if not case.is_classification:
            continue
        model = fitted(case)
        plain = model.predict_set(case.X_test, 0.9, per_class=False)
        each = model.predict_set(case.X_test, 0.9)
        for k, label in enumerate(model.classes_):
            rows = case.y_test == label
            if rows.sum() >= FEWEST_TEST_ROWS:
                place = {
                    "table": case.table,
                    "class": label,
                    "split": case.split,
                    "rows": rows.sum(),
                }
                yield place | {
                    "default": each[rows, k].mean(),
                    "per_class=False": plain[rows, k].mean(),
                }


def blanking_cost(case: Case) -> float:
    """Divide the error with half the columns blanked by that of a fit without those columns."""
    model = fitted(case)
    ratios = []
    for turn in range(N_HALVES):
        rng = np.random.default_rng([crc32(case.table.encode()), turn])
        names = rng.permutation(case.X_train.columns)
        gone = list(names[: len(names) // 2])
        blanked = replace(case, X_test=case.X_test.assign(**dict.fromkeys(gone, np.nan)))
        without = replace(
            case, X_train=case.X_train.drop(columns=gone), X_test=case.X_test.drop(columns=gone)
        )
        ratios.append(error(model, blanked) / error(fitted(without), without))
    return geometric_mean(ratios)


def print_blanking(data: Path) -> None:
    rows = []
    for folder, suite in ("native", "native"), ("native_clf", "classes"):
        firsts = (next(splits(suite, path, None, capped=False)) for path in tables(data, folder))
        costs = pd.Series({case.table: blanking_cost(case) for case in firsts})
        each = ", ".join(f"{name} {cost:.2f}" for name, cost in costs.sort_values()[::-1].items())
        rows.append([folder, geometric_mean(costs), each])
    print_table(["Tables", "Blanked over refitted", "Each table"], rows)


def print_coverage(title: str, every: Iterable[Case]) -> None:
    coverage = pd.DataFrame(class_coverage(every))
    summary = coverage[["default", "per_class=False"]].agg(["count", "mean", "min"]).T
    print_table([title, "Classes", "Mean coverage", "Least"], summary.itertuples())
    print_table(coverage.columns, coverage.nsmallest(3, "default").itertuples(index=False))


def main() -> None:
    data = parser(__doc__).parse_args().data
    warnings.simplefilter("ignore", UserWarning)
    print_coverage("Sets", [*cases(data, "classes"), *cases(data, "categories")])
    # Most of its passengers equal another by chance, and the suites drop those from the test rows.
    titanic = splits("classes", data / "native_clf" / "titanic.csv", None, with_copies=True)
    print_coverage("titanic, every test row", titanic)
    print_blanking(data)


if __name__ == "__main__":
    main()
