"""What a model remembers of a log, and what that adds to new rows.

A `Memory` holds the fitted filters, and the last pages of each series. Every question first *meets*
the given rows: it puts each series' timestamps among its remembered ones, for a `Replay` of both.
`with_past` and `judge` then only read the result. `learn` and `passed` return a new memory.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells, Correction, Past
from uelm.columns.names import LabelCodes
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.logs.clock import Stamps, Timeline, runs
from uelm.logs.dynamics import Dynamics
from uelm.logs.history import History
from uelm.logs.neighbours import mean_of_others
from uelm.logs.replay import (
    BLANK,
    INSTANT,
    PAGE_ROWS,
    SECONDS,
    Beliefs,
    Fields,
    Page,
    Replay,
    pages_before,
)
from uelm.logs.tracking import Tracker

# The pages of one series. A label may be as late as they reach.
_FEWEST_PAGES = 2
_MOST_PAGES = 64
_PAGES_IN_ALL = 1024  # that the series share, as long as each has its fewest
# The number of series. Past it, those that have been idle longest are forgotten.
_FEWEST_SERIES = 256
_MOST_SERIES = 5000
_MOST_NUMBERS = 2**24  # in the pages of all series, if each has its fewest

# Takes rows of cells with their past, and gives their outputs and their errors' deviations.
Answer = Callable[[Cells], tuple[Floats, Floats]]


class Learnt(NamedTuple):
    """What `Memory.learn` returns."""

    memory: "Memory"
    rows: Ints  # whose label was new
    cells: Cells  # of those rows, with their past, as they were predicted
    n_late: int  # labels of rows older than the memory


class _Meeting(NamedTuple):
    """One series' given timestamps, among its remembered ones."""

    name: str
    given: Ints  # their positions in the timeline
    places: Ints  # their rows in the replay
    replay: Replay
    untouched: tuple[Page, ...]  # the pages before the replay

    def where(self, is_chosen: Mask) -> "_Meeting":
        """The same replay, with only some of the given timestamps."""
        return self._replace(given=self.given[is_chosen], places=self.places[is_chosen])


