"""Inputs that recall a log's past: running averages of its filtered channels, and delays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Indices, Shape, Sizes, require, within
from uelm._typing import Floats, Ints
from uelm.kernels.compiler import kernel

LONGEST_DELAY = 256  # steps


class Recalled(NamedTuple):
    """What the next rows' inputs need of the earlier rows."""

    averages: Annotated[Floats, Finite("history")]
    n_rows: int
    trail: Annotated[Floats, Finite("longest_delay", "delayed_inputs")]  # their latest averages

    def validate(self, sizes: Sizes) -> None:
        require(self.n_rows >= 0, "the age of a series")


@dataclass(frozen=True)
class History:
    """An entry for each input."""

    channels: Annotated[Ints, Indices("history", into="all_channels")]
    # Of an exponential average, in steps; 1 is the value itself.
    spans: Annotated[Floats, Finite("history")]
    delays: Annotated[Ints, Shape("history")]

    @classmethod
    def of(cls, inputs: Sequence[tuple[int, float, int]]) -> "History":
        channels, spans, delays = np.reshape(inputs, (-1, 3)).T
        return cls(channels.astype(np.intp), spans.astype(float), delays.astype(np.intp))

    def __len__(self) -> int:
        return len(self.channels)

    def recall(self, filtered: Floats, earlier: Recalled | None = None) -> tuple[Floats, Recalled]:
        """Before its first row, a series is taken to have stood still."""
        inputs, late = filtered.take(self.channels, axis=1), np.flatnonzero(self.delays)
        reach = int(self.delays.max(initial=0))
        averages, n_rows, trail = earlier or (inputs[0], 0, np.tile(inputs[0, late], (reach, 1)))
        _average(inputs, np.ascontiguousarray(averages), n_rows, self.spans)
        both = np.vstack([trail, inputs[:, late]])
        recalled = Recalled(inputs[-1].copy(), n_rows + len(inputs), both[len(inputs) :].copy())
        rows = np.arange(reach, len(both))[:, None] - self.delays[late]
        inputs[:, late] = np.take_along_axis(both, rows, axis=0)
        return inputs, recalled

    def validate(self, sizes: Sizes) -> None:
        require(within(self.delays, 0, LONGEST_DELAY + 1), "a delay")
        require((self.spans >= 1).all(), "an average's span")


@kernel
def _average(values: Floats, before: Floats, n_before: int, spans: Floats) -> None:
    for t in range(len(values)):
        for j in range(len(spans)):
            last = values[t - 1, j] if t else before[j]
            values[t, j] = last + (values[t, j] - last) / min(spans[j], n_before + t + 1)
