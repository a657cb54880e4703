"""What the training cells looked like, and the signs that new rows do not.

A model keeps a `Profile` of its training cells. `find_signs` compares new rows with that, and the
`Signs` of a file's parts add up. `drift_warnings` puts the total into words.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from uelm._shapes import Shape
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema, zone_warning
from uelm.columns.table import Table
from uelm.encoding.outliers import outside
from uelm.messages import Cell, InputWarning, listed, percent, quoted
from uelm.model.health import WRONG_VALUES_REMEDY, Faults, fault_warnings

_RARE = 0.01  # this share of the training rows had more holes than the profile's `most_holes`
_PROFILED_ROWS = 20_000  # enough for a column's range and shares
_MODE_ROWS = 2000  # enough to tell a column that often repeats one value
_STUCK_ROWS = 200  # enough to find a value that fills a quarter of a column
_MARGIN = 0.5  # of the training range: a value beyond it lies far outside
_FEWEST_ROWS = 10  # below this, a share says nothing
_MORE_OFTEN_MISSING = 0.4  # more than an ordinary outage adds to a column's share of holes
_STUCK_SHARE = 0.25  # beyond twice the share that training's commonest value had
_MORE_HOLES = 0.2  # of the columns, and at least two
_LABELS_NAMED = 3  # in a warning
_MANY_HOLES = -1  # the entry of `Signs.unusual` that follows those of the columns


@dataclass(frozen=True)
class Profile:
    """A summary of a sample of the training cells.

    The range and the mode's share are NaN for a column that had no value.
    """

    n_rows: int  # of the whole table
    lows: Annotated[Floats, Shape("columns")]
    highs: Annotated[Floats, Shape("columns")]
    hole_shares: Annotated[Floats, Shape("columns")]
    # The commonest value's share of the observed cells.
    mode_shares: Annotated[Floats, Shape("columns")]
    most_holes: int  # in a row, leaving out the worst hundredth of the rows


def fit_profile(cells: Cells, n_rows: int) -> Profile:
    """Summarise a sample of cells, from a table of ``n_rows``."""
    cells = cells[:: len(cells) // _PROFILED_ROWS + 1]
    holes = cells.missing
    values = cells.at_limits()
    mode_counts = np.array([_mode(column)[1] for column in cells.values[:_MODE_ROWS].T])
    n_observed = (~holes[:_MODE_ROWS]).sum(axis=0)
    return Profile(
        n_rows=n_rows,
        lows=np.fmin.reduce(values, axis=0),
        highs=np.fmax.reduce(values, axis=0),
        hole_shares=holes.mean(axis=0),
        mode_shares=mode_counts / np.where(n_observed, n_observed, np.nan),
        most_holes=int(np.quantile(holes.sum(axis=1), 1 - _RARE)),
    )


@dataclass(frozen=True)
class Signs:
    """Counts of what may be drift in some new rows. Those of consecutive parts add up."""

    n_rows: int
    holes: Ints  # of each column
    # Rows with a value far outside, for each column, and last the rows with far more holes.
    unusual: Ints
    first_unusual: Ints  # the first row of each of those kinds
    modes: Counter[tuple[int, float]]  # the rows of a column and its commonest value in a part
    new_labels: set[tuple[int, str]]  # a column, and a label that training never saw in it
    other_zones: dict[int, str]  # the columns whose time zone is not training's
    # The dates along which the target has a trend. Their unusual rows lie past training's.
    outrun_dates: frozenset[int] = frozenset()

    def with_outrun_dates(self, outrun: Mask) -> "Signs":
        """Count as unusual these dates, which lie past training's along a trend."""
        columns = np.flatnonzero(outrun.any(axis=0))
        unusual = self.unusual.copy()
        unusual[columns] = outrun[:, columns].sum(axis=0)
        first_unusual = self.first_unusual.copy()
        first_unusual[columns] = outrun[:, columns].argmax(axis=0)
        dates = frozenset(columns.tolist())
        return replace(self, unusual=unusual, first_unusual=first_unusual, outrun_dates=dates)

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
            outrun_dates=self.outrun_dates | later.outrun_dates,
        )


