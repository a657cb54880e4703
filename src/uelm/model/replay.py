"""Run the filters over one series: its remembered moments, and new ones among them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.dynamics.history import History, Recalled
from uelm.dynamics.kalman import State, run_filter
from uelm.dynamics.log import Dynamics, Log
from uelm.dynamics.tracking import Labelled, Tracked, Tracker
from uelm.model.pages import PAGE_MOMENTS, Checkpoint, Fields, Page

_MOST_NUMBERS = 2**21  # in the arrays of one piece


class Beliefs(NamedTuple):
    """For each moment, given it and those before it."""

    means: Floats  # of the channels
    variances: Floats
    history: Floats
    expected: Floats  # where cells are judged
    scores: Floats


@dataclass
class Replay:
    """Moments are cut into pieces. The last of them are the pages that a memory would keep."""

    dynamics: Dynamics
    fields: Fields
    moments: Floats
    start: Checkpoint
    n_pages: int = 0

    def __post_init__(self) -> None:
        n = len(self.moments)
        self._pauses = np.diff(self.moments[:, 0], prepend=self.start.instant)
        paged = range(0, n, PAGE_MOMENTS)[-self.n_pages :] if self.n_pages else range(n, n)
        size = max(_MOST_NUMBERS // (10 * self.fields.width), PAGE_MOMENTS)
        edges = [*range(0, paged.start, size), *paged, n]
        self._pieces = list(map(slice, edges[:-1], edges[1:]))
        self._inputs_states: list[tuple[State | None, Recalled | None]] = []
        self._tracked_states: list[Tracked | None] = []

    def believe(self, history: History, wanted: Ints, limits: Floats | None = None) -> Beliefs:
        """For the ``wanted`` moments, which rise."""
        dynamics, model, found = self.dynamics, self.dynamics.autoregression, []
        Z, seconds = self.moments[:, self.fields.channels], self.moments[:, self.fields.seconds]
        log, (_, state, recalled, _) = (
            Log(Z, seconds, *dynamics.clock.steps(self._pauses)),
            self.start,
        )
        for piece in self._pieces:
            self._inputs_states.append((state, recalled))
            for run, stretch in dynamics.stretches(log.where(piece)):
                first = piece.start + run.start
                if log.starts[first] or state is None:
                    state, recalled = model.start, None
                filtered, state = run_filter(model.recursion, state, stretch.Z, limits)
                inputs, recalled = history.recall(
                    means := filtered.means + stretch.cycles, recalled if len(history) else None
                )
                own = wanted[slice(*np.searchsorted(wanted, [first, piece.start + run.stop]))]
                rows, none = stretch.places[own - first], np.empty((len(own), 0))
                judged = (
                    (none, none)
                    if limits is None
                    else (filtered.expected[rows] + stretch.cycles[rows], filtered.scores[rows])
                )
                found.append((means[rows], filtered.variances[rows], inputs[rows], *judged))
        return Beliefs(*map(np.concatenate, zip(*found, strict=True)))

    def correct(self, tracker: Tracker) -> Floats:
        """The parts of each moment's `Correction`, side by side."""
        fields, state, found = self.fields, self.start.tracked, []
        parts = (
            self.moments[:, own] for own in (fields.targets, fields.outputs, fields.deviations)
        )
        rows = Labelled(self._pauses / self.dynamics.clock.step, *parts)
        for piece in self._pieces:
            self._tracked_states.append(state)
            correction, state = tracker.follow(Labelled(*(own[piece] for own in rows)), state)
            found.append(np.hstack(correction))
        return np.vstack(found)

    def pages(self) -> list[Page]:
        """Once `believe` and `correct` have run."""
        states = zip(self._pieces, self._inputs_states, self._tracked_states, strict=True)
        return [
            Page(
                self.moments[piece].copy(),
                Checkpoint(self._instant_before(piece), *inputs, tracked),
            )
            for piece, inputs, tracked in list(states)[-self.n_pages :]
        ]

    def _instant_before(self, piece: slice) -> float:
        return float(self.moments[piece.start - 1, 0]) if piece.start else self.start.instant
