"""A series' recent moments in pages, each with the state that the moments before it left."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.dynamics.history import Recalled
from uelm.dynamics.kalman import State
from uelm.dynamics.tracking import Tracked

PAGE_MOMENTS = 64  # a new row replays up to this many, which costs less than a network does


class Fields(NamedTuple):
    """Where each part of a moment is, in a row of a page. The instant comes first."""

    seconds: int
    cells: slice
    channels: slice  # with the neighbours'
    targets: slice
    outputs: slice
    deviations: slice

    @classmethod
    def of(cls, n_columns: int, n_channels: int, n_outputs: int) -> "Fields":
        ends = np.cumsum([2, n_columns, n_channels, n_outputs, n_outputs, n_outputs]).tolist()
        return cls(1, *map(slice, ends[:-1], ends[1:]))

    @property
    def width(self) -> int:
        return int(self.deviations.stop)


class Checkpoint(NamedTuple):
    instant: float  # of the last moment that it has seen
    filtered: State | None
    recalled: Recalled | None
    tracked: Tracked | None


BLANK = Checkpoint(-np.inf, None, None, None)


@dataclass(frozen=True)
class Page:
    moments: Annotated[Floats, Shape("moments", "page_width")]  # laid out as `Fields` says
    start: Checkpoint

    def validate(self, sizes: Sizes) -> None:
        require(sizes["moments"] and np.isfinite(self.moments[:, :2]).all(), "a remembered time")
        require(self.start.instant < self.moments[0, 0], "a remembered time")


def pages_before(pages: Sequence[Page], instant: float) -> int:
    """How many pages need no replay for a moment at this instant; -1 if it is older than all."""
    found = bisect_left(pages, instant, key=lambda page: page.start.instant) - 1
    return found if pages else 0


def overlaid(old: Floats, new: Floats, kept: Mask | bool) -> tuple[Floats, Ints]:
    """Both sets of moments in order, and the new ones' places. Old values fill ``kept`` holes."""
    if not len(old) or old[-1, 0] < new[0, 0]:
        return np.vstack([old, new]) if len(old) else new, np.arange(len(new)) + len(old)
    instants = np.union1d(old[:, 0], new[:, 0])
    places = np.searchsorted(instants, new[:, 0])
    both = np.full((len(instants), new.shape[1]), np.nan)
    both[np.searchsorted(instants, old[:, 0])] = old
    both[places] = np.where(np.isnan(new) & kept, both[places], new)
    return both, places
