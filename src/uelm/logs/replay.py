"""Run the filters over one series: its remembered timestamps, and new ones among them.

A series is remembered as `Page`s. Each holds a matrix with a row for each of its timestamps, whose
columns `Fields` names, and the `Checkpoint` that the filters had reached before it. So a new row,
or a late label for an old one, needs a `Replay` only from the page that it falls in.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells, Correction, Limits
from uelm.logs.dynamics import Dynamics, Log
from uelm.logs.history import History, Recalled
from uelm.logs.kalman import State, run_filter
from uelm.logs.tracking import Labelled, Tracked, Tracker, held_back

PAGE_ROWS = 64  # a new row replays up to this many, which costs less than a network does
_MOST_NUMBERS = 2**21  # in the arrays of one piece
# The first two columns of a page: a timestamp's instant, and its seconds on the local clock.
INSTANT = 0
SECONDS = 1


class Fields(NamedTuple):
    """The further columns of a page."""

    cells: slice
    channels: slice  # with the neighbours'
    # These three are NaN at a timestamp without a label.
    targets: slice
    outputs: slice
    deviations: slice

    @classmethod
    def of(cls, n_columns: int, n_channels: int, n_outputs: int) -> "Fields":
        widths = [SECONDS + 1, n_columns, n_channels, n_outputs, n_outputs, n_outputs]
        ends = np.cumsum(widths).tolist()
        return cls(*map(slice, ends[:-1], ends[1:]))

    @property
    def width(self) -> int:
        return int(self.deviations.stop)


class Checkpoint(NamedTuple):
    """The filters' states after some timestamps. Each is None before a series' first."""

    instant: float  # of the last of those timestamps
    filtered: State | None
    recalled: Recalled | None
    tracked: Tracked | None


BLANK = Checkpoint(-np.inf, None, None, None)


@dataclass(frozen=True)
class Page:
    """Consecutive timestamps of a series, and the state that the earlier ones left."""

    moments: Annotated[Floats, Shape("timestamps", "page_width")]  # a row for each timestamp
    limits: Limits | None  # of the censored cells in those rows
    start: Checkpoint

    @classmethod
    def of(cls, rows: Cells, start: Checkpoint) -> "Page":
        return cls(rows.values, rows.limits, start)

    @property
    def rows(self) -> Cells:
        return Cells(self.moments, self.limits)

    @property
    def instants(self) -> Floats:
        return self.moments[:, INSTANT]

    def validate(self, sizes: Sizes) -> None:
        require(not self.limits or self.limits.values.shape == self.moments.shape, "Page.limits")
        times = self.moments[:, [INSTANT, SECONDS]]
        require(len(times) and np.isfinite(times).all(), "a remembered time")
        require(self.start.instant < self.instants[0], "a remembered time")


def pages_before(pages: Sequence[Page], instant: float) -> int:
    """How many pages need no replay for a timestamp at this instant; -1 if it is older than all."""
    return bisect_left(pages, instant, key=lambda page: page.start.instant) - 1


class Beliefs(NamedTuple):
    """What the filter makes of some timestamps, each given itself and those before it."""

    means: Floats  # of the channels
    variances: Floats
    history: Floats
    # As in `Filtered`. These two have no columns unless the cells are judged.
    expected: Floats
    scores: Floats

    @classmethod
    def joined(cls, pieces: Sequence["Beliefs"], rows: Ints | slice = slice(None)) -> "Beliefs":
        """Stack the pieces, and take these rows of the result."""
        return cls(*(np.concatenate(arrays)[rows] for arrays in zip(*pieces, strict=True)))


class Replay:
    """One run of the filters over ``rows``, which are laid out as a page's, from ``start``.

    The rows are cut into pieces, so that no array grows with the log. After `cut_pages`, the last
    pieces have the size of a page, and `pages` returns them once `believe` and `correct` have run.
    """

    def __init__(self, dynamics: Dynamics, fields: Fields, rows: Cells, start: Checkpoint) -> None:
        self.rows = rows.values
        self._limits = rows.limits
        self._dynamics = dynamics
        self._fields = fields
        self._start = start
        self._pauses = np.diff(self.rows[:, INSTANT], prepend=start.instant)
        self.cut_pages(0)
        # The states before each piece.
        self._filter_states: list[tuple[State | None, Recalled | None]] = []
        self._tracker_states: list[Tracked | None] = []

    def cut_pages(self, most: int, first_row: int = 0) -> None:
        """Make pages of the last rows: at most so many, and none before ``first_row``."""
        n = len(self.rows)
        page_starts = range(first_row, n, PAGE_ROWS)[-most:] if most else range(n, n)
        piece_size = max(_MOST_NUMBERS // (10 * self._fields.width), PAGE_ROWS)
        edges = [*range(0, page_starts.start, piece_size), *page_starts, n]
        self._pieces = list(map(slice, edges[:-1], edges[1:]))
        self._n_pages = len(page_starts)

    def doubted(self, wanted: Ints) -> Mask:
        """The cells of the ``wanted`` rows that have a value, which the filter was not given."""
        rows = self.rows[wanted]
        sources = self._dynamics.channels.sources
        is_withheld = np.zeros(rows[:, self._fields.cells].shape, bool)
        is_withheld[:, sources] = np.isnan(rows[:, self._fields.channels][:, : len(sources)])
        return is_withheld & ~np.isnan(rows[:, self._fields.cells])

    def cells(self, wanted: Ints) -> Cells:
        """The table's cells in the ``wanted`` rows."""
        return Cells(self.rows, self._limits)[wanted, self._fields.cells]

    def believe(self, history: History, wanted: Ints, limits: Floats | None = None) -> Beliefs:
        """Run the Kalman filter and the history, for the ``wanted`` rows in rising order.

        With ``limits``, the cells are judged, and one that passes its limit counts as a hole.
        """
        dynamics = self._dynamics
        model = dynamics.autoregression
        steps, starts = dynamics.clock.steps(self._pauses)
        log = Log(self.rows[:, self._fields.channels], self.rows[:, SECONDS], steps, starts)
        state = self._start.filtered
        recalled = self._start.recalled
        beliefs = []
        for piece in self._pieces:
            self._filter_states.append((state, recalled))
            for run, stretch in dynamics.stretches(log.where(piece)):
                first = piece.start + run.start
                if starts[first] or state is None:
                    state = model.start
                    recalled = None
                filtered, state = run_filter(model.recursion, state, stretch.Z, limits)
                means = filtered.means + stretch.cycles
                inputs, recalled = history.recall(means, recalled if len(history) else None)

                begin, end = np.searchsorted(wanted, [first, piece.start + run.stop])
                at = stretch.places[wanted[begin:end] - first]
                expected = scores = np.empty((len(at), 0))
                if limits is not None:
                    expected = filtered.expected[at] + stretch.cycles[at]
                    scores = filtered.scores[at]
                variances = filtered.variances[at]
                beliefs.append(Beliefs(means[at], variances, inputs[at], expected, scores))
        return Beliefs.joined(beliefs)

    def correct(self, tracker: Tracker) -> tuple[Correction, Mask]:
        """Run the tracker. Returns each row's correction, and whether its label is held back."""
        fields = self._fields
        series = self._dynamics.clock.series
        # A name that training never saw is a hole.
        is_newcomer = series is not None and np.isnan(self.rows[0, fields.cells][series])
        n_outputs = fields.outputs.stop - fields.outputs.start
        state = self._start.tracked or tracker.start(n_outputs, is_newcomer=is_newcomer)
        corrections = []
        odd_places = []
        for piece in self._pieces:
            self._tracker_states.append(state)
            labelled = Labelled(
                pauses=self._pauses[piece] / self._dynamics.clock.step,
                targets=self.rows[piece, fields.targets],
                outputs=self.rows[piece, fields.outputs],
                deviations=self.rows[piece, fields.deviations],
            )
            correction, places, state = tracker.follow(labelled, state)
            corrections.append(correction)
            odd_places.append(places)
        has_label = ~np.isnan(self.rows[:, fields.targets.start])
        is_held = np.zeros(len(has_label), bool)
        is_held[has_label] = held_back(np.vstack(odd_places)[has_label])
        return Correction.concatenate(corrections), is_held

    def pages(self) -> list[Page]:
        """The last pieces, each with the states that the filters had before it."""
        states = zip(self._pieces, self._filter_states, self._tracker_states, strict=True)
        rows = Cells(self.rows, self._limits)
        pages = []
        for piece, (filtered, recalled), tracked in list(states)[-self._n_pages :]:
            instant = self._start.instant
            if piece.start:
                instant = float(self.rows[piece.start - 1, INSTANT])
            checkpoint = Checkpoint(instant, filtered, recalled, tracked)
            # Indices make a copy, where a slice would keep all the rows alive.
            pages.append(Page.of(rows[np.arange(piece.start, piece.stop)], checkpoint))
        return pages
