"""What a model remembers of a log, and what that adds to new rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints
from uelm.columns.names import LabelCodes
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.dynamics.clock import Moments, Stamps, runs
from uelm.dynamics.history import History
from uelm.dynamics.log import Dynamics
from uelm.dynamics.neighbours import mean_of_others
from uelm.dynamics.tracking import Tracker
from uelm.model.pages import BLANK, PAGE_MOMENTS, Fields, Page, overlaid, pages_before
from uelm.model.replay import Beliefs, Replay

_MOST_PAGES, _FEWEST_PAGES = 64, 2  # of one series; a label may be as late as they reach
_PAGES_IN_ALL = 1024  # that the series share, as long as each has its fewest
_MOST_NUMBERS = 2**24  # in the pages of short series, of which the longest idle are forgotten
_FEWEST_SERIES, _MOST_SERIES = 256, 5000

# The outputs for rows of cells, and the standard deviations of their errors.
Answer = Callable[[Floats], tuple[Floats, Floats]]


class Learnt(NamedTuple):
    memory: "Memory"
    rows: Ints  # whose label was new
    cells: Floats  # of those rows, as they were predicted
    n_late: int  # labels of rows older than the memory


class Meeting(NamedTuple):
    """One series' given moments, among its remembered ones."""

    name: str
    given: Ints  # among all given moments
    places: Ints  # of those, in the replay
    replay: Replay
    untouched: tuple[Page, ...]


