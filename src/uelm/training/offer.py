"""What the networks of a log are offered of its past, and the share that each one takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.cells import Past
from uelm.encoding.encoder import Encoder, Feature
from uelm.model.recall import Recall

_SLOW = 40  # steps; training sees too few values of such an average to tell a trend past them
_LEAST_SCALE = 0.1  # of a channel's; an average that training found steady may not stay so


class Offer(NamedTuple):
    """What the networks of a log can be given. A network's ``turn`` picks its choice."""

    channels: Sequence[Feature]
    # For each input of the history: its channel, its column, and its span in steps.
    history_channels: Ints
    history_sources: Ints
    history_spans: Floats
    choices: Sequence[Ints]  # of the history's inputs

    def _choice(self, turn: int) -> Ints:
        return self.choices[turn % len(self.choices)]

    def needed_columns(self, turn: int) -> Ints:
        """The columns that the network must read, since its history comes from them."""
        return self.history_sources[self._choice(turn)]

    def to(self, encoder: Encoder, past: Past, turn: int) -> Recall:
        """Fit the share of the network that has this encoder, on the past of training's rows."""
        places = {(channel.source, channel.kind): k for k, channel in enumerate(self.channels)}
        keys = [(feature.source, feature.kind) for feature in encoder.features]
        channels = np.array([places.get(key, -1) for key in keys])
        kept = self._choice(turn)
        history = past.history[:, kept]
        seen_ranges = [history.min(axis=0), history.max(axis=0)]
        is_slow = self.history_spans[kept] >= _SLOW
        return Recall(
            channels=channels,
            kept=kept,
            anchors=(self.history_channels[kept, None] == channels).argmax(axis=1),
            centres=history.mean(axis=0),
            scales=np.maximum(history.std(axis=0), _LEAST_SCALE),
            ranges=np.where(is_slow, seen_ranges, [[-np.inf], [np.inf]]),
        )
