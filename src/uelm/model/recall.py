"""How one network reads the `Past` that comes with a log's rows.

The past's readings sharpen the belief about a row's holes, and a share of its history joins the
network's inputs.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Indices, Positive, Shape
from uelm._typing import Floats, Ints
from uelm.cells import Past
from uelm.density.belief import Inputs
from uelm.density.evidence import Evidence
from uelm.encoding.warp import Warp


class EncodedPast(NamedTuple):
    """What one network has read of some rows' past."""

    evidence: Evidence  # about the network's features
    history: Floats

    def where(self, rows: Ints | slice) -> "EncodedPast":
        return EncodedPast(self.evidence.where(rows), self.history[rows])


@dataclass(frozen=True)
class Recall:
    """One network's share of the past."""

    channels: Annotated[Ints, Indices("features", into="channels", least=-1)]  # -1 is none
    kept: Annotated[Ints, Indices("kept", into="history")]  # of the history's inputs
    # For each of those, the feature that stands in for it when it is hidden.
    anchors: Annotated[Ints, Indices("kept", into="features")]
    centres: Annotated[Floats, Finite("kept")]
    scales: Annotated[Floats, Positive("kept")]
    ranges: Annotated[Floats, Shape(2, "kept")]  # within which each is held

    def read(self, past: Past, warp: Warp) -> EncodedPast:
        """Take the readings to the scale of the network's ``warp``, and pick its history."""
        nothing = np.zeros((len(past.readings), 1))  # a last column, which the channel -1 picks
        readings = np.hstack([past.readings, nothing])[:, self.channels]
        deviations = np.hstack([past.deviations, nothing])[:, self.channels]
        evidence = Evidence(np.where(deviations > 0, readings, np.nan), deviations)
        return EncodedPast(evidence.mapped(warp), past.history[:, self.kept])

    def known(self, history: Floats, inputs: Inputs) -> Floats:
        """Standardise the history. A hidden one stood where its column is believed to be now."""
        hidden = np.isnan(history)
        if hidden.any():
            means, _ = inputs.moments
            history = np.where(hidden, means[:, self.anchors], history)
        return np.asarray((history.clip(*self.ranges) - self.centres) / self.scales)