def find_signs(
    schema: Schema, profile: Profile, table: Table, cells: Cells, unwatched: Sequence[int] = ()
) -> Signs:
    """Compare a table and its cells with training's. The ``unwatched`` columns may drift."""
    numbers = schema.numbers.copy()
    numbers[list(unwatched)] = False
    holes = cells.missing
    margin = _MARGIN * (profile.highs - profile.lows)
    far = outside(cells.values, np.array([profile.lows - margin, profile.highs + margin]))
    far &= numbers & [not column.period for column in schema.columns]
    unusual = np.column_stack([far, holes.sum(axis=1) >= _far_more_holes(schema, profile)])

    modes = Counter[tuple[int, float]]()
    if len(cells) >= _FEWEST_ROWS:
        sample = cells.values[:: len(cells) // _STUCK_ROWS + 1]
        for j in np.flatnonzero(numbers).tolist():
            value, count = _mode(sample[:, j])
            modes[j, value] = int(np.count_nonzero(cells.values[:, j] == value)) if count > 1 else 0

    new_labels: set[tuple[int, str]] = set()
    for j, labels in schema.new_labels(table, unwatched).items():
        # One more than is named shows that there are more.
        new_labels.update((j, label) for label in labels[: _LABELS_NAMED + 1])
    return Signs(
        n_rows=len(cells),
        holes=holes.sum(axis=0),
        unusual=unusual.sum(axis=0),
        first_unusual=unusual.argmax(axis=0),
        modes=modes,
        new_labels=new_labels,
        other_zones=schema.other_zones(table),
    )


def drift_warnings(
    profile: Profile, signs: Signs, names: Sequence[str | None], faults: Faults | None = None
) -> Iterator[InputWarning]:
    """Yield a warning for each sign of drift, and then for each of the ``faults``.

    ``names`` has None for a column about which nothing is to be said.
    """
    if signs.unusual[_MANY_HOLES] > _RARE * signs.n_rows:
        problem = "far more missing values than training had"
        yield _unusual_rows_warning(signs, _MANY_HOLES, problem, "trust those predictions less")
    for j, zone in signs.other_zones.items():
        name = names[j]
        if name:
            yield zone_warning(quoted(name), zone)
    # Most calls have nothing to say, and a single row's must be quick.
    if signs.n_rows < _FEWEST_ROWS and not (faults or signs.new_labels or signs.unusual.any()):
        return

    # The commonest value of a column comes last, and so is the one that stays.
    modes = {j: (value, count) for (j, value), count in reversed(signs.modes.most_common())}
    stuck = []
    for j, name in enumerate(names):
        if not name:
            continue
        name = quoted(name)
        yield from _hole_warnings(profile, signs, j, name)
        if j in signs.outrun_dates:
            problem = (
                f"{name} has a trend that predictions do not follow past training's dates, "
                "so intervals widen"
            )
            remedy = "fit again on recent rows"
            yield _unusual_rows_warning(signs, j, problem, remedy)
        elif signs.unusual[j]:
            span = f"{profile.lows[j]:.6g} to {profile.highs[j]:.6g}"
            problem = f"{name} lies far outside its training range, {span},"
            yield _unusual_rows_warning(
                signs, j, problem, "check its units, and trust those predictions less"
            )
        value, count = modes.get(j, (0.0, 0))
        # A value that training often repeated, such as no rain, may fill a short file by chance.
        by_chance = (_STUCK_SHARE + 2 * profile.mode_shares[j]) * (signs.n_rows - signs.holes[j])
        if count >= max(_FEWEST_ROWS, by_chance):
            stuck.append(j)
            problem = f"{name} seems stuck on {value:.6g} in {count:,} rows"
            yield InputWarning(problem, WRONG_VALUES_REMEDY)
    if faults:
        yield from fault_warnings(faults, names, stuck)


def _hole_warnings(profile: Profile, signs: Signs, j: int, name: str) -> Iterator[InputWarning]:
    """Warn of column j's new labels, which become holes, or else of its many holes."""
    new_labels = sorted(label for column, label in signs.new_labels if column == j)
    share = signs.holes[j] / signs.n_rows
    training_share = profile.hole_shares[j]
    if new_labels:
        examples = listed(new_labels[:_LABELS_NAMED])
        if len(new_labels) > _LABELS_NAMED:
            examples += ", ..."
        problem = f"{name} has labels that training never saw ({examples})"
        yield InputWarning(problem, "they count as missing")
    elif signs.n_rows >= _FEWEST_ROWS and share >= training_share + _MORE_OFTEN_MISSING:
        shares = f"{percent(share)} of the rows, against {percent(training_share)} in training"
        yield InputWarning(f"{name} is missing in {shares}")


def _unusual_rows_warning(signs: Signs, entry: int, problem: str, remedy: str) -> InputWarning:
    """Make a warning that counts the rows in an entry of `Signs.unusual`, and names the first."""
    count = signs.unusual[entry]
    where = f"in {count:,} rows, from" if count > 1 else "in"
    return InputWarning(f"{problem} {where}", remedy, cells=[Cell(signs.first_unusual[entry])])


def _far_more_holes(schema: Schema, profile: Profile) -> int:
    """Return the least number of holes in a row that is far more than training's rows had."""
    margin = max(2, int(_MORE_HOLES * sum(column.is_used for column in schema.columns)))
    return max(profile.most_holes + 1, min(profile.most_holes + margin, len(schema.columns)))


def _mode(column: Floats) -> tuple[float, int]:
    """Return a column's commonest observed value and its count, which is 0 if there is none."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if not len(counts):
        return 0.0, 0
    return float(distinct[counts.argmax()]), int(counts.max())
