"""A first look at a table: its columns, its holes and what in it is suspect."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from uelm._typing import Mask
from uelm.evaluation.little import LittleTest, little_test
from uelm.files import Kind, Scan, TableError, suspected_ids, suspected_sentinels

_PATTERNS_SHOWN = 5
_PATTERNS_KEPT = 100_000  # between parts, so that a table of any length needs bounded memory
_MOST_TESTED_ROWS, _MOST_TESTED_COLUMNS = 10_000, 200


@dataclass(frozen=True)
class ColumnFacts:
    name: str
    kind: Kind
    missing: int


@dataclass(frozen=True)
class Pattern:
    """The columns that some rows lack."""

    missing: list[str]
    rows: int


@dataclass(frozen=True)
class Inspection:
    """Counts cover every row. The test and the suspicions come from a sample of a large table."""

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
    names = [name for name in table.kinds if name not in table.carried]
    if not names:
        raise TableError("every column is dropped", file=table.name)
    n_rows, complete, missing, patterns = 0, 0, np.zeros(len(names), int), Counter[bytes]()
    for done, part in enumerate(table.parts):
        progress(done, len(table.parts))
        holes = _holes(part.load()[names])
        n_rows += len(holes)
        complete += int((~holes.any(axis=1)).sum())
        missing += holes.sum(axis=0)
        patterns.update(row.tobytes() for row in np.packbits(holes, axis=1))
        if len(patterns) > 2 * _PATTERNS_KEPT:
            patterns = Counter(dict(patterns.most_common(_PATTERNS_KEPT)))
    sample = table.sample[names]
    ids = suspected_ids(sample)
    numbers = [name for name in names if table.kinds[name] == "number" and name not in ids]
    return Inspection(
        n_rows,
        [
            ColumnFacts(n, table.kinds[n], int(count))
            for n, count in zip(names, missing, strict=True)
        ],
        int(missing.sum()),
        complete,
        [Pattern(_unpack(key, names), n) for key, n in patterns.most_common(_PATTERNS_SHOWN)],
        _test_randomness(sample[numbers]) if numbers else None,
        suspected_sentinels(sample),
        ids,
    )


def _holes(frame: pl.DataFrame) -> Mask:
    return np.column_stack([column.is_null().to_numpy() for column in frame])


def _unpack(pattern: bytes, names: Sequence[str]) -> list[str]:
    return list(compress(names, np.unpackbits(np.frombuffer(pattern, np.uint8))))


def _test_randomness(numbers: pl.DataFrame) -> LittleTest | None:
    if numbers.width > _MOST_TESTED_COLUMNS:
        return None
    if numbers.height > _MOST_TESTED_ROWS:
        numbers = numbers.sample(_MOST_TESTED_ROWS, seed=0)
    return little_test(numbers.cast(pl.Float64).to_numpy())