@dataclass(frozen=True)
class Memory:
    """A log's filters and its latest rows. The methods' ``cells`` and ``stamps`` are new rows'."""

    dynamics: Dynamics
    history: History
    tracker: Tracker
    n_columns: int
    n_outputs: int
    series: dict[str, tuple[Page, ...]]  # the one that was updated last comes last

    @cached_property
    def fields(self) -> Fields:
        return Fields.of(self.n_columns, self.dynamics.n_all_channels, self.n_outputs)

    def stamps(self, schema: Schema, table: Table) -> Stamps:
        """Read a table's stamps. A series spelt otherwise, as 7.0 for 7, gets its known name."""
        stamps = self._with_known_names(self.dynamics.clock.stamps(schema, table))
        if not self.dynamics.clock.counts_days:
            return stamps
        ends = {name: pages[-1].moments[-1, INSTANT] for name, pages in self.series.items()}
        return stamps.continuing(ends)

    def _with_known_names(self, stamps: Stamps) -> Stamps:
        if self.series.keys() >= set(stamps.names):
            return stamps
        known = list(self.series)
        codes = LabelCodes(known)
        names = [name if codes[name] < 0 else known[codes[name]] for name in stamps.names]
        are_distinct = len(set(names)) == len(names)
        return stamps._replace(names=names) if are_distinct else stamps

    @property
    def history_channels(self) -> Ints:
        """The channel behind each input of the history, or that of which it is the others' mean."""
        origins = np.r_[np.arange(self.dynamics.n_channels), self.dynamics.neighbours.channels]
        return np.asarray(origins[self.history.channels], np.intp)

    @property
    def history_sources(self) -> Ints:
        """The column behind each input of the history."""
        return self.dynamics.channels.sources[self.history_channels]

    def with_past(
        self, cells: Cells, stamps: Stamps, wanted: Ints | slice, *, corrects: bool = True
    ) -> Cells:
        """The ``wanted`` rows with their past, which has the labels' correction if ``corrects``."""
        beliefs, correction = self._follow(cells, stamps, wanted)
        rows = cells[wanted]
        past = self._past(rows, beliefs)
        return replace(rows, past=replace(past, correction=correction) if corrects else past)

    def recall(self, cells: Cells, stamps: Stamps, wanted: Ints | slice) -> Floats:
        """The history's inputs for the ``wanted`` rows."""
        beliefs, _ = self._follow(cells, stamps, wanted)
        return beliefs.history

    def judge(self, cells: Cells, stamps: Stamps, limits: Floats) -> Beliefs:
        """Score each row's channels. The filter takes no cell that passes its limit."""
        timeline = Timeline.of(stamps)
        no_history = History.of([])
        beliefs = [
            meeting.replay.believe(no_history, meeting.places, limits)
            for meeting in self._meet(cells, stamps, timeline)
        ]
        return Beliefs.joined(beliefs, timeline.of_row)

    def passed(self, cells: Cells, stamps: Stamps) -> "Memory":
        """What `with_past` would know at the end of these rows, for those that follow them."""
        series = dict(self.series)
        for meeting in self._meet(cells, stamps, Timeline.of(stamps), n_pages=_FEWEST_PAGES):
            replay = meeting.replay
            replay.believe(self.history, wanted=np.empty(0, np.intp))
            replay.correct(self.tracker)
            *pages, last = replay.pages()
            # What is remembered of later times stays, with its labels.
            old_pages = series.get(meeting.name, ())
            later = [page.rows[page.instants > last.instants[-1]] for page in old_pages]
            last = Page.of(Cells.concatenate([last.rows, *later]), last.start)
            series[meeting.name] = (*pages, last)
        return replace(self, series=series)

    def learn(
        self,
        cells: Cells,
        stamps: Stamps,
        responses: Floats,
        answer: Answer,
        tracked: Callable[[Floats, Floats], Floats],
    ) -> Learnt:
        """Remember these rows and their working responses, which are NaN where there is none.

        A timestamp is answered once, when its first label comes. A second label replaces the first,
        and is compared with that same answer. What is kept of it is ``tracked(response, output)``.
        """
        fields = self.fields
        timeline = Timeline.of(stamps)
        labels = timeline.merged(responses)
        has_label = np.asarray(~np.isnan(labels).all(axis=1))
        n_series = len(self.series.keys() | stamps.names)
        n_pages = min(max(_PAGES_IN_ALL // n_series, _FEWEST_PAGES), _MOST_PAGES)
        meetings = list(self._meet(cells, stamps, timeline, n_pages=n_pages, remembers=True))
        labelled = [meeting.where(has_label[meeting.given]) for meeting in meetings]
        n_late = int(has_label.sum()) - sum(len(meeting.given) for meeting in labelled)
        if not meetings:
            return Learnt(self, np.empty(0, np.intp), cells[:0], n_late)

        unanswered = [
            meeting.where(np.isnan(meeting.replay.rows[meeting.places, fields.outputs.start]))
            for meeting in labelled
        ]
        answered = self._answer(unanswered, answer)
        for _, given, places, replay, _ in labelled:
            outputs = replay.rows[places, fields.outputs]
            replay.rows[places, fields.targets] = tracked(labels[given], outputs)
        corrections = [new.replay.correct(self.tracker).where(new.places) for new in unanswered]
        past = replace(cast(Past, answered.past), correction=Correction.concatenate(corrections))

        new_timestamps = np.concatenate([new.given for new in unanswered])
        return Learnt(
            memory=self._remembering(meetings, n_pages),
            rows=_labelled_row_of(timeline, responses)[new_timestamps],
            cells=replace(answered, past=past),
            n_late=n_late,
        )

    def _answer(self, meetings: Sequence[_Meeting], answer: Answer) -> Cells:
        """Write the answers at the given timestamps into their replays, all from one call.

        Returns the cells that were answered, with their past but for its correction.
        """
        fields = self.fields
        beliefs = [meeting.replay.believe(self.history, meeting.places) for meeting in meetings]
        cells = Cells.concatenate([meeting.replay.cells(meeting.places) for meeting in meetings])
        cells = replace(cells, past=self._past(cells, Beliefs.joined(beliefs)))
        if not len(cells):
            return cells
        outputs, deviations = answer(cells)
        start = 0
        for meeting in meetings:
            part = slice(start, start + len(meeting.places))
            meeting.replay.rows[meeting.places, fields.outputs] = outputs[part, : self.n_outputs]
            meeting.replay.rows[meeting.places, fields.deviations] = deviations[part]
            start = part.stop
        return cells

    def _remembering(self, meetings: Sequence[_Meeting], n_pages: int) -> "Memory":
        """A memory with the last pages of these replays, and as many series as have room."""
        series = dict(self.series)
        for meeting in sorted(meetings, key=lambda meeting: meeting.replay.rows[-1, INSTANT]):
            series.pop(meeting.name, None)  # so that it moves to the end
            series[meeting.name] = (*meeting.untouched, *meeting.replay.pages())[-n_pages:]
        room = _MOST_NUMBERS // (_FEWEST_PAGES * PAGE_ROWS * self.fields.width)
        most_series = min(max(room, _FEWEST_SERIES), _MOST_SERIES)
        for name in list(series)[:-most_series]:
            del series[name]
        return replace(self, series=series)

    def _follow(
        self, cells: Cells, stamps: Stamps, wanted: Ints | slice
    ) -> tuple[Beliefs, Correction]:
        """The filter's beliefs and the tracker's corrections for the ``wanted`` rows."""
        timeline = Timeline.of(stamps)
        wanted_timestamps = timeline.of_row[wanted]
        is_wanted = np.bincount(wanted_timestamps, minlength=len(timeline.series)) > 0
        beliefs = []
        corrections = []
        for meeting in self._meet(cells, stamps, timeline):
            places = meeting.places[is_wanted[meeting.given]]
            beliefs.append(meeting.replay.believe(self.history, places))
            corrections.append(meeting.replay.correct(self.tracker).where(places))
        rows = (is_wanted.cumsum() - 1)[wanted_timestamps]
        return Beliefs.joined(beliefs, rows), Correction.concatenate(corrections).where(rows)

    def _past(self, cells: Cells, beliefs: Beliefs) -> Past:
        """The past of rows about which the filter has these beliefs, without a correction."""
        Z = self.dynamics.channels.read(cells)
        readings, deviations = self.dynamics.evidence(Z, beliefs.means, beliefs.variances)
        return Past(
            np.nan_to_num(readings),
            np.nan_to_num(deviations),
            beliefs.history,
            self.history_sources,
        )

    def _meet(
        self,
        cells: Cells,
        stamps: Stamps,
        timeline: Timeline,
        *,
        n_pages: int = 0,
        remembers: bool = False,
    ) -> Iterator[_Meeting]:
        """Put each series' given timestamps among its remembered ones.

        To be remembered, rows add to what is known of their timestamp, unless that is older than
        the memory. To be asked about, they replace all of it but its label, and nothing after them
        counts.
        """
        fields = self.fields
        given_rows = self._page_rows(cells, stamps, timeline)
        kept_columns = (np.arange(fields.width) >= fields.targets.start) | remembers
        for run in runs(timeline.starts):
            name = stamps.names[timeline.series[run.start]]
            pages = self.series.get(name, ())
            given = np.arange(run.start, run.stop)
            if remembers and pages:
                given = given[timeline.instants[run] > pages[0].start.instant]
            if not len(given):
                continue

            new = given_rows[given[0] : run.stop]
            n_before = pages_before(pages, new.values[0, INSTANT])
            start = pages[n_before].start if n_before >= 0 else BLANK
            n_untouched = max(n_before, 0)
            old = Cells.concatenate([new[:0], *(page.rows for page in pages[n_untouched:])])
            if not remembers:
                old = old[old.values[:, INSTANT] <= new.values[-1, INSTANT]]
            rows, places = _overlaid(old, new, kept_columns)
            replay = Replay(self.dynamics, fields, rows, start, n_pages)
            yield _Meeting(name, given, places, replay, pages[:n_untouched])

    def _page_rows(self, cells: Cells, stamps: Stamps, timeline: Timeline) -> Cells:
        """A row for each timestamp, as a page holds it, with no label yet."""
        dynamics = self.dynamics
        Z = timeline.merged(dynamics.credible(cells))
        if dynamics.side_by_side:
            Z = np.hstack([Z, self._neighbours(Z, stamps.names, timeline)])
        rows = np.full((len(timeline.series), self.fields.width), np.nan)
        rows[:, INSTANT] = timeline.instants
        rows[:, SECONDS] = timeline.merged(dynamics.clock.seconds(cells.values))
        merged = _merged_cells(timeline, cells)
        rows[:, self.fields.cells] = merged.at_limits()
        rows[:, self.fields.channels] = Z
        if not merged.limits:
            return Cells(rows)
        signs = np.zeros(rows.shape, np.int8)
        signs[:, self.fields.cells] = merged.signs
        return Cells.of(rows, signs)

    def _neighbours(self, Z: Floats, names: list[str], timeline: Timeline) -> Floats:
        """The other series' mean at each timestamp, from the given rows and the remembered ones."""
        neighbours = self.dynamics.neighbours
        values = [neighbours.centred(Z, names, timeline.series)]
        instants = [timeline.instants]
        earliest = timeline.instants.min()
        codes = {name: code for code, name in enumerate(names)}
        for name, pages in self.series.items():
            if pages[-1].instants[-1] < earliest:
                continue
            recent_pages = pages[max(pages_before(pages, earliest), 0) :]
            old = np.vstack([page.moments for page in recent_pages])
            given_again = timeline.instants[timeline.series == codes.get(name, -1)]
            old = old[~np.isin(old[:, INSTANT], given_again)]
            one_series = np.zeros(len(old), np.intp)
            values.append(neighbours.centred(old[:, self.fields.channels], [name], one_series))
            instants.append(old[:, INSTANT])
        return mean_of_others(np.vstack(values), np.concatenate(instants))[: len(Z)]

    def dimensions(self) -> Sizes:
        delays = self.history.delays
        return self.dynamics.dimensions() | {
            "history": len(self.history),
            "longest_delay": int(delays.max(initial=0)),
            "delayed_inputs": int(np.count_nonzero(delays)),
            "filters": self.tracker.memories.size,
            "page_width": self.fields.width,
        }

    def validate(self, sizes: Sizes) -> None:
        widths = sizes["columns"], sizes["outputs"]
        require((self.n_columns, self.n_outputs) == widths, "the width of the memory")
        for pages in self.series.values():
            require(pages, "a series' memory")
            instants = np.concatenate([page.instants for page in pages])
            require((np.diff(instants) > 0).all(), "the order of the remembered rows")


def _merged_cells(timeline: Timeline, cells: Cells) -> Cells:
    """For each timestamp, the greatest of its rows' values or, failing that, their last limit."""
    values = timeline.any_of(cells.values)
    if not cells.limits:
        return Cells(values)
    n_rows, n_columns = cells.shape
    last_censored = timeline.any_of(np.where(cells.censored, np.arange(n_rows)[:, None], np.nan))
    limited = cells[np.nan_to_num(last_censored).astype(np.intp), np.arange(n_columns)]
    return limited.hiding(np.isnan(last_censored)).with_values(values)


def _overlaid(old: Cells, new: Cells, kept_columns: Mask) -> tuple[Cells, Ints]:
    """Merge two sets of a page's rows in order of time, and give the new rows' places.

    A new row replaces the old one of its instant, but for its missing cells in ``kept_columns``.
    """
    if not len(old):
        return new, np.arange(len(new))
    both = Cells.concatenate([old, new])
    new_rows = len(old) + np.arange(len(new))
    instants = both.values[:, INSTANT]
    if instants[len(old) - 1] < instants[len(old)]:
        return both, new_rows
    _, firsts, places = np.unique(instants, return_index=True, return_inverse=True)
    places = places[new_rows]
    # The row of both from which each cell is taken.
    origins = np.tile(firsts[:, None], len(kept_columns))
    origins[places] = np.where(new.missing & kept_columns, origins[places], new_rows[:, None])
    return both[origins, np.arange(len(kept_columns))], places


def _labelled_row_of(timeline: Timeline, responses: Floats) -> Ints:
    """One row of each timestamp: its last with a label, if it has any."""
    labelled_last = np.argsort(~np.isnan(responses).all(axis=1), kind="stable")
    rows = np.empty(len(timeline.series), np.intp)
    rows[timeline.of_row[labelled_last]] = labelled_last
    return rows
