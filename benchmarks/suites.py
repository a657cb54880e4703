"""The benchmark's cases: which rows of which table train and test, and where the holes are."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby, islice
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd

from uelm import ampute

SUITES = ("mcar", "mar", "mnar", "native", "outage", "classes", "complete", "categories")
# Two suites of their own, which are timed too: the tables as they are, and with more holes.
LARGE = {"large": None, "large with holes": "mcar"}
LARGE_TABLES = (
    *(f"complete/{name}" for name in ("california", "elevators", "naval", "pol")),
    "large/protein",
    "logs/gas_turbine",
    *(f"categories/{name}" for name in ("adult", "amazon_access", "bike_sharing")),
    *(f"categories/bemtpl_{name}" for name in ("frequency", "severity")),
    "logs/beijing_multisite",
    "native/melbourne",
)
LARGE_TRAIN_SHARE = Fraction(5, 6)
HOLE_RATE = 0.2
MOST_TRAIN = 3000
MOST_TEST = 2000
MOST_CATEGORY_ROWS = 8000
SMALL_TABLE = 1500  # tables below this get three splits

SENSORS = ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)"]
WEATHER = ["T", "RH", "AH"]
DEAD_SENSORS = [[0], [1], [2], [3], [4], [0, 1], [1, 4], [2, 3]]


@dataclass(frozen=True)
class Case:
    suite: str
    table: str
    split: int
    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    has_classes: bool = False  # even if they are numbers

    @property
    def is_classification(self) -> bool:
        return self.has_classes or self.y_train.dtype == object


def cases(data: Path, suite: str) -> Iterator[Case]:
    if suite == "outage":
        yield from _outages(data)
    elif suite == "native":
        for path in tables(data, "native"):
            yield from splits(suite, path, None, capped=False)
    elif suite == "categories":
        for path in tables(data, "categories"):
            yield from splits(suite, path, None, capped=False, most_rows=MOST_CATEGORY_ROWS)
    elif suite in LARGE:
        for name in LARGE_TABLES:
            path = data / f"{name}.csv"
            yield from splits(
                suite, path, LARGE[suite], capped=False, train_share=LARGE_TRAIN_SHARE
            )
    elif suite == "classes":
        for path in tables(data, "native_clf"):
            yield from splits(suite, path, None)
        for path in tables(data, "complete_clf"):
            yield from splits(suite, path, "mcar")
    else:
        for path in tables(data, "paper", "complete"):
            yield from splits(suite, path, None if suite == "complete" else suite)


def tables(data: Path, *folders: str) -> list[Path]:
    paths = [path for folder in folders for path in sorted((data / folder).glob("*.csv"))]
    if not paths:
        raise SystemExit(f"No tables under {data}/{folders[0]}; see docs/development.md.")
    return paths


def splits(
    suite: str,
    path: Path,
    mechanism: str | None,
    *,
    capped: bool = True,
    most_rows: int | None = None,
    with_copies: bool = False,
    train_share: Fraction = Fraction(2, 3),
) -> Iterator[Case]:
    """Yield a table's splits, whose rows depend on the table alone and not on the suite.

    No test row is a copy of a training row, which a model could get right from memory.
    """
    X = pd.read_csv(path, keep_default_na=False, na_values=[""])
    if path.parent.name == "logs":  # taken as a table
        X = X.drop(columns="time").dropna(subset="target", ignore_index=True)
    y = X.pop("target").to_numpy()
    X.columns = [f"x{j}" for j in range(X.shape[1])]  # LightGBM refuses punctuation in names
    X = X.astype({name: "category" for name in X if not pd.api.types.is_numeric_dtype(X[name])})
    rows = pd.util.hash_pandas_object(X.copy().assign(target=y), index=False).to_numpy()
    for split in range(3 if len(X) < SMALL_TABLE else 1):
        rng = np.random.default_rng([crc32(path.stem.encode()), split])
        shuffled = rng.permutation(len(X))[:most_rows]
        train, test = np.split(shuffled, [int(train_share * len(shuffled))])
        if capped:
            train = train[:MOST_TRAIN]
            test = test[:MOST_TEST]
        if not with_copies:
            test = test[~np.isin(rows[test], rows[train])]
        holed = ampute(X, HOLE_RATE, mechanism=mechanism, random_state=rng) if mechanism else X
        parts = holed.iloc[train], y[train], holed.iloc[test], y[test]
        yield Case(suite, path.stem, split, *parts, has_classes=path.parent.name.endswith("_clf"))


def air_quality(data: Path, target: str) -> tuple[pd.DataFrame, np.ndarray, pd.Series]:
    """Read the hourly sensor log's inputs, target and dates, for the hours that have the target."""
    log = pd.read_csv(data / "raw" / "AirQualityUCI.csv", sep=";", decimal=",")
    log = log.replace(-200, np.nan).dropna(subset=["Date", target])
    X = log[SENSORS + WEATHER].assign(hour=log["Time"].str[:2].astype(float))
    return X, log[target].to_numpy(), pd.to_datetime(log["Date"], format="%d/%m/%Y")


def _outages(data: Path) -> Iterator[Case]:
    """Train on the months before July or October 2004; then gas sensors fail for good."""
    for target in ("CO(GT)", "NO2(GT)"):
        X, y, dates = air_quality(data, target)
        for month in ("2004-07", "2004-10"):
            past = (dates < month).to_numpy()
            for split, dead in enumerate(DEAD_SENSORS):
                later = X[~past].assign(**{SENSORS[sensor]: np.nan for sensor in dead})
                name = f"{target.removesuffix('(GT)')} from {month}"
                yield Case("outage", name, split, X[past], y[past], later, y[~past])


def by_table(data: Path, suite: str, quick: bool = False) -> Iterator[list[Case]]:
    """Return the suite's cases, one list a table. ``quick`` keeps every third table."""
    groups = (list(group) for _, group in groupby(cases(data, suite), lambda case: case.table))
    return islice(groups, 0, None, 3 if quick else 1)
