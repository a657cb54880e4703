"""What the training cells looked like, and the signs that new rows do not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import at_limits, is_missing
from uelm.columns.schema import Schema, zone_warning
from uelm.columns.table import Table
from uelm.encoding.outliers import outside
from uelm.messages import Cell, InputWarning, listed, percent, quoted
from uelm.model.health import BLANK_IT, Faults, fault_warnings

_RARE = 0.01  # this share of the training rows had more holes than the profile's `most_holes`
_PROFILED_ROWS = 20_000  # enough for a column's range and shares
_MODE_ROWS = 2000  # enough to tell a column that often repeats one value
_STUCK_ROWS = 200  # enough to find a value that fills a quarter of a column
_MARGIN = 0.5  # of the training range: a value beyond it lies far outside
_FEWEST_ROWS = 10  # below this, a share says nothing
_MORE_OFTEN_MISSING = 0.4  # more than an ordinary outage adds to a column's share of holes
_STUCK_SHARE = 0.25  # beyond twice the share that training's commonest value had
_MORE_HOLES = 0.2  # of the columns, and at least two
_LABELS_NAMED = 3


@dataclass(frozen=True)
class Profile:
    """Arrays have one entry a column, NaN where it had no value. They describe a sample."""

    n_rows: int  # of the whole table
    lows: Floats
    highs: Floats
    hole_shares: Floats
    mode_shares: Floats  # the commonest value's share of the observed cells
    most_holes: int  # in a row, leaving out the worst hundredth of the rows


def fit_profile(cells: Floats, n_rows: int) -> Profile:
    holes = is_missing(cells := cells[:: len(cells) // _PROFILED_ROWS + 1])
    shown = at_limits(cells)
    modes = np.array([_mode(column)[1] for column in cells[:_MODE_ROWS].T])
    observed = (~holes[:_MODE_ROWS]).sum(axis=0)
    return Profile(
        n_rows=n_rows,
        lows=np.fmin.reduce(shown, axis=0),
        highs=np.fmax.reduce(shown, axis=0),
        hole_shares=holes.mean(axis=0),
        mode_shares=modes / np.where(observed, observed, np.nan),
        most_holes=int(np.quantile(holes.sum(axis=1), 1 - _RARE)),
    )


@dataclass(frozen=True)
class Signs:
    """What some rows show. Those of consecutive parts add up."""

    n_rows: int
    holes: Ints  # of each column
    # Rows with a value far outside, for each column, and last the rows with far more holes.
    unusual: Ints
    first_unusual: Ints
    modes: Counter[tuple[int, float]]  # a column and its commonest value in a part
    new_labels: set[tuple[int, str]]
    other_zones: dict[int, str]

    def __add__(self, later: Self) -> "Signs":
        return Signs(
            n_rows=self.n_rows + later.n_rows,
            holes=self.holes + later.holes,
            unusual=self.unusual + later.unusual,
            first_unusual=np.where(
                self.unusual, self.first_unusual, self.n_rows + later.first_unusual
            ),
            modes=self.modes + later.modes,
            new_labels=self.new_labels | later.new_labels,
            other_zones=self.other_zones | later.other_zones,
        )


def find_signs(
    schema: Schema, profile: Profile, table: Table, cells: Floats, unwatched: Sequence[int] = ()
) -> Signs:
    numbers = schema.numbers.copy()
    numbers[list(unwatched)] = False
    holes, margin = is_missing(cells), _MARGIN * (profile.highs - profile.lows)
    far = outside(cells, np.array([profile.lows - margin, profile.highs + margin]))
    far &= numbers & [not column.period for column in schema.columns]
    unusual = np.column_stack([far, holes.sum(axis=1) >= _far_more_holes(schema, profile)])
    some, modes = cells[:: len(cells) // _STUCK_ROWS + 1], Counter[tuple[int, float]]()
    for j in np.flatnonzero(numbers).tolist() if len(cells) >= _FEWEST_ROWS else ():
        value, count = _mode(some[:, j])
        modes[j, value] = int(np.count_nonzero(cells[:, j] == value)) if count > 1 else 0
    new_labels = schema.new_labels(table, unwatched).items()
    return Signs(
        n_rows=len(cells),
        holes=holes.sum(axis=0),
        unusual=unusual.sum(axis=0),
        first_unusual=unusual.argmax(axis=0),
        modes=modes,
        new_labels={(j, label) for j, own in new_labels for label in own[: _LABELS_NAMED + 1]},
        other_zones=schema.other_zones(table),
    )


def drift_warnings(
    profile: Profile, signs: Signs, names: Sequence[str | None], faults: Faults | None = None
) -> Iterator[InputWarning]:
    """One for each sign. ``names`` has None for a column about which nothing is to be said."""

    def in_rows(j: int, problem: str, remedy: str) -> InputWarning:
        several = f" {signs.unusual[j]:,} rows, from" * int(signs.unusual[j] > 1)
        return InputWarning(f"{problem} in{several}", remedy, cells=[Cell(signs.first_unusual[j])])

    if signs.unusual[-1] > _RARE * signs.n_rows:
        yield in_rows(-1, "far more holes than training had", "trust those predictions less")
    yield from (zone_warning(quoted(n), z) for j, z in signs.other_zones.items() if (n := names[j]))
    modes = {j: (value, count) for (j, value), count in signs.modes.most_common()[::-1]}
    stuck = []
    # Most calls have nothing to say, and a single row's must be quick.
    if signs.n_rows < _FEWEST_ROWS and not (faults or signs.new_labels or signs.unusual.any()):
        return
    for j, name in ((j, quoted(name)) for j, name in enumerate(names) if name):
        share, before = signs.holes[j] / signs.n_rows, profile.hole_shares[j]
        if new := sorted(label for own, label in signs.new_labels if own == j):
            some = listed(new[:_LABELS_NAMED]) + ", ..." * (len(new) > _LABELS_NAMED)
            problem = f"{name} has labels that training never saw ({some})"
            yield InputWarning(problem, "they count as missing")
        elif signs.n_rows >= _FEWEST_ROWS and share >= before + _MORE_OFTEN_MISSING:
            shares = f"{percent(share)} of the rows, against {percent(before)} in training"
            yield InputWarning(f"{name} has holes in {shares}")
        if signs.unusual[j]:
            span = f"{profile.lows[j]:.6g} to {profile.highs[j]:.6g}"
            problem = f"{name} lies far outside its training range, {span},"
            yield in_rows(j, problem, "check the units")
        value, count = modes.get(j, (0.0, 0))
        # A value that training often repeated, such as no rain, may fill a short file by chance.
        usual = (_STUCK_SHARE + 2 * profile.mode_shares[j]) * (signs.n_rows - signs.holes[j])
        if count >= max(_FEWEST_ROWS, usual):
            stuck.append(j)
            yield InputWarning(f"{name} seems stuck on {value:.6g} in {count:,} rows", BLANK_IT)
    yield from fault_warnings(faults, names, stuck) if faults else ()


def _far_more_holes(schema: Schema, profile: Profile) -> int:
    """The least number of holes in a row that is far more than training's rows had."""
    margin = max(2, int(_MORE_HOLES * sum(column.is_used for column in schema.columns)))
    return max(profile.most_holes + 1, min(profile.most_holes + margin, len(schema.columns)))


def _mode(column: Floats) -> tuple[float, int]:
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return (float(distinct[counts.argmax()]), int(counts.max())) if len(counts) else (0.0, 0)
