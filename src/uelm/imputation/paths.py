"""Random paths through a log's gaps, as a standard normal score for each cell.

The forward smoother makes neighbouring cells move together. It takes its running averages for
known, and so leaves out changes that are slower than their span, such as a cloudy week. A share of
each cell's variance is therefore common to its whole gap::

    share = τ / (τ + span)

τ is the smoother's own correlation time in that gap: the variance of the sum of its n scores, over
n. It is 1 for white noise, and nears n where the cells move as one. The share leaves each cell as
wide as it was, and widens their sum.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from uelm._typing import Floats, Ints, Mask
from uelm.logs.clock import Timeline, nearest_seen
from uelm.logs.dynamics import Dynamics, Log

Seed = Sequence[int]
_N_PILOTS = 16  # paths that measure the correlation times


class Paths:
    """A smoothed log, from which any number of paths can be drawn.

    ``seen`` marks the timestamps' readings, and ``places`` counts each timestamp's step in the
    whole log. A step gets the same random numbers in whichever window it lies, so that paths join
    at the borders.
    """

    def __init__(
        self, dynamics: Dynamics, log: Log, timeline: Timeline, seen: Mask, places: Floats
    ) -> None:
        self._runs = list(dynamics.smoothed(log))
        self._timeline = timeline
        self._places = places
        variances = [smoothed.variances[rows] for _, _, smoothed, rows in self._runs]
        self.variances = np.vstack(variances)[:, : dynamics.n_channels]  # (timestamps, channels)
        self._middles = np.column_stack([_middles(is_seen, timeline) for is_seen in seen.T])
        times = self._correlation_times()
        self._common_shares = times / (times + 1 / dynamics.autoregression.average_rate)

    def scores(self, seed: Seed) -> Floats:
        """One path's scores, of shape (rows, channels)."""
        # The common part is another path's score at the middle of the gap, which ties the channels.
        common = np.take_along_axis(self._path([*seed, 1]), self._middles, axis=0)
        shares = self._common_shares
        scores = np.sqrt(1 - shares) * self._path(seed) + np.sqrt(shares) * common
        # Rows that share a timestamp with a reading differ from it independently.
        rows = self._timeline.of_row
        rng = np.random.default_rng([*seed, int(self._places[rows[0]])])
        independent = rng.normal(size=(len(rows), scores.shape[1]))
        return np.asarray(np.where(self.variances[rows] > 0, scores[rows], independent))

    def _correlation_times(self) -> Floats:
        """τ for each cell's gap, of shape (timestamps, channels)."""
        n_channels = self._middles.shape[1]
        gaps = self._middles * n_channels + np.arange(n_channels)  # a number for each
        pilots = (self._path([number]) for number in range(_N_PILOTS))
        squares = [np.bincount(gaps.ravel(), pilot.ravel()) ** 2 for pilot in pilots]
        return np.asarray(np.mean(squares, axis=0)[gaps] / np.bincount(gaps.ravel())[gaps])

    def _path(self, seed: Seed) -> Floats:
        """The smoother's own scores, of shape (timestamps, channels)."""
        generator = np.random.PCG64(seed)
        start = generator.state
        pieces = []
        for run, _, smoothed, rows in self._runs:
            n_steps, width = smoothed.means.shape
            generator.state = start
            generator.advance(int(self._places[run.stop - 1] - n_steps) * width)
            scores = ndtri(np.random.Generator(generator).uniform(1e-12, 1, (n_steps, width)))
            pieces.append(smoothed.deviations(scores)[rows])
        path = np.vstack(pieces)[:, : self.variances.shape[1]]
        return np.asarray(path / np.sqrt(np.where(self.variances > 0, self.variances, np.inf)))


def _middles(is_seen: Mask, timeline: Timeline) -> Ints:
    """For each hole of a channel, the timestamp in the middle of its gap. A reading gets itself."""
    before, after = nearest_seen(is_seen, timeline.starts)
    firsts, lasts = timeline.extents
    first_holes = np.where(before < 0, firsts, before + 1)
    last_holes = np.where(after < 0, lasts, after - 1)
    return np.where(is_seen, before, (first_holes + last_holes) // 2)
