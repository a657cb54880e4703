"""The schedule of a study's visits, and its table in wide format, with one row for each subject.

A visit is a *window* of time, since patients come a little early or late. The windows are found
from the pauses between a subject's rows: a border belongs where many subjects pause. Time is
counted either on a common clock or, if subjects enrol one after another, from each one's first row.

The wide table's columns are the traits, and then the measures of each visit in turn. A *grid*, of
shape (subjects, visits), holds each visit's row in the long table, or -1.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Indices
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Column, Schema
from uelm.logs.clock import Stamps, Timeline

_LEAST_PAUSING = 0.1  # the share of the subjects whose rows a border must part, to be worth a visit


@dataclass(frozen=True)
class Schedule:
    """The visits' windows, and the columns of the long table that the wide one is made of."""

    times: Annotated[Floats, Finite("visits")]  # the median in each window, rising
    borders: Annotated[Floats, Finite("visits + 1")]
    from_first_row: bool  # whether times are counted from each subject's first row
    traits: Annotated[Ints, Indices("visit_traits", into="columns")]
    measures: Annotated[Ints, Indices("measures", into="columns")]

    @property
    def sources(self) -> Ints:
        """For each wide column, the long one that it comes from."""
        return np.concatenate([self.traits, np.tile(self.measures, len(self.times))])

    def places(self, visit: int) -> dict[int, int]:
        """The wide column of each trait, and of each measure at this visit, by its long one."""
        first = len(self.traits) + visit * len(self.measures)
        of_traits = {j: place for place, j in enumerate(self.traits.tolist())}
        return of_traits | {j: place for place, j in enumerate(self.measures.tolist(), first)}

    def grid(self, stamps: Stamps) -> Ints:
        """The grid of the subjects that have a visit.

        Of a subject's rows in one window, it takes the nearest to the visit's time.
        """
        times = self._times_of(stamps)
        windows = np.searchsorted(self.borders, times) - 1
        rows = np.flatnonzero((windows >= 0) & (windows < len(self.times)))
        rows = rows[np.argsort(np.abs(times[rows] - self.times[windows[rows]]), kind="stable")]
        subjects, of_row = np.unique(stamps.series[rows], return_inverse=True)
        slots, firsts = np.unique(of_row * len(self.times) + windows[rows], return_index=True)
        grid = np.full((len(subjects), len(self.times)), -1)
        grid.flat[slots] = rows[firsts]
        return grid

    def punctuality(self, stamps: Stamps) -> float:
        """The share of the rows that are in the grid, a quarter of a window or less off time."""
        grid = self.grid(stamps)
        delays = np.abs(self._times_of(stamps)[grid] - self.times)
        are_punctual = (grid >= 0) & (delays <= np.diff(self.borders) / 4)
        return float(are_punctual.sum() / len(stamps.series))

    def _times_of(self, stamps: Stamps) -> Floats:
        return _elapsed(stamps) if self.from_first_row else stamps.instants

    def widen(self, long: NDArray[Any], grid: Ints, absent: float = np.nan) -> NDArray[Any]:
        """A long matrix in wide format, with ``absent`` at the visits that have no row."""
        measures = np.where(grid[..., None] < 0, absent, long[:, self.measures][grid])
        return np.hstack([long[:, self.traits][grid.max(axis=1)], *measures.swapaxes(0, 1)])

    def widen_cells(self, cells: Cells, grid: Ints) -> Cells:
        return Cells.of(self.widen(cells.at_limits(), grid), self.widen(cells.signs, grid, 0))

    def lengthen(self, wide: Floats, grid: Ints, shape: tuple[int, ...]) -> Floats:
        """A long matrix of this shape, with NaN in the cells that wide format does not have."""
        long = np.full(shape, np.nan)
        traits, measures = np.hsplit(wide, [len(self.traits)])
        for rows, visit in zip(grid.T, np.hsplit(measures, len(self.times)), strict=True):
            came = rows >= 0
            long[np.ix_(rows[came], self.traits)] = traits[came]
            long[np.ix_(rows[came], self.measures)] = visit[came]
        return long

    def schema(self, long: Schema, wide_cells: Cells) -> Schema:
        """The wide table's schema. A measure that a visit never has is an empty column."""
        are_empty = wide_cells.missing.all(axis=0)
        columns = (long.columns[j] for j in self.sources.tolist())
        return Schema(
            tuple(
                Column(column.name, "empty") if is_empty else replace(column, in_index=False)
                for column, is_empty in zip(columns, np.ravel(are_empty), strict=True)
            )
        )


def find_schedule(
    stamps: Stamps, traits: Ints, measures: Ints, most_visits: int
) -> Schedule | None:
    """The schedule, or None if it would have fewer than two visits, or too many."""
    clocks = {False: stamps, True: stamps._replace(instants=_elapsed(stamps))}
    partings = {key: _part(Timeline.of(clock), most_visits) for key, clock in clocks.items()}
    from_first_row = partings[True].worth > partings[False].worth
    inner = partings[from_first_row].borders
    if not 0 < len(inner) < most_visits:
        return None

    instants = clocks[from_first_row].instants
    windows = np.searchsorted(inner, instants)
    times = np.array([np.median(instants[windows == v]) for v in range(len(inner) + 1)])
    # An outer window reaches as far outward from its visit's time as it does inward.
    borders = np.concatenate([[2 * times[0] - inner[0]], inner, [2 * times[-1] - inner[-1]]])
    return Schedule(times, borders, from_first_row, traits, measures)


def _elapsed(stamps: Stamps) -> Floats:
    """Each row's time since its subject's first."""
    firsts = np.full(len(stamps.names), np.inf)
    np.minimum.at(firsts, stamps.series, stamps.instants)
    return np.asarray(stamps.instants - firsts[stamps.series])


class _Parting(NamedTuple):
    borders: Floats  # rising
    worth: float  # the pauses that hold a border, less the least that the borders must part


def _part(timeline: Timeline, most_borders: int) -> _Parting:
    """Place borders, one at a time, where they lie in the most pauses that hold none yet.

    A border lies midway between two neighbouring times. Of equally good ones, it takes the widest
    gap. Gap g is the one after the g-th distinct time.
    """
    times, ranks = np.unique(timeline.instants, return_inverse=True)
    follows = np.flatnonzero(~timeline.starts)
    begins = ranks[follows - 1]
    ends = ranks[follows]
    least = _LEAST_PAUSING * timeline.starts.sum()
    gaps: list[int] = []
    worth = 0.0
    while len(begins) and len(gaps) < most_borders:
        opened = np.bincount(begins, minlength=len(times)) - np.bincount(ends, minlength=len(times))
        n_pauses = opened.cumsum()[:-1]
        if n_pauses.max() < least:
            break
        gap = int(np.argmax(np.diff(times) * (n_pauses == n_pauses.max())))
        gaps.append(gap)
        worth += n_pauses[gap] - least
        is_left = (gap < begins) | (ends <= gap)
        begins = begins[is_left]
        ends = ends[is_left]
    midpoints = (times[1:] + times[:-1]) / 2
    return _Parting(midpoints[sorted(gaps)], float(worth))
