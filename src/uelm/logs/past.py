"""How a network reads what a log's past adds to each row.

That comes as further columns of the matrix of cells, so that whatever takes rows takes it too::

    cells | a reading of each channel | its deviation, or 0 | history | corrections, once fitted

`PastLayout` finds those parts. Training makes an `Offer` of them, from which each network gets the
`Recall` that reads its share.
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
from uelm.encoding.encoder import Encoder, Feature
from uelm.encoding.warp import Warp
from uelm.logs.tracking import Correction

_SLOW = 40  # steps; training sees too few values of such an average to tell a trend past them
_LEAST_SCALE = 0.1  # of a channel's; an average that training found steady may not stay so


@dataclass(frozen=True)
class PastLayout:
    """Where each part of the past lies, in a matrix of cells that has it."""

    n_columns: int
    n_channels: int
    # The column behind each input of the history.
    history_sources: Annotated[Ints, Indices("history", into="columns")]

    @property
    def _history_columns(self) -> slice:
        start = self.n_columns + 2 * self.n_channels
        return slice(start, start + len(self.history_sources))

    def readings(self, cells: Floats) -> Evidence:
        both = cells[:, self.n_columns : self._history_columns.start]
        return Evidence(both[:, : self.n_channels], both[:, self.n_channels :])

    def history(self, cells: Floats) -> Floats:
        return cells[:, self._history_columns]

    def corrections(self, cells: Floats) -> Correction | None:
        """The tracker's corrections, or None for training's rows, which have none."""
        rest = cells[:, self._history_columns.stop :]
        if not rest.shape[1]:
            return None
        return Correction(*np.hsplit(rest, len(Correction._fields)))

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
    """What one network has read of some rows' past."""

    evidence: Evidence  # about the network's features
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
        """Take the readings to the scale of the network's ``warp``, and pick its history."""
        readings, deviations = self.layout.readings(cells)
        nothing = np.zeros((len(cells), 1))  # a last column, which the channel -1 picks
        readings = np.hstack([readings, nothing])[:, self.channels]
        deviations = np.hstack([deviations, nothing])[:, self.channels]
        evidence = Evidence(np.where(deviations > 0, readings, np.nan), deviations)
        return Past(evidence.mapped(warp), self.layout.history(cells)[:, self.kept])

    def known(self, history: Floats, inputs: Inputs) -> Floats:
        """Standardise the history. A hidden one stood where its column is believed to be now."""
        hidden = np.isnan(history)
        if hidden.any():
            means, _ = inputs.moments
            history = np.where(hidden, means[:, self.anchors], history)
        return np.asarray((history.clip(*self.ranges) - self.centres) / self.scales)


class Offer(NamedTuple):
    """What the networks of a log can be given. A network's ``turn`` picks its choice."""

    layout: PastLayout
    channels: Sequence[Feature]
    history_channels: Ints
    history_spans: Floats
    choices: Sequence[Ints]  # of the history's inputs

    def _choice(self, turn: int) -> Ints:
        return self.choices[turn % len(self.choices)]

    def needed_columns(self, turn: int) -> Ints:
        """The columns that the network must read, since its history comes from them."""
        return self.layout.history_sources[self._choice(turn)]

    def to(self, encoder: Encoder, cells: Floats, turn: int) -> Recall:
        """Fit the share of the network that has this encoder, on training's cells."""
        places = {(channel.source, channel.kind): k for k, channel in enumerate(self.channels)}
        keys = [(feature.source, feature.kind) for feature in encoder.features]
        channels = np.array([places.get(key, -1) for key in keys])
        kept = self._choice(turn)
        history = self.layout.history(cells)[:, kept]
        seen_ranges = [history.min(axis=0), history.max(axis=0)]
        is_slow = self.history_spans[kept] >= _SLOW
        return Recall(
            layout=self.layout,
            channels=channels,
            kept=kept,
            anchors=(self.history_channels[kept, None] == channels).argmax(axis=1),
            centres=history.mean(axis=0),
            scales=np.maximum(history.std(axis=0), _LEAST_SCALE),
            ranges=np.where(is_slow, seen_ranges, [[-np.inf], [np.inf]]),
        )