@dataclass(frozen=True)
class Memory:
    dynamics: Dynamics
    history: History
    tracker: Tracker
    n_columns: int
    n_outputs: int
    series: dict[str, tuple[Page, ...]]  # the one that was updated last comes last

    @cached_property
    def fields(self) -> Fields:
        return Fields.of(self.n_columns, len(self.dynamics.autoregression.noise), self.n_outputs)

    def stamps(self, schema: Schema, table: Table) -> Stamps:
        """A series that a file spells otherwise, such as 7.0 for 7, gets its remembered name."""
        stamps = self.dynamics.clock.stamps(schema, table)
        if self.series.keys() >= set(stamps.names):
            return stamps
        codes = LabelCodes(known := [*self.series])
        names = [own if codes[own] < 0 else known[codes[own]] for own in stamps.names]
        return stamps._replace(names=names) if len(set(names)) == len(names) else stamps

    def extend(self, cells: Floats, stamps: Stamps, wanted: Ints | slice = slice(None)) -> Floats:
        """The ``wanted`` rows of cells with their past, as `PastLayout` has it."""
        beliefs, corrections = self._follow(cells, stamps, wanted)
        return np.hstack([self._widened(cells[wanted], beliefs), corrections])

    def _follow(
        self, cells: Floats, stamps: Stamps, wanted: Ints | slice
    ) -> tuple[Beliefs, Floats]:
        moments, beliefs, corrections = Moments.of(stamps), [], []
        is_asked = np.bincount(moments.of_row[wanted], minlength=len(moments.series)) > 0
        for _, given, places, replay, _ in self._meet(cells, stamps, moments):
            beliefs.append(replay.believe(self.history, own := places[is_asked[given]]))
            corrections.append(replay.correct(self.tracker)[own])
        of_row = (is_asked.cumsum() - 1)[moments.of_row[wanted]]
        return _joined(beliefs, of_row), np.vstack(corrections)[of_row]

    def recall(self, cells: Floats, stamps: Stamps, wanted: Ints | slice) -> Floats:
        """Only the history's inputs."""
        return self._follow(cells, stamps, wanted)[0].history

    def judge(self, cells: Floats, stamps: Stamps, limits: Floats) -> Beliefs:
        """For each row. The filter takes no cell that passes its limit."""
        moments, none = Moments.of(stamps), History.of([])
        meetings = self._meet(cells, stamps, moments)
        return _joined(
            [own.replay.believe(none, own.places, limits) for own in meetings], moments.of_row
        )

    def passed(self, cells: Floats, stamps: Stamps) -> "Memory":
        """What `extend` would know at the end of these rows, for those that follow them."""
        series = dict(self.series)
        for name, _, places, replay, _ in self._meet(
            cells, stamps, Moments.of(stamps), _FEWEST_PAGES
        ):
            replay.believe(self.history, places[:0])
            replay.correct(self.tracker)
            *pages, last = replay.pages()
            later = (
                own.moments[own.moments[:, 0] > last.moments[-1, 0]] for own in series.get(name, ())
            )
            series[name] = (*pages, Page(np.vstack([last.moments, *later]), last.start))
        return replace(self, series=series)

    def learn(
        self,
        cells: Floats,
        stamps: Stamps,
        targets: Floats,
        answer: Answer,
        tracked: Callable[[Floats, Floats], Floats],
    ) -> Learnt:
        """Remember these rows and their working responses, which are NaN where there is none.

        What is kept of a response is ``tracked(response, output)``.
        """
        moments, fields = Moments.of(stamps), self.fields
        n_series = len(self.series) + sum(name not in self.series for name in stamps.names)
        n_pages = min(max(_PAGES_IN_ALL // n_series, _FEWEST_PAGES), _MOST_PAGES)
        given_targets, targets = targets, moments.merged(targets)
        is_told = np.asarray(~np.isnan(targets).all(axis=1))
        if not (meetings := list(self._meet(cells, stamps, moments, n_pages, remembers=True))):
            return Learnt(self, np.empty(0, np.intp), cells[:0], int(is_told.sum()))
        news, beliefs = [], []
        for _, given, places, replay, _ in meetings:
            new = is_told[given] & np.isnan(replay.moments[places, fields.outputs.start])
            news.append((given[new], places[new]))
            beliefs.append(replay.believe(self.history, places[new]))
        pairs = list(
            zip((own.replay for own in meetings), (places for _, places in news), strict=True)
        )
        known = np.vstack([replay.moments[places, fields.cells] for replay, places in pairs])
        wide = self._widened(known, _joined(beliefs, slice(None)))
        outputs, deviations = answer(wide) if len(wide) else (targets[:0],) * 2
        corrections, done = [], 0
        for meeting, (replay, places) in zip(meetings, pairs, strict=True):
            own, done = slice(done, done + len(places)), done + len(places)
            replay.moments[places, fields.outputs] = outputs[own, : self.n_outputs]
            replay.moments[places, fields.deviations] = deviations[own]
            told = meeting.places[is_told[meeting.given]]
            responses = targets[meeting.given[is_told[meeting.given]]]
            replay.moments[told, fields.targets] = tracked(
                responses, replay.moments[told, fields.outputs]
            )
            corrections.append(replay.correct(self.tracker)[places])
        row_of = np.empty(len(targets), np.intp)
        labelled = np.argsort(~np.isnan(given_targets).all(axis=1), kind="stable")
        row_of[moments.of_row[labelled]] = labelled
        rows = row_of[np.concatenate([given for given, _ in news])]
        n_late = is_told.sum() - sum(is_told[own.given].sum() for own in meetings)
        cells = np.hstack([wide, np.vstack(corrections)])
        return Learnt(self._with(meetings, n_pages), rows, cells, int(n_late))

    def _with(self, meetings: Sequence[Meeting], n_pages: int) -> "Memory":
        series = dict(self.series)
        for own in sorted(meetings, key=lambda own: own.replay.moments[-1, 0]):
            series.pop(own.name, None)
            series[own.name] = (*own.untouched, *own.replay.pages())[-n_pages:]
        room = _MOST_NUMBERS // (_FEWEST_PAGES * PAGE_MOMENTS * self.fields.width)
        for name in list(
            islice(series, max(len(series) - min(max(room, _FEWEST_SERIES), _MOST_SERIES), 0))
        ):
            del series[name]
        return replace(self, series=series)

    def _widened(self, cells: Floats, beliefs: Beliefs) -> Floats:
        evidence = self.dynamics.evidence(
            self.dynamics.channels(cells), beliefs.means, beliefs.variances
        )
        return np.hstack([cells, *map(np.nan_to_num, evidence), beliefs.history])

    def _meet(
        self,
        cells: Floats,
        stamps: Stamps,
        moments: Moments,
        n_pages: int = 0,
        remembers: bool = False,
    ) -> Iterator[Meeting]:
        """To be remembered, rows add to what is known of their moment, if it is not too old.

        To be asked about, they replace that, and nothing after them counts.
        """
        new, fields = self._rows(cells, stamps, moments), self.fields
        kept = (np.arange(fields.width) >= fields.targets.start) | remembers
        for run in runs(np.isinf(moments.pauses)):
            pages, given = (
                self.series.get(name := stamps.names[moments.series[run.start]], ()),
                np.arange(run.start, run.stop),
            )
            if remembers and pages:
                given = given[new[run, 0] > pages[0].start.instant]
            if not len(given):
                continue
            own = new[given[0] : run.stop]
            first = pages_before(pages, own[0, 0])
            old = np.vstack([own[:0], *(page.moments for page in pages[max(first, 0) :])])
            both, places = overlaid(old if remembers else old[old[:, 0] <= own[-1, 0]], own, kept)
            start = pages[first].start if pages and first >= 0 else BLANK
            yield Meeting(
                name,
                given,
                places,
                Replay(self.dynamics, fields, both, start, n_pages),
                pages[: max(first, 0)],
            )

    def _rows(self, cells: Floats, stamps: Stamps, moments: Moments) -> Floats:
        """The moments, as a page holds them."""
        dynamics, fields = self.dynamics, self.fields
        rows = np.full((len(moments.series), fields.width), np.nan)
        rows[:, 0], rows[:, fields.seconds] = (
            moments.instants,
            moments.merged(dynamics.clock.seconds(cells)),
        )
        rows[:, fields.cells] = moments.any_of(cells)
        Z = moments.merged(dynamics.credible(cells))
        rows[:, fields.channels] = (
            np.hstack([Z, self._neighbours(Z, stamps.names, moments)])
            if dynamics.side_by_side
            else Z
        )
        return rows

    def _neighbours(self, Z: Floats, names: list[str], moments: Moments) -> Floats:
        """From the given moments, and from remembered ones of the same times."""
        neighbours, codes = (
            self.dynamics.neighbours,
            {name: code for code, name in enumerate(names)},
        )
        values, instants = [neighbours.centred(Z, names, moments.series)], [moments.instants]
        earliest = moments.instants.min()
        for name, pages in self.series.items():
            if pages[-1].moments[-1, 0] >= earliest:
                old = np.vstack(
                    [page.moments for page in pages[max(pages_before(pages, earliest), 0) :]]
                )
                old = old[
                    ~np.isin(old[:, 0], moments.instants[moments.series == codes.get(name, -1)])
                ]
                values.append(
                    neighbours.centred(
                        old[:, self.fields.channels], [name], np.zeros(len(old), np.intp)
                    )
                )
                instants.append(old[:, 0])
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
            instants = np.concatenate([page.moments[:, 0] for page in pages])
            require((np.diff(instants) > 0).all(), "the order of the remembered rows")


def _joined(pieces: Sequence[Beliefs], rows: Ints | slice) -> Beliefs:
    return Beliefs(*(np.concatenate(own)[rows] for own in zip(*pieces, strict=True)))
