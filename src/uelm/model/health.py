"""Find the cells that disagree with the rest of their row.

Training sets the `Alarms`, which healthy rows seldom pass. For new rows, `judge_rows` compares each
cell with its distribution given the rest of its row, and fills a `Health`. `find_faults` sums that
up for each column, and `fault_warnings` says of each sensor whether it seems stuck, swapped or
drifted.

A cell's *surprise* is its negative log density, which is z² / 2 for a standard normal.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema
from uelm.messages import Cell, InputWarning, counted, quoted
from uelm.model.ensemble import Ensemble

WRONG_VALUES_REMEDY = "if those values are wrong, leave them empty, as missing values do less harm"

# Suspect cells
_MOST_SUSPECTS = 3  # in a row; more are a new state of the plant, and no sensor's fault
_ROW_ALARMS = 0.01  # the share of healthy rows that may pass the limit of surprise
_UNMEASURED_LIMIT = 8.0  # of a surprise: four standard deviations

# Faulty columns. One must be suspect in so many rows, plus this share of all rows.
_FEWEST_ROWS = 5
_LEAST_SHARE = 0.02
_MOSTLY = 0.5  # of a column's suspect cells, which one cause must explain
# A swap is tried on few rows and columns, since it costs a check for each other column.
_SWAP_ROWS = 40
_SWAP_COLUMNS = 4

_Cause = TypeVar("_Cause")  # a value that a column is stuck on, or a column that it is swapped with


class Health(NamedTuple):
    """The cells of a table that seem wrong, as an estimator's ``check`` finds them.

    Each number is compared with its distribution given the other cells of its row and, in a log,
    with what the earlier rows of its series predict. About one correct row in a hundred has a
    suspect cell. Missing values, categories, dates and unused columns are not judged.

    Attributes
    ----------
    suspect : ndarray of bool, of shape (n_rows, n_columns)
        The cells that disagree with the others. The worst cell of a row is set aside before the
        rest are judged again, so that one wrong cell does not make its neighbours suspect.
    surprise : ndarray of float, of shape (n_rows, n_columns)
        A cell's negative log density given the others, on a standardised scale. It grows like
        z² / 2 for a cell that is z standard deviations off, and is 0 where a cell is not judged.
    expected : ndarray of float, of shape (n_rows, n_columns)
        The value that the others suggest, in the column's own units. It is NaN where a cell is not
        judged.
    warnings : list of str
        What the rows show as a whole, such as a column that seems stuck, drifted, swapped, absent
        or far outside its training range. It is empty if nothing stands out.

    See Also
    --------
    UELMRegressor.check, UELMClassifier.check : The methods that return this named tuple.

    Examples
    --------
    >>> import numpy as np
    >>> from uelm import UELMRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 4))  # four sensors that agree
    >>> model = UELMRegressor("fast", random_state=0).fit(X, X.sum(axis=1))
    >>> health = model.check([[1.0, 1.0, -1.0, 1.0]])
    >>> health.suspect.tolist()
    [[False, False, True, False]]
    >>> round(health.expected[0, 2])
    1
    """

    suspect: Mask
    surprise: Floats
    expected: Floats
    warnings: list[str]


def of_rows(health: Health, rows: slice) -> Health:
    """The part of a `Health` that concerns these rows."""
    return Health(health.suspect[rows], health.surprise[rows], health.expected[rows], [])


@dataclass(frozen=True)
class Alarms:
    """The limit past which a cell is suspect, and which healthy rows seldom pass."""

    surprise: float


def fit_alarms(greatest_surprises: Floats) -> Alarms:
    """Set the limit of surprise, given the greatest one in each of some unseen rows."""
    n_rows = len(greatest_surprises)
    rank = int((n_rows + 1) * (1 - _ROW_ALARMS))
    if rank >= n_rows:  # too few rows to tell that quantile
        return Alarms(float(greatest_surprises.max(initial=_UNMEASURED_LIMIT)))
    return Alarms(float(np.sort(greatest_surprises)[rank]))


def nothing_found(cells: Floats) -> Health:
    """Make a `Health` in which no cell is judged yet."""
    return Health(
        suspect=np.zeros(cells.shape, bool),
        surprise=np.zeros(cells.shape),
        expected=np.full(cells.shape, np.nan),
        warnings=[],
    )


def judge_rows(
    ensemble: Ensemble, schema: Schema, cells: Floats, limit: float, health: Health
) -> None:
    """Judge each cell by the rest of its row, and add the findings to ``health``.

    A wrong cell makes others look wrong. So only a row's worst cell past the limit becomes suspect,
    and the row is judged again with a hole in its place.
    """
    rows = np.arange(len(cells))
    for _ in range(_MOST_SUSPECTS + 1):
        suspect = health.suspect[rows]
        trusted = np.where(suspect, np.nan, cells[rows])
        means, surprises = ensemble.leave_out(trusted, schema.numbers)
        health.expected[rows] = np.where(suspect, health.expected[rows], means)
        health.surprise[rows] = np.where(suspect, health.surprise[rows], np.nan_to_num(surprises))

        surprises = np.nan_to_num(surprises, nan=-np.inf)
        has_another = (surprises.max(axis=1) > limit) & (suspect.sum(axis=1) < _MOST_SUSPECTS)
        rows = rows[has_another]
        if not len(rows):
            break
        health.suspect[rows, surprises[has_another].argmax(axis=1)] = True


@dataclass(frozen=True)
class Faults:
    """The suspect cells of some rows, summed up by column. Those of consecutive parts add up."""

    n_rows: int
    is_watched: bool  # if so, the cells are those of which a log's watch warns, and each one counts
    counts: Ints
    first_rows: Ints
    offsets: Floats  # the sum of the suspect values less the expected ones
    # The rows that each cause would explain:
    values: Counter[tuple[int, float]]  # a column and its commonest suspect value in a part
    swaps: Counter[tuple[int, int]]  # a column, and one whose value would fit in its place

    def __add__(self, later: Self) -> "Faults":
        return Faults(
            n_rows=self.n_rows + later.n_rows,
            is_watched=self.is_watched,
            counts=self.counts + later.counts,
            first_rows=np.where(self.counts, self.first_rows, self.n_rows + later.first_rows),
            offsets=self.offsets + later.offsets,
            values=self.values + later.values,
            swaps=self.swaps + later.swaps,
        )

    def is_faulty(self, j: int) -> bool:
        """Whether column j is suspect often enough for a warning."""
        fewest = 1 if self.is_watched else _FEWEST_ROWS + _LEAST_SHARE * self.n_rows
        return bool(self.counts[j] >= fewest)


class Checked(NamedTuple):
    """What a model's check finds. The warnings of ``health`` are left empty."""

    health: Health
    faults: Faults


