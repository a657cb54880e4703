"""How a network reads what a log's past adds to each row.

That comes as further columns of the matrix of cells, so that whatever takes rows takes it too::

    cells | a reading of each channel | its deviation, or 0 | history | corrections, once fitted
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Indices, Positive, Shape, Sizes, require
from uelm._typing import Floats, Ints
from uelm.censoring import is_missing
from uelm.density.belief import Inputs
from uelm.density.evidence import Evidence
from uelm.dynamics.tracking import Correction
from uelm.encoding.encoder import Encoder, Feature
from uelm.encoding.warp import Warp

_SLOW = 40  # steps; training sees too few values of such an average to tell a trend past them
_LEAST_SCALE = 0.1  # of a channel's; an average that training found steady may not stay so


@dataclass(frozen=True)
class PastLayout:
    n_columns: int
    n_channels: int
    # The column behind each input of the history.
    history_sources: Annotated[Ints, Indices("history", into="columns")]

    def readings(self, cells: Floats) -> Evidence:
        both = cells[:, self.n_columns : self.n_columns + 2 * self.n_channels]
        return Evidence(both[:, : self.n_channels], both[:, self.n_channels :])

    def history(self, cells: Floats) -> Floats:
        start = self.n_columns + 2 * self.n_channels
        return cells[:, start : start + len(self.history_sources)]

    def corrections(self, cells: Floats) -> Correction | None:
        rest = cells[:, self.n_columns + 2 * self.n_channels + len(self.history_sources) :]
        return Correction(*np.hsplit(rest, 3)) if rest.shape[1] else None

    def with_cells(self, cells: Floats, shown: Floats) -> Floats:
        """Rows that show only these cells. A cell that is hidden takes its history with it."""
        hidden = is_missing(shown) & ~is_missing(cells[:, : self.n_columns])
        result = np.hstack([shown, cells[:, self.n_columns :]])
        self.history(result)[hidden[:, self.history_sources]] = np.nan
        return result

    def validate(self, sizes: Sizes) -> None:
        widths = sizes["columns"], sizes["channels"]
        require((self.n_columns, self.n_channels) == widths, "the layout of the past")


class Past(NamedTuple):
    evidence: Evidence  # about a network's own inputs
    history: Floats

    def where(self, rows: Ints | slice) -> "Past":
        return Past(self.evidence.where(rows), self.history[rows])


@dataclass(frozen=True)
class Recall:
    """One network's share of the past."""

    layout: PastLayout
    channels: Annotated[Ints, Indices("features", into="channels", least=-1)]  # -1 is none
    kept: Annotated[Ints, Indices("kept", into="history")]  # of the history's inputs
    # For each of those, the feature that stands in for it when it is hidden.
    anchors: Annotated[Ints, Indices("kept", into="features")]
    centres: Annotated[Floats, Finite("kept")]
    scales: Annotated[Floats, Positive("kept")]
    ranges: Annotated[Floats, Shape(2, "kept")]  # within which each is held

    def read(self, cells: Floats, warp: Warp) -> Past:
        # The last column, which -1 picks, says nothing.
        readings, deviations = (
            np.hstack([own, np.zeros((len(cells), 1))])[:, self.channels]
            for own in self.layout.readings(cells)
        )
        evidence = Evidence(np.where(deviations > 0, readings, np.nan), deviations).mapped(warp)
        return Past(evidence, self.layout.history(cells)[:, self.kept])

    def known(self, history: Floats, inputs: Inputs) -> Floats:
        """A hidden history is taken to have stood where its column is believed to be now."""
        if (hidden := np.isnan(history)).any():
            history = np.where(hidden, inputs.moments[0][:, self.anchors], history)
        return np.asarray((history.clip(*self.ranges) - self.centres) / self.scales)


class Offer(NamedTuple):
    """What the networks of a log can be given."""

    layout: PastLayout
    channels: Sequence[Feature]
    history_channels: Ints
    history_spans: Floats
    choices: Sequence[Ints]  # of the history's inputs, which the networks take in turn

    def needed_columns(self, turn: int) -> Ints:
        return self.layout.history_sources[self.choices[turn % len(self.choices)]]

    def to(self, encoder: Encoder, cells: Floats, turn: int) -> Recall:
        places = {(own.source, own.kind): k for k, own in enumerate(self.channels)}
        channels = np.array([places.get((own.source, own.kind), -1) for own in encoder.features])
        kept = self.choices[turn % len(self.choices)]
        anchors = (self.history_channels[kept, None] == channels).argmax(axis=1)
        history = self.layout.history(cells)[:, kept]
        scales = np.maximum(history.std(axis=0), _LEAST_SCALE)
        seen, is_slow = (
            [history.min(axis=0), history.max(axis=0)],
            self.history_spans[kept] >= _SLOW,
        )
        ranges = np.where(is_slow, seen, [[-np.inf], [np.inf]])
        return Recall(self.layout, channels, kept, anchors, history.mean(axis=0), scales, ranges)
