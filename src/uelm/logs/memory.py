"""What a model remembers of a log, and what that adds to new rows.

A `Memory` holds the fitted filters, and the last pages of each series. Every question first *meets*
the given rows: it puts each series' timestamps among its remembered ones, for a `Replay` of both.
`with_past` and `judge` then only read the result.
`passed` and `uelm.logs.learning` make a new memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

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
    SECONDS,
    Beliefs,
    Fields,
    Page,
    Replay,
    pages_before,
)
from uelm.logs.tracking import Tracker
from uelm.logs.watch import Watch

FEWEST_PAGES = 2  # of a series that is updated

Pages = tuple[Page, ...]


class Meeting(NamedTuple):
    """One series' given timestamps, among its remembered ones."""

    name: str
    given: Ints  # their positions in the timeline
    places: Ints  # their rows in the replay
    replay: Replay
    untouched: Pages  # the pages before the replay
    met: Pages  # those from its start on
    beyond: Pages  # those of a memory that begins only after the given timestamps

    def where(self, is_chosen: Mask) -> "Meeting":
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
    series: dict[str, Pages]  # the one that was updated last comes last
    watches: dict[str, Watch]  # of each series' sensors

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
        rows = self.believed(cells[wanted], beliefs)
        return rows.corrected(correction) if corrects else rows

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
            for meeting in self.meet(cells, stamps, timeline)
        ]
        return Beliefs.joined(beliefs, timeline.of_row)

    def passed(self, cells: Cells, stamps: Stamps) -> "Memory":
        """What `with_past` would know at the end of these rows, for those that follow them."""
        series = dict(self.series)
        for meeting in self.meet(cells, stamps, Timeline.of(stamps)):
            replay = meeting.replay
            replay.cut_pages(FEWEST_PAGES)
            replay.believe(self.history, wanted=np.empty(0, np.intp))
            replay.correct(self.tracker)
            *pages, last = replay.pages()
            # What is remembered of later times stays, with its labels.
            later = [page.rows[page.instants > last.instants[-1]] for page in meeting.met]
            last = Page.of(Cells.concatenate([last.rows, *later]), last.start)
            series[meeting.name] = (*pages, last, *meeting.beyond)
            if meeting.beyond and last.instants[-1] == meeting.beyond[0].start.instant:
                series[meeting.name] = meeting.beyond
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
        for meeting in self.meet(cells, stamps, timeline):
            places = meeting.places[is_wanted[meeting.given]]
            beliefs.append(meeting.replay.believe(self.history, places))
            correction, _ = meeting.replay.correct(self.tracker)
            corrections.append(correction.where(places))
        rows = (is_wanted.cumsum() - 1)[wanted_timestamps]
        return Beliefs.joined(beliefs, rows), Correction.concatenate(corrections).where(rows)

    def believed(self, cells: Cells, beliefs: Beliefs) -> Cells:
        """Give rows the past, without a correction, that these beliefs of the filter make."""
        Z = self.dynamics.channels.read(cells)
        evidence = self.dynamics.evidence(Z, beliefs.means, beliefs.variances)
        readings, deviations = np.nan_to_num(evidence)
        shares = beliefs.variances / self.dynamics.autoregression.blackout_variances
        unknown = shares[:, : self.dynamics.n_channels].clip(max=1)
        past = Past(readings, deviations, unknown, beliefs.history, self.history_sources)
        return replace(cells, past=past)

    def meet(
        self, cells: Cells, stamps: Stamps, timeline: Timeline, *, doubted: Mask | None = None
    ) -> Iterator[Meeting]:
        """Put each series' given timestamps among its remembered ones.

        Rows that are to be remembered come with their ``doubted`` cells. They add to what is known
        of their timestamp, unless that is older than the memory. Rows that are asked about replace
        all of it but its label, and nothing after them counts; older ones are replayed apart.
        """
        fields = self.fields
        remembers = doubted is not None
        trusted = cells if doubted is None else cells.hiding(doubted)
        given_rows = self._page_rows(cells, trusted, stamps, timeline)
        kept_columns = (np.arange(fields.width) >= fields.targets.start) | remembers

        def among(name: str, given: Ints, pages: Pages, beyond: Pages = ()) -> Meeting:
            new = given_rows[given[0] : given[-1] + 1]
            n_before = pages_before(pages, new.values[0, INSTANT])
            start = pages[n_before].start if n_before >= 0 else BLANK
            n_untouched = max(n_before, 0)
            met = pages[n_untouched:]
            old = Cells.concatenate([new[:0], *(page.rows for page in met)])
            if not remembers:
                old = old[old.values[:, INSTANT] <= new.values[-1, INSTANT]]
            rows, places = _overlaid(old, new, kept_columns)
            replay = Replay(self.dynamics, fields, rows, start)
            return Meeting(name, given, places, replay, pages[:n_untouched], met, beyond)

        for run in runs(timeline.starts):
            name = stamps.names[timeline.series[run.start]]
            earlier, pages = _at_last_break(self.series.get(name, ()))
            given = np.arange(run.start, run.stop)
            is_older = timeline.instants[run] <= (pages[0].start.instant if pages else -np.inf)
            if is_older.any() and not remembers:
                yield among(name, given[is_older], earlier, beyond=pages)
            if not is_older.all():
                yield among(name, given[~is_older], pages)

    def _page_rows(self, cells: Cells, trusted: Cells, stamps: Stamps, timeline: Timeline) -> Cells:
        """A row for each timestamp, as a page holds it. Its channels are the ``trusted`` cells'."""
        dynamics = self.dynamics
        Z = timeline.merged(dynamics.credible(trusted))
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


def _at_last_break(pages: Pages) -> tuple[Pages, Pages]:
    """Split off the pages that `Memory.passed` has made of rows older than the memory."""
    for k in range(len(pages) - 1, 0, -1):
        if pages[k].start.instant != pages[k - 1].instants[-1]:
            return pages[:k], pages[k:]
    return (), pages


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