def find_faults(
    cells: Floats, health: Health, are_healthy: Callable[[Floats], Mask], stuck: Mask | None = None
) -> Faults:
    """Count each column's suspect cells, and how many a stuck value or a swap would explain.

    ``are_healthy`` tells which rows of a matrix have no cell past the limit of surprise. A log's
    watch knows which cells are ``stuck``, and elsewhere any suspect cell may be.
    """
    faults = Faults(
        n_rows=len(cells),
        is_watched=stuck is not None,
        counts=health.suspect.sum(axis=0),
        first_rows=health.suspect.argmax(axis=0),
        offsets=np.where(health.suspect, np.nan_to_num(cells - health.expected), 0).sum(axis=0),
        values=Counter(),
        swaps=Counter(),
    )
    counts = faults.counts
    judged = np.flatnonzero(~np.isnan(health.expected).all(axis=0))
    for rank, j in enumerate(np.argsort(-counts).tolist()[: np.count_nonzero(counts)]):
        rows = cells[health.suspect[:, j]]
        maybe_stuck = rows[:, j] if stuck is None else cells[stuck[:, j], j]
        distinct, repeats = np.unique(maybe_stuck, return_counts=True)
        if len(distinct):
            faults.values[j, float(distinct[repeats.argmax()])] = int(repeats.max())
        if rank >= _SWAP_COLUMNS or not faults.is_faulty(j):
            continue
        rows = rows[:: len(rows) // _SWAP_ROWS + 1]
        rows = rows[~are_healthy(rows)]  # no swap is needed where only a log's filter objects
        if not len(rows):
            continue
        # A watch may warn of a single row, which some swap could mend by chance.
        partners = judged[counts[judged] > 0] if faults.is_watched else judged
        for k in partners[partners != j].tolist():
            swapped = rows.copy()
            swapped[:, [j, k]] = rows[:, [k, j]]
            mended_share = np.mean(are_healthy(swapped) & ~np.isnan(rows[:, k]))
            faults.swaps[j, k] = round(counts[j] * mended_share)
    return faults


def fault_warnings(
    faults: Faults, names: Sequence[str | None], reported: Collection[int]
) -> Iterator[InputWarning]:
    """Yield a warning for each column that is often suspect, unless it is ``reported`` already."""
    done = set(reported)
    for j in np.argsort(-faults.counts, kind="stable").tolist():
        count = int(faults.counts[j])
        if j in done or not faults.is_faulty(j):
            continue
        name = quoted(names[j] or "")
        stuck_value = _main_cause(faults.values, j, count)
        partner = _main_cause(faults.swaps, j, count)
        remedy = WRONG_VALUES_REMEDY
        if stuck_value is not None:
            problem = f"{name} seems stuck on {stuck_value:.6g}"
        elif partner is not None:
            problem = f"{name} and {quoted(names[partner] or '')} seem swapped"
            remedy = "check their order"
            done.add(partner)
        else:
            offset = faults.offsets[j] / count
            side = f"{abs(offset):.3g} {'more' if offset > 0 else 'less'} than expected"
            problem = f"{name} seems to have drifted: it is {side}, on average,"
        where = f"in {counted(count, 'row')} of {faults.n_rows:,}, from"
        yield InputWarning(f"{problem} {where}", remedy, cells=[Cell(int(faults.first_rows[j]))])


def _main_cause(causes: Counter[tuple[int, _Cause]], column: int, n_suspect: int) -> _Cause | None:
    """Return a column's commonest cause, if that explains most of its suspect cells."""
    for (j, cause), n_explained in causes.most_common():
        if j == column and n_explained > _MOSTLY * n_suspect:
            return cause
    return None
