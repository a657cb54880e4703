"""Inputs that recall a log's past: running averages of its filtered channels, and delays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.kernels.compiler import kernel

LONGEST_DELAY = 256  # steps


class Recalled(NamedTuple):
    """What the next rows' inputs need of the earlier rows."""

    averages: Floats
    n_rows: int
    trail: Floats  # (longest delay, delayed inputs): their latest averages


@dataclass(frozen=True)
class History:
    """An entry for each input."""

    channels: Ints
    spans: Floats  # of an exponential average, in steps; 1 is the value itself
    delays: Ints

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


@kernel
def _average(values: Floats, before: Floats, n_before: int, spans: Floats) -> None:
    for t in range(len(values)):
        for j in range(len(spans)):
            last = values[t - 1, j] if t else before[j]
            values[t, j] = last + (values[t, j] - last) / min(spans[j], n_before + t + 1)
