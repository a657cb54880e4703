"""Inputs that recall a log's past: running averages of its filtered channels, and delays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Indices, Shape, Sizes, require, within
from uelm._typing import Floats, Ints
from uelm.kernels.compiler import kernel

LONGEST_DELAY = 256  # steps


class PastInput(NamedTuple):
    """One input: an exponential average of a channel, as it stood some steps ago."""

    channel: int
    span: float = 1.0  # of the average, in steps; 1 is the value itself
    delay: int = 0  # in steps


class Recalled(NamedTuple):
    """What the next rows' inputs need of the earlier rows."""

    averages: Annotated[Floats, Finite("history")]
    n_rows: int
    trail: Annotated[Floats, Finite("longest_delay", "delayed_inputs")]  # their latest averages

    def validate(self, sizes: Sizes) -> None:
        require(self.n_rows >= 0, "the age of a series")


@dataclass(frozen=True)
class History:
    """A list of `PastInput`, held as an array for each of their fields."""

    channels: Annotated[Ints, Indices("history", into="all_channels")]
    spans: Annotated[Floats, Finite("history")]
    delays: Annotated[Ints, Shape("history")]

    @classmethod
    def of(cls, inputs: Sequence[PastInput]) -> "History":
        channels, spans, delays = np.reshape(inputs, (-1, 3)).T
        return cls(channels.astype(np.intp), spans.astype(float), delays.astype(np.intp))

    def __len__(self) -> int:
        return len(self.channels)

    def recall(self, filtered: Floats, earlier: Recalled | None = None) -> tuple[Floats, Recalled]:
        """The inputs at each step of ``filtered``, and what later steps will need of these.

        Without ``earlier``, the series is taken to have stood still before its first row.
        """
        inputs = filtered.take(self.channels, axis=1)
        delayed = np.flatnonzero(self.delays)
        longest_delay = int(self.delays.max(initial=0))
        if earlier is None:
            earlier = Recalled(inputs[0], 0, np.tile(inputs[0, delayed], (longest_delay, 1)))
        _average(inputs, np.ascontiguousarray(earlier.averages), earlier.n_rows, self.spans)

        trail = np.vstack([earlier.trail, inputs[:, delayed]])
        recalled = Recalled(
            averages=inputs[-1].copy(),
            n_rows=earlier.n_rows + len(inputs),
            trail=trail[len(inputs) :].copy(),
        )
        rows = np.arange(longest_delay, len(trail))[:, None] - self.delays[delayed]
        inputs[:, delayed] = np.take_along_axis(trail, rows, axis=0)
        return inputs, recalled

    def validate(self, sizes: Sizes) -> None:
        require(within(self.delays, 0, LONGEST_DELAY + 1), "a delay")
        require((self.spans >= 1).all(), "an average's span")


@kernel
def _average(values: Floats, before: Floats, n_before: int, spans: Floats) -> None:
    """Replace each column by its exponential average, a plain mean while rows are fewer."""
    for t in range(len(values)):
        for j in range(len(spans)):
            last = values[t - 1, j] if t else before[j]
            values[t, j] = last + (values[t, j] - last) / min(spans[j], n_before + t + 1)
