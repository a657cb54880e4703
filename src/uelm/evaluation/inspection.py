"""A first look at a table: its columns, its holes and their randomness, and what is suspect.

`inspect_table` gathers what ``uelm inspect`` prints. `little_test` asks whether the holes in the
numeric columns could be missing completely at random.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl
from scipy.special import chdtrc

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.columns.kinds import Kind
from uelm.columns.limits import are_limits, at_limits
from uelm.columns.suspects import suspected_ids, suspected_sentinels
from uelm.density.fitting import Stage, fit_gaussian, standard_normal
from uelm.files.reading import Scan, numbers_of

_PATTERNS_SHOWN = 5
_PATTERNS_KEPT = 100_000  # between parts, so that a table of any length needs bounded memory
_MOST_TESTED_ROWS = 10_000
_MOST_TESTED_COLUMNS = 200
# The statistic assumes maximum likelihood. The floor lets one column follow from others.
_CONVERGED_EM = Stage(max_steps=200, tolerance=1e-8, floor=1e-9)


@dataclass(frozen=True)
class LittleTest:
    """The result of Little's test. A small p-value says the holes are not completely random."""

    statistic: float
    degrees_of_freedom: int
    p_value: float
    rows: int


@dataclass(frozen=True)
class ColumnFacts:
    """A column's kind, and how many of its cells are missing or censored."""

    name: str
    kind: Kind
    missing: int
    censored: int  # cells that give a limit, such as <0.5


@dataclass(frozen=True)
class Pattern:
    """A set of columns, and the number of rows that lack exactly those."""

    missing: list[str]
    rows: int


@dataclass(frozen=True)
class Inspection:
    """What a first look at a table finds.

    Counts cover every row. The test and the suspicions come from a sample of a large table.
    """

    rows: int
    columns: list[ColumnFacts]
    missing_cells: int
    complete_rows: int
    patterns: list[Pattern]  # the commonest
    little: LittleTest | None
    suspected_sentinels: dict[str, list[str]]
    suspected_ids: list[str]


def inspect_table(
    table: Scan, progress: Callable[[int, int], None] = lambda done, total: None
) -> Inspection:
    """Count the holes part by part, and examine the table's sample."""
    names = table.used
    n_rows = 0
    n_complete = 0
    missing = np.zeros(len(names), int)
    censored = np.zeros(len(names), int)
    patterns = Counter[bytes]()  # a key is a row's holes, packed into bits
    for done, part in enumerate(table.parts):
        progress(done, len(table.parts))
        frame = part.load()[names]
        holes = np.column_stack([column.is_null().to_numpy() for column in frame])
        censored += [int(are_limits(column).sum()) for column in frame]
        n_rows += len(holes)
        n_complete += int((~holes.any(axis=1)).sum())
        missing += holes.sum(axis=0)
        patterns.update(row.tobytes() for row in np.packbits(holes, axis=1))
        if len(patterns) > 2 * _PATTERNS_KEPT:
            patterns = Counter(dict(patterns.most_common(_PATTERNS_KEPT)))

    sample = table.sample[names]
    quantities = numbers_of(sample)
    numeric_ids = suspected_ids(quantities)
    ids = [name for name in names if name in numeric_ids or table.kinds[name] == "text"]
    numbers = [name for name in names if table.kinds[name] == "number" and name not in ids]
    columns = [
        ColumnFacts(name, table.kinds[name], int(missing[j]), int(censored[j]))
        for j, name in enumerate(names)
    ]
    commonest = patterns.most_common(_PATTERNS_SHOWN)
    return Inspection(
        rows=n_rows,
        columns=columns,
        missing_cells=int(missing.sum()),
        complete_rows=n_complete,
        patterns=[Pattern(_unpack(bits, names), count) for bits, count in commonest],
        little=_test_randomness(sample[numbers]) if numbers else None,
        suspected_sentinels=suspected_sentinels(quantities),
        suspected_ids=ids,
    )


def _unpack(pattern: bytes, names: Sequence[str]) -> list[str]:
    """Return the names of the columns whose bits are set in a packed pattern of holes."""
    return list(compress(names, np.unpackbits(np.frombuffer(pattern, np.uint8))))


def _test_randomness(numbers: pl.DataFrame) -> LittleTest | None:
    """Run Little's test on a sample of the rows, unless the table is too wide for it."""
    if numbers.width > _MOST_TESTED_COLUMNS:
        return None
    if numbers.height > _MOST_TESTED_ROWS:
        numbers = numbers.sample(_MOST_TESTED_ROWS, seed=0)
    return little_test(pl.DataFrame(list(map(at_limits, numbers))).cast(pl.Float64).to_numpy())


def little_test(X: Floats) -> LittleTest | None:
    """Little's (1988) test: compare the means in each pattern of holes with those of all rows.

    ``X`` has the shape (rows, p), with NaN for a hole. The statistic is
    d² = Σ n_j (x̄_j - μ_j)ᵀ Σ_j⁻¹ (x̄_j - μ_j) over patterns j and their observed columns, where μ
    and Σ are maximum-likelihood estimates. If the holes are completely at random, it is
    chi-square with Σ p_j - p degrees of freedom.

    Returns None where there is nothing to compare, or no more rows than columns.
    """
    varies = np.fmax.reduce(X, axis=0) > np.fmin.reduce(X, axis=0)
    X = X[:, varies]
    X = X[~np.isnan(X).all(axis=1)]
    patterns, pattern_of_row, counts = np.unique(
        ~np.isnan(X), axis=0, return_inverse=True, return_counts=True
    )
    freedom = int(patterns.sum()) - X.shape[1]
    if freedom <= 0 or len(X) <= X.shape[1]:
        return None
    X = X / np.nanmax(np.abs(X), axis=0)  # so that squares cannot overflow
    X = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    gaussian = fit_gaussian(Cells(X), np.ones(len(X)), standard_normal(X.shape[1]), _CONVERGED_EM)
    mean = gaussian.means[0]
    covariance = gaussian.covariances[0]
    sums = np.zeros(patterns.shape)  # n_j (x̄_j - μ_j), for each pattern
    np.add.at(sums, pattern_of_row.ravel(), np.nan_to_num(X - mean))
    statistic = sum(
        total[seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], total[seen]) / count
        for seen, total, count in zip(patterns, sums, counts, strict=True)
    )
    return LittleTest(float(statistic), freedom, float(chdtrc(freedom, statistic)), len(X))
