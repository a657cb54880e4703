"""How a `Memory` takes in new rows and their labels.

A timestamp is answered once, when its first label comes. A second label replaces the first, and is
compared with that same answer. So rows and labels that are given again count once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells, Correction
from uelm.logs.clock import Stamps, Timeline
from uelm.logs.memory import FEWEST_PAGES, Meeting, Memory
from uelm.logs.replay import INSTANT, PAGE_ROWS, Beliefs

# The pages of one series. A label may be as late as they reach.
_MOST_PAGES = 64
_PAGES_IN_ALL = 1024  # that the series share, as long as each has its fewest
# The number of series. Past it, those that have been idle longest are forgotten.
_FEWEST_SERIES = 256
_MOST_SERIES = 5000
_MOST_NUMBERS = 2**24  # in the pages of all series, if each has its fewest

# Takes rows of cells with their past, and gives their outputs and their errors' deviations.
Answer = Callable[[Cells], tuple[Floats, Floats]]


class Lesson(NamedTuple):
    """What `learn` is told of some rows."""

    responses: Floats  # the working responses, NaN where there is no label
    doubted: Mask  # the cells that seem broken
    answer: Answer
    tracked: Callable[[Floats, Floats], Floats]  # what is kept of a response, given its output


class Learnt(NamedTuple):
    """What `learn` returns."""

    memory: Memory
    rows: Ints  # whose label was new, and was compared with an answer
    cells: Cells  # of those rows, with their past, as they were predicted
    held_back: Ints  # the rows whose label is odd
    n_late: int  # labels of rows older than the memory


def learn(
    memory: Memory, cells: Cells, stamps: Stamps, lesson: Lesson, *, keeps_little: bool = False
) -> Learnt:
    """Remember these rows, and learn from their labels.

    With ``keeps_little``, a series keeps only its last row, or else the few after its last label,
    whose own labels may yet come.
    """
    fields = memory.fields
    timeline = Timeline.of(stamps)
    labels = timeline.merged(lesson.responses)
    has_label = np.asarray(~np.isnan(labels).all(axis=1))
    meetings = list(memory.meet(cells, stamps, timeline, doubted=lesson.doubted))
    labelled = [meeting.where(has_label[meeting.given]) for meeting in meetings]
    n_late = int(has_label.sum()) - sum(len(meeting.given) for meeting in labelled)
    if not meetings:
        return Learnt(memory, np.empty(0, np.intp), cells[:0], np.empty(0, np.intp), n_late)

    n_series = len(memory.series.keys() | stamps.names)
    n_pages = min(max(_PAGES_IN_ALL // n_series, FEWEST_PAGES), _MOST_PAGES)
    for meeting in labelled:
        meeting.replay.cut_pages(n_pages, _first_awaiting(meeting) if keeps_little else 0)
    answered, answered_cells = _answer(memory, labelled, labels, lesson.answer)

    corrections = []
    held_back = []
    for meeting, new in zip(labelled, answered, strict=True):
        rows = meeting.replay.rows
        outputs = rows[meeting.places, fields.outputs]
        rows[meeting.places, fields.targets] = lesson.tracked(labels[meeting.given], outputs)
        correction, is_held = meeting.replay.correct(memory.tracker)
        corrections.append(correction.where(new.places))
        held_back.append(meeting.given[is_held[meeting.places]])

    row_of = _labelled_row_of(timeline, lesson.responses)
    return Learnt(
        memory=_remembering(memory, meetings, n_pages),
        rows=row_of[np.concatenate([new.given for new in answered])],
        cells=answered_cells.corrected(Correction.concatenate(corrections)),
        held_back=row_of[np.concatenate(held_back)],
        n_late=n_late,
    )


def _first_awaiting(labelled: Meeting) -> int:
    """The row of a replay that follows its last label, but at most a page from its end."""
    n_rows = len(labelled.replay.rows)
    return int(np.clip(labelled.places.max(initial=-1) + 1, n_rows - PAGE_ROWS, n_rows - 1))


def _answer(
    memory: Memory, labelled: Sequence[Meeting], labels: Floats, answer: Answer
) -> tuple[list[Meeting], Cells]:
    """Answer the timestamps whose label is new, and write that into their replays.

    Returns them, and their cells with their past. The last call of ``answer`` is about those cells.
    """
    fields = memory.fields
    meetings = [
        meeting.where(np.isnan(meeting.replay.rows[meeting.places, fields.outputs.start]))
        for meeting in labelled
    ]
    beliefs = Beliefs.joined(
        [each.replay.believe(memory.history, each.places) for each in meetings]
    )
    given = Cells.concatenate([each.replay.cells(each.places) for each in meetings])
    cells = memory.believed(given, beliefs)

    # A doubted cell is taken for broken, unless the label fits as well with it as without.
    doubted = np.vstack([each.replay.doubted(each.places) for each in meetings])
    is_sound = np.asarray(~doubted.any(axis=1))
    if not is_sound.all():
        truth = labels[np.concatenate([each.given for each in meetings])][~is_sound]
        holed = memory.believed(given.hiding(doubted), beliefs)
        misses, misses_without = (
            np.abs(answer(each[~is_sound])[0][:, : memory.n_outputs] - truth).sum(axis=1)
            for each in (cells, holed)
        )
        is_sound[~is_sound] = misses <= misses_without
        borders = np.cumsum([len(each.places) for each in meetings])[:-1]
        meetings = list(map(Meeting.where, meetings, np.split(is_sound, borders)))
        cells = cells[is_sound]

    if len(cells):
        outputs, deviations = answer(cells)
        start = 0
        for meeting in meetings:
            part = slice(start, start + len(meeting.places))
            meeting.replay.rows[meeting.places, fields.outputs] = outputs[part, : memory.n_outputs]
            meeting.replay.rows[meeting.places, fields.deviations] = deviations[part]
            start = part.stop
    return meetings, cells


def _remembering(memory: Memory, meetings: Sequence[Meeting], n_pages: int) -> Memory:
    """A memory with the last pages of these replays, and as many series as have room."""
    series = dict(memory.series)
    for meeting in sorted(meetings, key=lambda meeting: meeting.replay.rows[-1, INSTANT]):
        series.pop(meeting.name, None)  # so that it moves to the end
        series[meeting.name] = (*meeting.untouched, *meeting.replay.pages())[-n_pages:]
    room = _MOST_NUMBERS // (FEWEST_PAGES * PAGE_ROWS * memory.fields.width)
    most_series = min(max(room, _FEWEST_SERIES), _MOST_SERIES)
    for name in list(series)[:-most_series]:
        del series[name]
    watches = {name: watch for name, watch in memory.watches.items() if name in series}
    return replace(memory, series=series, watches=watches)


def _labelled_row_of(timeline: Timeline, responses: Floats) -> Ints:
    """One row of each timestamp: its last with a label, if it has any."""
    labelled_last = np.argsort(~np.isnan(responses).all(axis=1), kind="stable")
    rows = np.empty(len(timeline.series), np.intp)
    rows[timeline.of_row[labelled_last]] = labelled_last
    return rows
